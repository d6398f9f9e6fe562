"""Where episodes end, and what is paid there, by the nearest logged state."""

import numpy as np
from scipy.spatial import KDTree

from mpcloop.learning.transitions import Transitions
from mpcloop.problem import Array, Mask


class Endings:
    """`extra` is each transition's reported cost beyond a step's usual one, or NaN.

    `earlier` endings are kept, as a short stretch of data may never reach the goal.
    """

    def __init__(
        self, data: Transitions, extra: Array, scale: Array, earlier: "Endings | None" = None
    ) -> None:
        self._scale, self._states, self._terminal = scale, data.next_state, data.terminal
        self._extra = extra[data.terminal]
        self.longest = int(data.remaining.max())  # episode, in steps
        if earlier:
            self._states = np.vstack([self._states, earlier._states])
            self._terminal = np.r_[self._terminal, earlier._terminal]
            self._extra = np.r_[self._extra, earlier._extra]
            self.longest = max(self.longest, earlier.longest)
        if self:
            known = np.isfinite(self._extra)
            self._all = KDTree(self._states / scale)
            self._priced = KDTree(self._states[self._terminal][known] / scale)
            self._prices = np.r_[self._extra[known], 0]  # an empty tree answers with its size

    def __bool__(self) -> bool:
        return len(self._extra) > 0

    def reached(self, state: Array) -> Mask:
        if not self:
            return np.zeros(len(state), bool)
        return self._terminal[self._all.query(state / self._scale)[1]]

    def cost(self, state: Array) -> Array | float:
        """Return what ending there would cost: a goal's reward, or a failure's price."""
        return self._prices[self._priced.query(state / self._scale)[1]] if self else 0.0
