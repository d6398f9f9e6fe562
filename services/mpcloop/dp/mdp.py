"""A finite Markov decision process, held as one sparse row for each pair of state and action."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order
from scipy.sparse.linalg import spsolve

from mpcloop.dp.pairs import Pairs, state_numbers
from mpcloop.dp.process import Chain, Policy, Process
from mpcloop.dp.sweeps import arrays, follow, improve
from mpcloop.engine.threads import in_shares, thread_count
from mpcloop.problem import Array, InputError, checked_discount
from mpcloop.problem.fields import numbers

SHARE = 2**18  # transitions that are worth handing to a thread


class MDP(Process):
    """A finite Markov decision process, whose costs are minimised.

    Give them in one of two ways:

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
        self.discount = checked_discount(discount)
        pairs = Pairs.read(costs, transitions, states)
        count = pairs.matrix.shape[1]
        self.shape, self._threads = (count,), thread_count(threads)
        self._terminal = np.unique(state_numbers(terminal, count, "terminal"))
        self.ends = bool(len(self._terminal))

        pairs = pairs.usable(self._terminal)
        self._costs, self._matrix, self._states, self._actions = pairs
        self._first = np.r_[0, np.bincount(pairs.states, minlength=count).cumsum()]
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
        table = self._first, self._costs, *arrays(self._matrix), self.discount

        def work(first: int, last: int) -> None:
            improve(*table, values, first, last, best, chosen)

        in_shares(work, len(values), 1 + SHARE * len(values) // self._matrix.nnz, self._threads)
        return best, chosen

    def chain(self, policy: Policy) -> Chain:
        table = self._costs[policy], *arrays(self._matrix[policy]), self.discount

        def solve() -> Array | None:
            endless = self.discount == 1 and (self._found_by(policy) < 0).any()
            return None if endless else self._solve(policy)

        return Chain(lambda values: follow(*table, values), solve)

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
        count, links = self.shape[0], (self._matrix[rows] > 0).tocoo()
        root = count + len(rows)  # the graph's nodes are the states, the pairs and this
        tails = np.r_[links.col, count + np.arange(len(rows)), np.full_like(self._terminal, root)]
        heads = np.r_[count + links.row, self._states[rows], self._terminal]
        graph = sparse.csr_array((np.ones(len(tails)), (tails, heads)), (root + 1, root + 1))
        return breadth_first_order(graph, root)[1][:count] - count
