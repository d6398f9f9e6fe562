"""What one worker accepts. docs/security.md lists these."""

import math
import threading

from mpcloop.problem import InputError
from mpcloop_client.errors import Overloaded

BATCH_SIZE = 10_000
RESENT_STEPS = 1_000
HTTP_BODY_BYTES = 4 * 2**20
LONGEST_DEADLINE = 60.0
STEP_DEADLINE, SOLVE_DEADLINE = 1.0, 30.0  # for requests from the network that give none
GROUPS = 1_000
STREAMS, SOLVES, BATCHES = 1_000, 32, 8  # in progress at once


def seconds(deadline: float | None, default: float = math.inf) -> float:
    """Return a checked deadline."""
    if deadline is None:
        return default
    if not deadline > 0:
        raise InputError("deadline", f"expected a positive number of seconds, got {deadline}")
    return min(deadline, LONGEST_DEADLINE)


class Slots:
    """Admits so many at once. The rest are refused, since a queue would only make all late."""

    def __init__(self, size: int, what: str) -> None:
        self.used, self._size, self._what = 0, size, what
        self._lock = threading.Lock()

    def take(self) -> None:
        with self._lock:
            if self.used >= self._size:
                raise Overloaded(f"this worker is at its limit of {self._size} {self._what}")
            self.used += 1

    def release(self, *_: object) -> None:
        with self._lock:
            self.used -= 1

    __enter__, __exit__ = take, release
