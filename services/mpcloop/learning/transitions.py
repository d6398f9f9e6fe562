"""What the plants did: n transitions (state, action) → (next state, cost), as columns."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpcloop.learning.hidden.sensing import Sensing
from mpcloop.problem import Array, Indices, Mask


@dataclass(frozen=True, eq=False)
class Transitions:
    """The rows of an episode lie together and in order, but some may be missing."""

    state: Array  # (n, nx)
    action: Array  # (n, nu) as applied
    previous_action: Array  # (n, nu) NaN where there was none
    forecast: Array  # (n, rows, np) with 1, N or N + 1 rows
    constants: Array  # (n, nc)
    next_state: Array  # (n, nx)
    cost: Array  # (n,) as reported, or NaN
    terminal: Mask  # the episode reached its end here, and nothing more is paid
    last: Mask  # the episode ended here, terminal or cut short
    episode: NDArray[np.uint64]  # unique over all plants
    step: NDArray[np.int64]
    time: Array
    version: NDArray[np.int32]  # of the θ that was served
    sensing: Sensing | None = None  # with measurements; the states are then inferred

    def __len__(self) -> int:
        return len(self.state)

    def __getitem__(self, rows: Any) -> "Transitions":
        columns = (getattr(self, column.name) for column in fields(self))
        picked: list[Any] = [column if column is None else column[rows] for column in columns]
        return Transitions(*picked)

    @property
    def present(self) -> Array:
        """The first row of each forecast."""
        return self.forecast[:, 0]

    @property
    def given(self) -> Array:
        """What each step was told apart from its state: the constants and the present forecast."""
        return np.c_[self.constants, self.present]

    @cached_property
    def run_length(self) -> Indices:
        """For each row, how many rows lead up to it with no step missing."""
        follows = (self.episode[1:] == self.episode[:-1]) & (np.diff(self.step) == 1)
        return position_in_run(np.r_[False, follows][: len(self)])

    @cached_property
    def remaining(self) -> Indices:
        """For each row, how many later rows its episode has."""
        same = np.r_[self.episode[1:] == self.episode[:-1], False][: len(self)]
        return position_in_run(same[::-1])[::-1]

    @cached_property
    def by_time(self) -> Indices:
        return np.argsort(self.time, kind="stable")

    def latest(self, count: int) -> "Transitions":
        """Return the newest `count` transitions."""
        return self if count >= len(self) else self.split(count)[1]

    def split(self, later: int) -> tuple["Transitions", "Transitions"]:
        """Return all but the `later` newest transitions, and those."""
        recent = np.zeros(len(self), bool)
        recent[self.by_time[max(0, len(self) - later) :]] = True
        return self[~recent], self[recent]

    def spread(self, count: int) -> "Transitions":
        """Return at most `count` transitions, evenly spaced."""
        return self[np.linspace(0, len(self) - 1, min(count, len(self))).astype(np.intp)]


def position_in_run(continues: Mask) -> Indices:
    """Count up from 0, starting again wherever a row does not continue the one before."""
    index = np.arange(len(continues))
    return index - np.maximum.accumulate(np.where(continues, 0, index))
