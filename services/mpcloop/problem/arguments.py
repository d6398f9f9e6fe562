"""Checks on what is passed to `Problem`, each raising a `ProblemError` that names the part."""

import math
import re
from numbers import Real
from typing import Any

import casadi as ca
import numpy as np

from mpcloop.problem.errors import ProblemError, as_problem_error
from mpcloop.problem.fields import Array, Shape, numbers, whole_number
from mpcloop.problem.interpolants import with_tables

MAX_NAME = 64
CORRECTION_PREFIX = "correction."


def problem_name(name: Any) -> str:
    if not isinstance(name, str) or not re.fullmatch(rf"\w[\w.-]{{0,{MAX_NAME - 1}}}", name, re.A):
        raise ProblemError(
            f"the problem's name {name!r} goes into URLs, so it must be 1 to {MAX_NAME} "
            "letters, digits, '_', '.' or '-'"
        )
    return name


def part_name(name: Any) -> str:
    if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME:
        raise ProblemError(f"a name must be text of 1 to {MAX_NAME} characters, not {name!r:.80}")
    if not name.isprintable() or name != name.strip():
        raise ProblemError(f"the name {name!r} has control characters or spaces around it")
    if name.startswith(CORRECTION_PREFIX):
        raise ProblemError(f"names that start with {CORRECTION_PREFIX!r} are reserved: {name!r}")
    return name


def count(value: Any, part: str) -> int:
    with as_problem_error():
        return whole_number(value, part)


def positive(value: Any, part: str) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise ProblemError(f"{part} must be a number above 0, not {value!r}")
    return float(value)


def vector_shape(size: Any, part: str) -> Shape:
    return () if size is None else (count(size, f"the size of {part}"),)


def array(value: Any, part: str, infinite: bool = False) -> Array:
    with as_problem_error():
        result = numbers(value, part)
    if np.isnan(result).any() or (np.isinf(result).any() and not infinite):
        raise ProblemError(f"{part} must be {'numbers' if infinite else 'finite'}, not {value!r}")
    return result


def spread(value: Any, shape: Shape, part: str, infinite: bool = False) -> Array:
    """Return one number for each entry of `shape`, flat."""
    values = array(value, part, infinite)
    if values.size not in (1, math.prod(shape)):
        raise ProblemError(f"{part} has {values.size} entries; expected 1 or {math.prod(shape)}")
    return np.resize(values, math.prod(shape))


def pair(bounds: Any, part: str) -> tuple[Any, Any]:
    """Return (lower, upper), with None made infinite."""
    if isinstance(bounds, list) and all(isinstance(b, tuple) and len(b) == 2 for b in bounds):
        # SciPy's form. With two entries it would pass for (lower, upper), and mean something else.
        raise ProblemError(
            f"the bounds of {part} look like one pair for each entry; "
            "write ([lower, lower, ...], [upper, upper, ...])"
        )
    try:
        lower, upper = (None, None) if bounds is None else bounds
    except (TypeError, ValueError):
        raise ProblemError(f"the bounds of {part} must be a pair (lower, upper)") from None
    return -math.inf if lower is None else lower, math.inf if upper is None else upper


def fixed_bounds(bounds: Any, shape: Shape, part: str) -> tuple[Array, Array]:
    lower, upper = (
        spread(bound, shape, f"a bound of {part}", infinite=True) for bound in pair(bounds, part)
    )
    check_order(lower, upper, part)
    return lower, upper


def check_order(lower: Array, upper: Array, part: str) -> None:
    for i in np.flatnonzero((lower > upper) | (lower == np.inf) | (upper == -np.inf)):
        raise ProblemError(f"the bounds of {part} are crossed: [{lower[i]:g}, {upper[i]:g}]")


def check_inside(values: Array, lower: Array, upper: Array, part: str) -> None:
    for i in np.flatnonzero((values < lower) | (values > upper)):
        bounds = f"[{lower[i]:g}, {upper[i]:g}]"
        raise ProblemError(f"{part} is {values[i]:g}, outside its bounds {bounds}")


def expression(value: Any, part: str, size: int | None = None, repeat: bool = False) -> ca.SX:
    """Return a dense column. With `repeat`, a scalar stands for every entry."""
    if isinstance(value, ca.MX):
        raise ProblemError(f"{part} is a casadi.MX; build it from the problem's own SX symbols")
    try:
        result = ca.SX(ca.vertcat(*value) if isinstance(value, list | tuple) else value)
    except (NotImplementedError, RuntimeError, TypeError):
        raise ProblemError(f"{part} is not a CasADi expression: {value!r:.60}") from None
    result = with_tables(ca.densify(ca.vec(result.T)), part)
    if size is not None and repeat and result.numel() == 1:
        return ca.repmat(result, size, 1)
    if size is not None and result.numel() != size:
        raise ProblemError(f"{part} has {result.numel()} entries; expected {size}")
    return result


def constant_entries(vector: ca.SX, otherwise: float) -> Array:
    return np.array([float(e) if e.is_constant() else otherwise for e in ca.vertsplit(vector)])
