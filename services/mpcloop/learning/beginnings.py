"""Where episodes begin: at the logged first states, and around them while those are few.

    start = x_i + a·(x_j − x_i),   a ~ N(0, 1 / n)

x_i and x_j are two of the n first states that came with the same constants and forecast, as a plant
may start on its set-point. That keeps what all starts have in common, such as being at rest. After
a single episode, x_j is instead a little way towards any logged state.
"""

import numpy as np

from mpcloop.learning.equations import Equations
from mpcloop.learning.transitions import Transitions
from mpcloop.problem import Array

MOST = 256  # first states, in each stretch of data
ASTRAY = 0.3  # of the way to that logged state


class Beginnings:
    """`earlier` ones are kept, as a short stretch of data holds one or none."""

    def __init__(
        self, equations: Equations, data: Transitions, earlier: "Beginnings | None" = None
    ) -> None:
        self._difference, first = equations.difference, data[data.step == 0]
        self._visited = data.state
        self._counts = np.array([len(first), data.last.sum(), len(data)])
        self._range = np.array([data.state.min(axis=0), data.state.max(axis=0)])
        first = first.spread(MOST)
        self._columns: list[Array] = [first.state, first.previous_action, first.given]
        if earlier:
            self._counts += earlier._counts
            self._range = np.sort(np.vstack([self._range, earlier._range]), axis=0)[[0, -1]]
            pairs = zip(self._columns, earlier._columns, strict=True)
            self._columns = [np.vstack(pair) for pair in pairs]

    def share(self, length: int) -> float:
        """Return the share of runs that should begin here, if episodes end at all.

        A first state counts for all the steps of a run. Or a θ that is good under way, and slow to
        get going, would look better than it is.
        """
        firsts, lasts, steps = self._counts
        return firsts * length / (firsts * (length - 1) + steps) if lasts else 0.0

    def draw(self, rng: np.random.Generator, like: Transitions) -> tuple[Array, Array]:
        """Return a first state and its previous action for each row, or else the row's own."""
        states, previous, given = self._columns
        peers = (like.given[:, None] == given).all(axis=2)
        one, other = (peers * rng.random((2, *peers.shape))).argmax(axis=2)
        count = peers.sum(axis=1, keepdims=True)
        reach = rng.standard_normal(count.shape) / np.sqrt(np.maximum(count, 1))
        way = self._difference(states[other], states[one])
        if len(states) == 1:
            way = ASTRAY * self._difference(rng.choice(self._visited, len(like)), states[one])
        start = states[one] + reach * way
        return (
            np.where(count, np.clip(start, *self._range), like.state),
            np.where(count, previous[one], like.previous_action),
        )
