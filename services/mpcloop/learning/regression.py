"""Sparse regression, for what the declared model and cost leave out.

A term is added only on overwhelming evidence, and is held constant outside the range of the data:
a search on the twin would exploit any slope that is not really there.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mpcloop.problem import Array, Indices

EVIDENCE = 5.0  # standard errors
MOST_TERMS = 8
MOST_CROSSED = 12  # inputs, for all their products to be candidates
BLOCKS = 25  # of neighbouring rows, whose errors may be correlated


class Basis:
    """Products of two of: 1, each input, and each input's excess over its outer quintiles."""

    def __init__(self, inputs: Array) -> None:
        self._low, self._high = inputs.min(axis=0), inputs.max(axis=0)
        self._mean, self._scale = inputs.mean(axis=0), np.maximum(inputs.std(axis=0), 1e-9)
        self._knots = np.quantile((inputs - self._mean) / self._scale, [0.2, 0.8], axis=0)
        size = inputs.shape[1]
        crossed = np.triu_indices(size) if size <= MOST_CROSSED else np.diag_indices(size)
        singles = np.arange(1, 3 * size + 1)
        self.pairs = np.c_[np.array([0 * singles, singles]), np.array(crossed) + 1]

    def __call__(self, inputs: Array, chosen: Indices | slice = slice(None)) -> Array:
        z = (np.clip(inputs, self._low, self._high) - self._mean) / self._scale
        below, above = np.maximum(self._knots[0] - z, 0), np.maximum(z - self._knots[1], 0)
        factors = np.hstack([np.ones((len(z), 1)), z, below, above])
        return factors[:, self.pairs[0, chosen]] * factors[:, self.pairs[1, chosen]]


@dataclass(frozen=True, eq=False)
class Surface:
    """A weighted sum of a few of the basis's terms, for each of m outputs."""

    basis: Basis
    chosen: Indices
    weights: Array  # (chosen, m)

    @classmethod
    def of(cls, basis: Basis, weights: Array) -> "Surface":
        chosen = np.flatnonzero(weights.any(axis=1))
        return cls(basis, chosen, weights[chosen])

    def __bool__(self) -> bool:
        return len(self.chosen) > 0

    def __call__(self, inputs: Callable[[], Array]) -> Array | float:
        return self.basis(inputs(), self.chosen) @ self.weights if self else 0.0


def select(
    candidates: Array,
    target: Array,
    floor: float,
    nuisance: Array | None = None,
    share: float = 0.0,
) -> Array:
    """Return a weight for each column of `candidates`: zero for all but the clearly useful ones.

    The mean and the `nuisance` columns explain what they can first. Errors below `floor` are left.
    Each column must explain this `share` of the variance that the others have left.
    """
    count, weights = len(target), np.zeros(candidates.shape[1])
    known = np.ones((count, 1)) if nuisance is None else np.c_[np.ones(count), nuisance]
    table = np.c_[candidates, target]
    table -= known @ np.linalg.lstsq(known, table)[0]
    rest, sizes = table.copy(), (candidates**2).sum(axis=0)
    edges = np.linspace(0, count, BLOCKS, endpoint=False).astype(int)
    chosen: list[int] = []
    while len(chosen) < min(MOST_TERMS, count // BLOCKS - 1) and rest[:, -1].std() > floor:
        columns, left = rest[:, :-1], rest[:, -1]
        norms = (columns**2).sum(axis=0)
        norms[norms <= 1e-8 * sizes] = np.inf
        matches = left @ columns
        best = int(np.argmax(matches**2 / norms))
        column = columns[:, best].copy()
        after = left - column * matches[best] / norms[best]
        clustered = np.linalg.norm(np.add.reduceat(column * after, edges))
        plain = after.std() * np.sqrt(norms[best])
        weak = after.var() > (1 - share) * left.var()
        if weak or abs(matches[best]) <= EVIDENCE * max(clustered, plain):
            break
        chosen.append(best)
        rest -= np.outer(column, column @ rest / norms[best])
    weights[chosen] = np.linalg.lstsq(table[:, chosen], table[:, -1])[0]
    return weights
