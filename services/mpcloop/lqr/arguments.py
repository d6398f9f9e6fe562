"""Checks on the matrices and bounds that callers pass. Each failure names its argument."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mpcloop.problem import Array, InputError
from mpcloop.problem.arguments import pair
from mpcloop.problem.fields import numbers


def matrix(value: ArrayLike, name: str, rows: int | None = None, width: int | None = None) -> Array:
    """Return a finite matrix. A flat array is one column, or one row where that is asked for."""
    given = numbers(value, name)
    result = given if given.ndim > 1 else given.reshape((1, -1) if rows == 1 else (-1, 1))
    if result.ndim > 2 or not result.size:
        raise InputError(name, f"expected a matrix, got shape {given.shape}")
    shape = rows or result.shape[0], width or result.shape[1]
    if result.shape != shape:
        raise InputError(name, f"expected shape {shape}, got {given.shape}")
    if not np.isfinite(result).all():
        raise InputError(name, "every entry must be finite")
    return result


def weight(value: ArrayLike, name: str, size: int, definite: bool = False) -> Array:
    """Return a symmetric matrix from itself, from its diagonal, or from a multiple of I."""
    given = numbers(value, name)
    result = np.diag(vector(given, name, size)) if given.ndim < 2 else given
    result = matrix(result, name, size, size)
    values = np.linalg.eigvalsh(result)
    rounding = 1e-12 * np.abs(values).max()
    if np.abs(result - result.T).max() > 1e3 * rounding:
        raise InputError(name, "must be symmetric")
    if values[0] < -rounding or (definite and values[0] <= 0):
        raise InputError(name, f"must be positive {'definite' if definite else 'semidefinite'}")
    return (result + result.T) / 2


def vector(value: ArrayLike, name: str, size: int, infinite: bool = False) -> Array:
    """Return `size` numbers. A single one stands for them all."""
    given = numbers(value, name)
    if given.ndim > 1 or given.size not in (1, size):
        raise InputError(name, f"expected 1 or {size} numbers, got shape {given.shape}")
    if np.isnan(given).any() or (np.isinf(given).any() and not infinite):
        raise InputError(name, f"expected {'numbers' if infinite else 'finite numbers'}: {given}")
    return np.resize(given, size)


def magnitude(value: ArrayLike, name: str, size: int = 1, infinite: bool = False) -> Array:
    result = vector(value, name, size, infinite)
    if (result < 0).any():
        raise InputError(name, "cannot be negative")
    return result


def bounds(value: Any, name: str, size: int) -> Array:
    """Return (2, size) from a pair (lower, upper). None is no bound."""
    result = np.array([vector(side, name, size, infinite=True) for side in pair(value, name)])
    if (result[0] >= result[1]).any():
        raise InputError(name, "each lower bound must be below its upper bound")
    return result
