"""The compiled loops over a sparse table's rows."""

from typing import Any

import numba
import numpy as np
from scipy import sparse

from mpcloop.problem import Array

TIE = 1e-13
ONE = np.uint64(1)


def arrays(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, Array]:
    """Unsigned indices spare numba its test for negative ones."""
    unsigned = f"u{matrix.indices.itemsize}"
    return matrix.indptr.view(unsigned), matrix.indices.view(unsigned), matrix.data


@numba.njit(cache=True, nogil=True)
def improve(
    first_pair: np.ndarray,
    costs: Array,
    starts: np.ndarray,
    successors: np.ndarray,
    odds: Array,
    discount: float,
    values: Array,
    first: int,
    last: int,
    best: Array,
    chosen: np.ndarray,
) -> None:
    for state in range(np.uint64(first), np.uint64(last)):
        least, winner = np.inf, np.uint64(0)
        for pair in range(np.uint64(first_pair[state]), np.uint64(first_pair[state + ONE])):
            q = costs[pair] + discount * _expected(starts, successors, odds, pair, values)
            winner, least = (np.uint64(pair), q) if q < least else (winner, least)
        best[state], held = least, np.uint64(chosen[state])
        if held != winner:
            q = costs[held] + discount * _expected(starts, successors, odds, held, values)
            chosen[state] = winner if q - least > TIE * abs(least) else held


@numba.njit(cache=True, nogil=True)
def follow(
    costs: Array,
    starts: np.ndarray,
    successors: np.ndarray,
    odds: Array,
    discount: float,
    values: Array,
) -> Array:
    new = np.empty(len(values))
    for state in range(len(values)):
        new[state] = costs[state] + discount * _expected(
            starts, successors, odds, np.uint64(state), values
        )
    return new


@numba.njit(inline="always")
def _expected(
    starts: np.ndarray, successors: np.ndarray, odds: Array, row: Any, values: Array
) -> float:
    total = 0.0
    for entry in range(starts[row], starts[row + ONE]):
        total += odds[np.uint64(entry)] * values[successors[np.uint64(entry)]]
    return total
