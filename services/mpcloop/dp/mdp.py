"""A finite Markov decision process, held as one sparse row for each pair of state and action."""

from typing import Any

import numba
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order
from scipy.sparse.linalg import spsolve

from mpcloop.dp.process import Chain, Policy, Process
from mpcloop.dp.resources import in_shares, thread_count
from mpcloop.problem import Array, InputError
from mpcloop.problem.fields import numbers

SHARE = 2**18  # transitions that are worth handing to a thread
TIE = 1e-13


class MDP(Process):
    """Costs are minimised. Give them in one of two ways:

    - `costs` (states, actions), infinite where an action is not allowed, with `transitions` of
      shape (states, actions, states) or (states · actions, states);
    - `costs` (pairs,) with `transitions` (pairs, states), and each pair's state in `states`.

    `transitions` may be sparse. Nothing is paid from the states listed in `terminal` on.
    """

    def __init__(
        self,
        costs: Any,
        transitions: Any,
        discount: float = 1.0,
        *,
        states: Any = None,
        terminal: Any = (),
        threads: int | None = None,
    ) -> None:
        if not 0 < discount <= 1:
            raise InputError("discount", f"expected a number in (0, 1], got {discount!r}")
        costs, matrix, states = _pairs(costs, transitions, states)
        count = matrix.shape[1]
        self.discount, self.shape, self._threads = float(discount), (count,), thread_count(threads)
        self._terminal = np.unique(_indices(terminal, count, "terminal"))
        self.ends = bool(len(self._terminal))

        order = np.argsort(states, kind="stable")
        actions = np.empty_like(order)
        actions[order] = np.arange(len(order)) - np.searchsorted(states[order], states[order])
        kept = (costs < np.inf) & ~np.isin(states, self._terminal)
        _check_rows(matrix, kept, states, actions)
        # A terminal state gets one free action, numbered −1, that stays there.
        stay = sparse.eye_array(count, format="csr")[self._terminal]
        kept, states = np.r_[kept, np.ones(stay.shape[0], bool)], np.r_[states, self._terminal]
        rows = np.flatnonzero(kept)[np.argsort(states[kept], kind="stable")]
        self._matrix = sparse.vstack([matrix, stay], format="csr")[rows]
        self._matrix.eliminate_zeros()
        self._costs = np.pad(costs, (0, stay.shape[0]))[rows]
        self._actions = np.pad(actions, (0, stay.shape[0]), constant_values=-1)[rows]
        self._states, self._first = states[rows], np.searchsorted(states[rows], range(count + 1))
        for state in np.flatnonzero(np.diff(self._first) == 0):
            raise InputError("costs", f"state {state} has no action, and is not terminal")

    def start(self) -> tuple[Array, Policy | None]:
        """With no discount, start from a policy that ends, so that a free cycle is no trap."""
        if self.discount < 1 or not self.ends:
            return super().start()
        policy = self._way_out(np.arange(len(self._costs)), "terminal")
        return self._solve(policy), policy

    def improve(self, values: Array, policy: Policy | None) -> tuple[Array, Policy]:
        best = np.empty(len(values))
        chosen = self._first[:-1].copy() if policy is None else policy.copy()
        table = self._first, self._costs, *_arrays(self._matrix), self.discount

        def work(first: int, last: int) -> None:
            _improve(*table, values, first, last, best, chosen)

        in_shares(work, len(values), 1 + SHARE * len(values) // self._matrix.nnz, self._threads)
        return best, chosen

    def chain(self, policy: Policy) -> Chain:
        matrix, costs = self.discount * self._matrix[policy], self._costs[policy]

        def solve() -> Array | None:
            endless = self.discount == 1 and (self._found_by(policy) < 0).any()
            return None if endless else self._solve(policy)

        return Chain(lambda values: costs + matrix @ values, solve)

    def read_policy(self, given: Any) -> Policy:
        actions = numbers(given, "policy")
        if actions.shape != self.shape:
            raise InputError("policy", f"expected {self.shape[0]} actions, got {actions.shape}")
        rows = np.flatnonzero((self._actions == actions[self._states]) | (self._actions < 0))
        for state in np.setdiff1d(range(len(actions)), self._states[rows]):
            raise InputError("policy", f"state {state} does not allow action {actions[state]:g}")
        return self._way_out(rows, "policy") if self.ends and self.discount == 1 else rows

    def report(self, values: Array, policy: Policy) -> tuple[Array, np.ndarray]:
        values[self._terminal] = 0
        return values, self._actions[policy]

    def _solve(self, policy: Policy) -> Array:
        going = np.where(self._actions[policy] < 0, 0, self.discount)
        system = sparse.eye_array(len(policy)) - sparse.diags_array(going) @ self._matrix[policy]
        return np.atleast_1d(spsolve(system.tocsc(), self._costs[policy]))

    def _way_out(self, rows: np.ndarray, field: str) -> Policy:
        """Choose among these pairs, for each state, one that may lead nearer to a terminal one."""
        found_by = self._found_by(rows)
        for state in np.flatnonzero(found_by < 0):
            raise InputError(field, f"state {state} cannot reach a terminal state; give a discount")
        return np.where(found_by < len(rows), rows.take(found_by, mode="clip"), self._first[:-1])

    def _found_by(self, rows: np.ndarray) -> np.ndarray:
        """Search back from the terminal states, which get len(rows). The unfound are below 0."""
        count, links = self.shape[0], self._matrix[rows].tocoo()
        root = count + len(rows)  # the graph's nodes are the states, the pairs and this
        tails = np.r_[links.col, count + np.arange(len(rows)), np.full_like(self._terminal, root)]
        heads = np.r_[count + links.row, self._states[rows], self._terminal]
        graph = sparse.csr_array((np.ones(len(tails)), (tails, heads)), (root + 1, root + 1))
        return breadth_first_order(graph, root)[1][:count] - count


def _pairs(costs: Any, transitions: Any, states: Any) -> tuple[Array, sparse.csr_array, np.ndarray]:
    costs = numbers(costs, "costs")
    if costs.ndim != (2 if states is None else 1) or not costs.size:
        raise InputError("costs", "expected shape (states, actions), or (pairs,) with `states`")
    if not (costs > -np.inf).all():
        raise InputError("costs", "some are NaN or minus infinity")
    if not sparse.issparse(transitions):
        transitions = numbers(transitions, "transitions")
    shape = transitions.shape
    if shape[:-1] not in (costs.shape, (costs.size,)) or (
        states is None and shape[-1] != len(costs)
    ):
        raise InputError("transitions", f"shape {shape} does not fit costs of shape {costs.shape}")
    if states is None:
        states = np.repeat(np.arange(len(costs)), costs.shape[1])
    states = _indices(states, shape[-1], "states")
    if len(states) != costs.size:
        raise InputError("states", f"expected one for each of the {costs.size} costs")
    matrix = sparse.csr_array(transitions.reshape((costs.size, shape[-1])), dtype=float)
    return costs.ravel(), matrix, states


def _indices(given: Any, count: int, field: str) -> np.ndarray:
    indices = np.ravel(given)
    if len(indices) and not (
        indices.dtype.kind in "iu" and 0 <= indices.min() <= indices.max() < count
    ):
        raise InputError(field, f"expected numbers of states, from 0 to {count - 1}")
    return indices.astype(np.intp)


def _check_rows(matrix: Any, kept: np.ndarray, states: np.ndarray, actions: np.ndarray) -> None:
    if (matrix.data < 0).any():
        raise InputError("transitions", "some probabilities are negative")
    sums = matrix.sum(axis=1)
    for row in np.flatnonzero(kept & ~(np.abs(sums - 1) < 1e-6)):
        pair = f"state {states[row]}, action {actions[row]}"
        raise InputError("transitions", f"the probabilities of {pair} sum to {sums[row]:g}")


def _arrays(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, Array]:
    """Unsigned indices spare numba its test for negative ones."""
    unsigned = f"u{matrix.indices.itemsize}"
    return matrix.indptr.view(unsigned), matrix.indices.view(unsigned), matrix.data


@numba.njit(cache=True, nogil=True)
def _improve(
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
    for state in range(first, last):
        least, winner, held = np.inf, 0, np.inf
        for pair in range(first_pair[state], first_pair[state + 1]):
            expected = 0.0
            for entry in range(starts[pair], starts[pair + 1]):
                expected += odds[entry] * values[successors[entry]]
            q = costs[pair] + discount * expected
            held = q if pair == chosen[state] else held
            winner = pair if q < least else winner
            least = min(q, least)
        best[state] = least
        if held - least > TIE * abs(least):
            chosen[state] = winner
