"""What each ended episode cost. A request reads only the steps stored since the one before."""

import threading
from math import ceil

import numpy as np

from mpcloop.monitor.bodies import EpisodeInfo, Episodes, VersionEpisodes
from mpcloop.monitor.costs import declared_terms, means
from mpcloop.monitor.stretches import Stretches
from mpcloop.problem import Model
from mpcloop.store import Cursor, End, Group, Usage

KEPT = 10_000  # ended episodes, and as many that are under way
BACKLOG_BYTES, BACKLOG_BLOCKS = 2**27, 100_000  # no request reads further back
BATCH_BYTES = 2**22


class EpisodeLog:
    """Follows one group's steps. Threads may share it."""

    def __init__(self, model: Model, group: Group) -> None:
        self._model, self._group, self._lock = model, group, threading.Lock()
        self._cursor = Cursor("", 0)
        self._stretches = Stretches.none(group.steps.dtype)
        self._plants: dict[int, str] = {}

    def episodes(self, limit: int, spread: bool = False) -> Episodes:
        with self._lock:
            self._catch_up()
            stretches, plants = self._stretches, self._plants
        last = stretches.last
        ended = stretches.take(np.flatnonzero((last["end"] != End.NO) & (last["step"] > 0)))
        count = min(limit, len(ended.last))
        reach = len(ended.last) if spread else count
        shown = ended.take(np.linspace(0, reach - 1, count).round().astype(int))
        return Episodes(episodes=_listed(shown, plants), versions=_by_version(ended))

    def _catch_up(self) -> None:
        head, journal = self._group.head(), self._group.steps
        if head.epoch != self._cursor.epoch:  # the store was emptied
            self._cursor, self._stretches = Cursor(head.epoch, 0), Stretches.none(journal.dtype)
        usage = journal.usage()
        self._cursor = max(self._cursor, Cursor(head.epoch, usage.last - _backlog(usage)))

        def declared(records: np.ndarray, action: np.ndarray) -> np.ndarray:
            return declared_terms(self._model, records, action, head.stable.fitted).sum(axis=1)

        more = True
        while more and self._cursor.block < usage.last:
            batch = journal.read(self._cursor, ceil(BATCH_BYTES / journal.dtype.itemsize))
            if batch.restarted:
                return
            if len(batch.steps):
                self._stretches = _newest(self._stretches.extended(batch.steps.records, declared))
                names, keys = self._plants | batch.steps.plants, self._stretches.last["plant"]
                self._plants = {key: names[key] for key in set(keys.tolist())}
            self._cursor, more = batch.cursor, batch.more


def _backlog(usage: Usage) -> int:
    """Return how many of the newest blocks are worth reading."""
    blocks = usage.last - usage.first + 1
    return min(BACKLOG_BLOCKS, ceil(blocks * BACKLOG_BYTES / max(1, usage.bytes)))


def _newest(stretches: Stretches) -> Stretches:
    """Keep the newest, newest first."""
    order = np.argsort(-stretches.last["time"], kind="stable")
    ended = stretches.last["end"][order] != End.NO
    return stretches.take(np.r_[order[ended][:KEPT], order[~ended][:KEPT]])


def _listed(ended: Stretches, plants: dict[int, str]) -> list[EpisodeInfo]:
    first, last = ended.first, ended.last
    columns = {
        "episode": last["episode"].astype(str),
        "time": last["time"],
        "steps": last["step"],
        "terminal": last["end"] == End.TERMINAL,
        "cost": np.where(first["step"] == 0, ended.cost, np.nan),
        "version": np.maximum(ended.version, first["version"]),
        "first_version": first["version"],
        "reported": ended.reported,
        "explored": ended.explored,
    }
    rows = zip(last["plant"].tolist(), *(c.tolist() for c in columns.values()), strict=True)
    return [
        EpisodeInfo(plant=plants[key], **dict(zip(columns, row, strict=True))) for key, *row in rows
    ]


def _by_version(ended: Stretches) -> list[VersionEpisodes]:
    whole = np.flatnonzero((ended.first["step"] == 0) & np.isfinite(ended.cost))
    numbers, _, which, counts = np.unique_all(ended.version[whole])
    columns = ended.cost, ended.last["step"], ended.last["end"] == End.TERMINAL
    averages = (means(which, column[whole]) for column in columns)
    return [
        VersionEpisodes(version=number, episodes=count, cost=cost, steps=steps, terminal=terminal)
        for number, count, cost, steps, terminal in zip(
            numbers.tolist(), counts.tolist(), *averages, strict=True
        )
    ]
