"""Share a range of work among threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from mpcloop.problem import whole_number


def thread_count(threads: Any) -> int | None:
    """Check a caller's count. None stands for all the cores that this process may use."""
    return None if threads is None else whole_number(threads, "threads")


def in_shares(
    work: Callable[[int, int], None], count: int, share: int, threads: int | None
) -> None:
    """Call work(first, last) on ranges of `share` that cover `count`, on up to so many threads."""
    firsts = iter(range(0, count, share))

    def take_shares() -> None:
        for first in firsts:
            work(first, min(first + share, count))

    helpers = min(threads or _cores(), -(-count // share)) - 1 if count > share else 0
    running = [_pool(os.getpid()).submit(take_shares) for _ in range(helpers)]
    take_shares()
    for future in running:
        if not future.cancel():
            future.result()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(max_workers=256, thread_name_prefix="mpcloop-batch")
