"""Rollout, one decision at a time.

Each decision tries its other options, knowing the decisions before it, and a base policy makes all
those after it. So m decisions with n options take 1 + m·(n − 1) evaluations and not n^m. The best
plan so far always stays a candidate, so the answer is never worse than the base policy's.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from mpcloop.problem import Array, InputError

TIE = 1e-9


@dataclass(frozen=True, eq=False)
class Plans:
    """One candidate for each of B plants."""

    moves: Array  # (B, decisions)
    cost: Array  # (B,)
    breach: Array  # (B,) of hard limits, which counts before any cost

    def or_better(self, other: "Plans") -> "Plans":
        if not np.count_nonzero((other.cost < self.cost) | (other.breach < self.breach)):
            return self  # as most candidates do, so it is tested first and quickly
        cheaper = other.cost + TIE * np.abs(other.cost) < self.cost
        wins = (other.breach < self.breach) | ((other.breach == self.breach) & cheaper)
        if not wins.any():
            return self
        moves = np.where(wins[:, None], other.moves, self.moves)
        return Plans(
            moves, np.where(wins, other.cost, self.cost), np.where(wins, other.breach, self.breach)
        )


def decide_in_turn(
    best: Plans, turns: Iterable[tuple[int, Array]], complete: Callable[[Array, int], Plans]
) -> Plans:
    """Improve on `best`. A turn is a place in the moves, and its options in rising order.

    `complete(moves, place)` keeps the moves up to that place, fills in the rest, and prices them.
    """
    for place, options in turns:
        standing = best.moves
        index = options.searchsorted(standing[:, place])
        for shift in range(1, len(options)):
            trial = standing.copy()
            trial[:, place] = options.take(index + shift, mode="wrap")
            best = best.or_better(complete(trial, place))
    return best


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
        for field, count in (("horizon", horizon), ("samples", samples)):
            if not isinstance(count, Integral) or count < 1:
                raise InputError(field, f"expected a whole number of at least 1, got {count!r:.60}")
        if not 0 < discount <= 1:
            raise InputError("discount", f"expected a number in (0, 1], got {discount!r}")
        self._step, self._base, self._options, self._terminal = step, base, options, terminal
        self._horizon, self._samples, self._discount = horizon, samples, discount
        self._rng = np.random.default_rng(seed)
        self.evaluations = 0  # of candidates, in the last call

    def __call__(self, state: Any) -> tuple:
        options = self._options(state) if callable(self._options) else self._options
        # All candidates meet the same luck, so that few samples tell them apart.
        seeds, self.evaluations = self._rng.integers(2**63, size=self._samples), 0

        def chosen(indices: Array) -> tuple:
            return tuple(moves[i] for moves, i in zip(options, indices[0], strict=True))

        def priced(indices: Array, _: int = 0) -> Plans:
            self.evaluations += 1
            cost = np.mean([self._run(state, chosen(indices), seed) for seed in seeds])
            if np.isnan(cost):
                raise InputError("step", f"the cost of the moves {chosen(indices)} is NaN")
            return Plans(indices, np.array([cost]), np.zeros(1))

        base = priced(np.array([_indices(self._base(state), options)]))
        turns: Any = enumerate(np.arange(len(moves)) for moves in options)
        return chosen(decide_in_turn(base, turns, priced).moves)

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
