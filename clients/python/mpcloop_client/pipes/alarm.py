"""A timer that is cheap to put off, as a plant does at every step."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue


class Alarm:
    """Calls `ring` on a thread of its own, once the last time that was set has come."""

    def __init__(self, ring: Callable[[], object]) -> None:
        self._due = self._asleep_until = math.inf
        self._news: SimpleQueue[bool] = SimpleQueue()
        threading.Thread(target=self._run, args=(ring,), name="alarm", daemon=True).start()

    def set(self, due: float) -> None:
        """`due` is on the clock of `time.monotonic`."""
        self._due = due
        if due < self._asleep_until:  # otherwise the thread will see it soon enough
            self._news.put(True)

    def close(self) -> None:
        self._news.put(False)

    def _run(self, ring: Callable[[], object]) -> None:
        while True:
            self._asleep_until = math.inf  # first, so that no `set` from here on is missed
            left = (due := self._due) - time.monotonic()
            if left > 0:
                self._asleep_until = due
            else:
                ring()
            with suppress(Empty):
                if not self._news.get(
                    timeout=min(left, threading.TIMEOUT_MAX) if left > 0 else None
                ):
                    return
