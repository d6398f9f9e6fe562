"""Sums over unbroken stretches of an episode, which grow and merge as steps arrive.

Steps may come in any order and more than once. Only a stretch's two ends are kept.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mpcloop.problem import Array, Mask
from mpcloop.store import NO_VERSION, Source, Steps, sequels

Declared = Callable[[np.ndarray, Array], Array]  # records and their actions → a cost for each


class Stretches(NamedTuple):
    """The sums leave out each stretch's last step, since what came of it is not known."""

    first: np.ndarray  # step records
    last: np.ndarray
    cost: Array  # as reported, or else as declared
    reported: Array  # how many steps
    explored: Array
    version: np.ndarray  # the newest

    @classmethod
    def none(cls, dtype: np.dtype) -> "Stretches":
        records, sums = np.zeros(0, dtype), np.zeros(0)
        return cls(records, records, sums, sums, sums, np.zeros(0, int))

    def take(self, rows: np.ndarray) -> "Stretches":
        return Stretches(*(column.take(rows) for column in self))

    def extended(self, new: np.ndarray, declared: Declared) -> "Stretches":
        """Add step records, each of which starts as a stretch of its own."""
        held = len(self.first)
        parts = [Steps(part) for part in (self.first, new, self.last)]
        records = Steps.concatenate(parts, new.dtype).records
        first = np.arange(held + len(new))
        last = np.where(first < held, first + len(first), first)
        order = _in_order(records[: len(first)], records["step"][last], first < held)
        first, last = first[order], last[order]

        # Each stretch's last record, and then the first of the stretch after it.
        pairs = records.take(np.c_[last, np.roll(first, -1)].ravel())
        sequel = sequels(pairs)
        joined, action, cost = sequel.followed[::2], sequel.action[::2], sequel.cost[::2]
        steps, reported = pairs[::2], np.isfinite(cost)
        joined[-1] = False
        cost[~joined] = 0
        if len(silent := np.flatnonzero(joined & ~reported)):
            cost[silent] = declared(pairs.take(2 * silent), action[silent])
        explored = joined & (steps["source"] == Source.EXPLORATION)
        version = np.where(joined, steps["version"], NO_VERSION)

        ends = np.flatnonzero(~joined)
        starts = np.r_[0, ends[:-1] + 1]

        def merged(how: np.ufunc, before: np.ndarray, added: np.ndarray, neutral: int) -> Array:
            before = np.pad(before, (0, len(new)), constant_values=neutral)[order]
            with np.errstate(over="ignore", invalid="ignore"):  # such a total is shown as null
                return how.reduceat(how(before, added), starts)

        return Stretches(
            records.take(first[starts]),
            records.take(last[ends]),
            merged(np.add, self.cost, cost, 0),
            merged(np.add, self.reported, reported & joined, 0),
            merged(np.add, self.explored, explored, 0),
            merged(np.maximum, self.version, version, NO_VERSION),
        )


def _in_order(first: np.ndarray, last_step: np.ndarray, held: Mask) -> np.ndarray:
    """Sort stretches by episode and step, leaving out any step that is counted already."""
    episode = first["plant"] ^ first["episode"]  # one key sorts sooner than two; `plant` is a hash
    order = np.lexsort((first["step"], episode))
    episode, start, stop = episode[order], first["step"][order], last_step[order]
    place = np.arange(len(order))
    last_held = np.maximum.accumulate(np.where(held[order], place, 0))
    repeated = np.zeros(len(order), bool)
    for earlier in (last_held, np.maximum(place - 1, 0)):
        repeated |= (earlier < place) & (episode == episode[earlier]) & (start <= stop[earlier])
    return order[~repeated]
