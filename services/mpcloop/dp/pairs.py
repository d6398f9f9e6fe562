"""A finite process's table, with one row for each pair of state and action, and its checks."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mpcloop.problem import Array, InputError
from mpcloop.problem.fields import numbers


class Pairs(NamedTuple):
    costs: Array
    matrix: sparse.csr_array  # (pairs, states)
    states: np.ndarray
    actions: np.ndarray  # each pair's number among those of its state

    @staticmethod
    def read(costs: Any, transitions: Any, states: Any) -> "Pairs":
        costs = numbers(costs, "costs")
        if costs.ndim != (2 if states is None else 1) or not costs.size:
            raise InputError("costs", "expected shape (states, actions), or (pairs,) with `states`")
        if not costs.min() > -np.inf:
            raise InputError("costs", "some are NaN or minus infinity")
        if not sparse.issparse(transitions):
            transitions = numbers(transitions, "transitions")
        shape = transitions.shape
        if shape[:-1] not in (costs.shape, (costs.size,)) or (
            states is None and shape[-1] != len(costs)
        ):
            raise InputError("transitions", f"shape {shape} does not fit costs of {costs.shape}")
        matrix = sparse.csr_array(transitions.reshape((costs.size, shape[-1])), dtype=float)
        if states is None:
            return Pairs(costs.flatten(), matrix, *np.indices(costs.shape).reshape(2, -1))
        states = state_numbers(states, shape[-1], "states")
        if len(states) != costs.size:
            raise InputError("states", f"expected one for each of the {costs.size} costs")
        order, counts = np.argsort(states, kind="stable"), np.bincount(states)
        actions = np.empty_like(order)
        actions[order] = np.arange(len(order)) - np.repeat(counts.cumsum() - counts, counts)
        return Pairs(costs.copy(), matrix, states, actions)

    def usable(self, terminal: np.ndarray) -> "Pairs":
        """Return the allowed pairs, by state. A terminal state has one, numbered −1: to stay."""
        costs, matrix, states, actions = self
        kept = (costs < np.inf) & ~np.isin(states, terminal)
        self._check(kept)
        if kept.all() and not len(terminal) and (states[1:] >= states[:-1]).all():
            return self
        stay, more = sparse.eye_array(matrix.shape[1], format="csr")[terminal], (0, len(terminal))
        kept, states = np.pad(kept, more, constant_values=True), np.r_[states, terminal]
        rows = np.flatnonzero(kept)[np.argsort(states[kept], kind="stable")]
        return Pairs(
            np.pad(costs, more)[rows],
            sparse.vstack([matrix, stay], format="csr")[rows],
            states[rows],
            np.pad(actions, more, constant_values=-1)[rows],
        )

    def _check(self, kept: np.ndarray) -> None:
        if self.matrix.data.min(initial=0) < 0:
            raise InputError("transitions", "some probabilities are negative")
        sums = self.matrix @ np.ones(self.matrix.shape[1])
        for row in np.flatnonzero(kept & ~(np.abs(sums - 1) < 1e-6)):
            pair = f"state {self.states[row]}, action {self.actions[row]}"
            raise InputError("transitions", f"the probabilities of {pair} sum to {sums[row]:g}")


def state_numbers(given: Any, count: int, field: str) -> np.ndarray:
    indices = np.ravel(given)
    if len(indices) and not (
        indices.dtype.kind in "iu" and 0 <= indices.min() <= indices.max() < count
    ):
        raise InputError(field, f"expected numbers of states, from 0 to {count - 1}")
    return indices.astype(np.intp)
