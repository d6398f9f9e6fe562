"""Minimise over the actions of B states at once: scan their ranges, then close in on the best."""

import math
from collections.abc import Callable, Mapping
from itertools import product

import numpy as np

from mpcloop.dp.laws import by_entry
from mpcloop.problem import Array, InputError, Schema

SCANNED = (33, 9, 5, 3)  # points along each of one, two, three or more continuous actions
HALVINGS = 10
MOST_SCANNED = 100_000
TIE = 1e-11


class ActionSearch:
    def __init__(self, schema: Schema, lower: Array, upper: Array, ranges: Mapping | None) -> None:
        given = np.array(
            by_entry(schema.actions, ranges or {}, "actions", (-np.inf, np.inf)), float
        )
        if given.shape != (len(lower), 2):
            raise InputError("actions", "expected {NAME: (low, high), ...}")
        self.lower, self.upper = np.maximum(lower, given[:, 0]), np.minimum(upper, given[:, 1])
        span = self.upper - self.lower
        for i in np.flatnonzero(~((span >= 0) & (span < np.inf))):
            advice = "give it bounds, or a range as in actions={NAME: (low, high)}"
            raise InputError("actions", f"{schema.actions.labels[i]} has no finite range: {advice}")

        continuous = ~schema.discrete
        points = SCANNED[min(continuous.sum(), len(SCANNED)) - 1]
        axes = [
            np.linspace(low, high, points) if values is None else values
            for low, high, values in zip(self.lower, self.upper, schema.values, strict=True)
        ]
        if (count := math.prod(map(len, axes))) > MOST_SCANNED:
            raise InputError("actions", f"{count:,} combinations are too many to try at each state")
        scanned = np.array(list(product(*axes)))
        # The first of equals wins, and that should be the one nearest to doing nothing.
        self.scanned = scanned[
            np.argsort(np.abs(scanned - schema.guess).sum(axis=1), kind="stable")
        ]
        moves = np.array(list(product(*((0, -1, 1) if free else (0,) for free in continuous))))
        self._moves = moves[1:] * span / (points - 1)

    def minimise(
        self, cost: Callable[[Array], Array], count: int, held: Array | None
    ) -> tuple[Array, Array]:
        """`cost` maps actions (B, K, nu) to (B, K). The actions `held` stay unless beaten."""
        rows = np.arange(count)
        least, best = np.full(count, np.inf), np.tile(self.scanned[0], (count, 1))

        def consider(actions: Array, margin: Array | float = 0.0) -> None:
            costs = cost(actions)
            lowest = costs.min(axis=1, keepdims=True)
            winner = (costs <= lowest + TIE * np.abs(lowest)).argmax(axis=1)
            better = costs[rows, winner] + TIE * np.abs(lowest[:, 0]) < least + margin
            least[better], best[better] = costs[rows, winner][better], actions[rows, winner][better]

        consider(np.broadcast_to(self.scanned, (count, *self.scanned.shape)))
        for halving in range(1, HALVINGS + 1 if len(self._moves) else 0):
            consider(np.clip(best[:, None] + self._moves / 2**halving, self.lower, self.upper))
        if held is not None:
            consider(held[:, None], margin=2 * TIE * np.abs(least))
        return least, best
