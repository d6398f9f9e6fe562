"""Steps on their way to the store: packed at once, and written in blocks off the control path."""

import itertools
import logging
import threading
from collections import defaultdict, deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mpcloop.solver.episodes import Episode
from mpcloop.store import Group, Steps, forecast_dtype, step_dtype

log = logging.getLogger(__name__)

BUFFER_BYTES = 256 * 2**20
ENTRY_OVERHEAD = 200  # Python's own bytes for each entry
BLOCK = 1_000
WRITE_SECONDS, RETRY_SECONDS = 0.1, 0.25


class Entry(NamedTuple):
    episode: Episode
    number: int
    record: bytes
    forecast: bytes

    @property
    def size(self) -> int:
        return len(self.record) + len(self.forecast) + ENTRY_OVERHEAD


class Recorder:
    def __init__(self, dropped: Callable[[str], None], capacity: int = BUFFER_BYTES) -> None:
        self._dropped, self._capacity = dropped, capacity
        self._entries: deque[Entry] = deque()
        self._bytes = self._added = self._written = 0
        self._done: set[int] = set()
        self._changed, self._writing = threading.Condition(threading.Lock()), threading.Lock()
        self._wanted = threading.Event()
        self._writer: threading.Thread | None = None
        self._failing = self._full = self._closing = False

    def __len__(self) -> int:
        return len(self._entries)

    def add(self, entry: Entry) -> None:
        size = entry.size
        with self._changed:
            if kept := self._bytes + size <= self._capacity:
                self._entries.append(entry)
                self._bytes, self._added = self._bytes + size, self._added + 1
        if not kept:
            self._drop(entry)
        elif not self._writer and len(self._entries) % BLOCK == 0:
            self._try_write()

    def write(self) -> None:
        """Store all that has been added so far, or raise `StoreError` and keep it."""
        with self._writing:
            target = self._added
            while self._written < target:
                with self._changed:
                    block = list(itertools.islice(self._entries, BLOCK))
                self._write_block(block)

    def wait(self, seconds: float) -> bool:
        """Return whether all that has been added so far is stored within so many seconds."""
        if not self._writer:
            return self._try_write()
        with self._changed:
            target, timeout = self._added, min(seconds, threading.TIMEOUT_MAX)
            self._wanted.set()
            self._changed.wait_for(lambda: self._written >= target or self._failing, timeout)
            return self._written >= target

    def start(self) -> None:
        self._writer = threading.Thread(target=self._run, name="recorder", daemon=True)
        self._writer.start()

    def close(self) -> None:
        self._closing = True
        self._wanted.set()
        if self._writer:
            self._writer.join()
        if not self._try_write():
            log.error("%d steps are not stored; plants that go on will resend theirs", len(self))

    def _run(self) -> None:
        while not self._closing:
            self._wanted.wait(RETRY_SECONDS if self._failing else WRITE_SECONDS)
            self._wanted.clear()
            self._try_write()

    def _try_write(self) -> bool:
        try:
            self.write()
        except Exception as error:  # whatever it is, the writer must live to try again
            if not self._failing:
                log.warning("cannot store steps, so they wait in memory: %s", error)
            with self._changed:
                self._failing = True
                self._changed.notify_all()
            return False
        self._failing = self._full = False
        return True

    def _write_block(self, block: list[Entry]) -> None:
        by_group: dict[Group, list[Entry]] = defaultdict(list)
        for entry in block:
            by_group[entry.episode.group].append(entry)
        for group, entries in by_group.items():
            # After a failure halfway through a block, some groups have theirs already.
            if fresh := [e for e in entries if id(e) not in self._done]:
                _append(group, fresh)
                self._done.update(map(id, fresh))
        with self._changed:
            for entry in block:
                self._entries.popleft()
                self._bytes -= entry.size
                entry.episode.stored = max(entry.episode.stored, entry.number + 1)
            self._written += len(block)
            self._done.clear()
            self._changed.notify_all()

    def _drop(self, entry: Entry) -> None:
        if not self._full:
            log.error("the buffer of unstored steps is full, so new steps are dropped")
        self._full = True
        self._dropped(entry.episode.group.schema.name)


def _append(group: Group, entries: list[Entry]) -> None:
    plants = {entry.episode.key: entry.episode.plant for entry in entries}
    records = np.frombuffer(b"".join(e.record for e in entries), step_dtype(group.schema))
    forecasts = None
    if packed := b"".join(entry.forecast for entry in entries):
        forecasts = Steps(np.frombuffer(packed, forecast_dtype(group.schema)), plants)
    group.append(Steps(records, plants), forecasts)
