"""`Rollout`: the search of `turns`, as a policy for a simulator written in Python."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mpcloop.control.rollout.turns import Choices, Plans, decide_in_turn, trials_of
from mpcloop.problem import Array, InputError, checked_discount, whole_number


class Rollout:
    """A policy for any simulator: call it with a state, and get one move for each agent.

    `step(state, moves, rng)` returns (next state, cost, done), and must not change `state`.
    `base(state)` returns one move for each agent. `options` lists each agent's moves, or is a
    function of the state that does. A candidate costs its mean over `samples` runs of up to
    `horizon` steps, with `terminal(state)` added where a run is cut short.
    """

    def __init__(
        self,
        step: Callable[[Any, tuple, np.random.Generator], tuple[Any, float, bool]],
        base: Callable[[Any], Sequence],
        options: Sequence[Sequence] | Callable[[Any], Sequence[Sequence]],
        horizon: int,
        *,
        samples: int = 1,
        discount: float = 1.0,
        terminal: Callable[[Any], float] = lambda state: 0.0,
        seed: int | None = None,
    ) -> None:
        self._step, self._base, self._options, self._terminal = step, base, options, terminal
        self._horizon = whole_number(horizon, "horizon")
        self._samples, self._discount = whole_number(samples, "samples"), checked_discount(discount)
        self._rng = np.random.default_rng(seed)
        self.evaluations = 0  # of candidates, in the last call

    def __call__(self, state: Any) -> tuple:
        options = self._options(state) if callable(self._options) else self._options
        # All candidates meet the same luck, so that few samples tell them apart.
        seeds = self._rng.integers(2**63, size=self._samples)
        base = np.array([_indices(self._base(state), options)], float)

        def chosen(indices: Array) -> tuple:
            return tuple(moves[int(i)] for moves, i in zip(options, indices[0], strict=True))

        def priced(beginning: Array) -> Plans:
            indices = np.where(np.isnan(beginning), base, beginning)
            cost = np.mean([self._run(state, chosen(indices), seed) for seed in seeds], dtype=float)
            if np.isnan(cost):
                raise InputError("step", f"the cost of the moves {chosen(indices)} is NaN")
            return Plans(indices, np.array([cost]), np.zeros(1))

        best, counts = priced(base), np.array([len(moves) for moves in options], np.intp)
        indices = np.tile(np.arange(counts.max(initial=0), dtype=float), (len(counts), 1))
        choices = Choices(indices, counts, np.nan * base)
        tried, _ = decide_in_turn(best, choices, trials_of(counts, 1), (priced,), 1, np.inf)
        self.evaluations = 1 + tried
        return chosen(best.moves)

    def _run(self, state: Any, first: tuple, seed: int) -> float:
        rng, total = np.random.default_rng(seed), 0.0
        for k in range(self._horizon):
            state, cost, done = self._step(state, tuple(self._base(state)) if k else first, rng)
            total += self._discount**k * cost
            if done:
                return total
        return total + self._discount**self._horizon * self._terminal(state)


def _indices(moves: Sequence, options: Sequence[Sequence]) -> list[int]:
    if len(moves) != len(options):
        raise InputError("base", f"gave {len(moves)} moves for {len(options)} agents")
    indices = []
    for agent, (move, allowed) in enumerate(zip(moves, options, strict=True)):
        found = [i for i, option in enumerate(allowed) if np.array_equal(option, move)]
        if not found:
            raise InputError("base", f"{move!r:.60} is not among the options of agent {agent}")
        indices.append(found[0])
    return indices
