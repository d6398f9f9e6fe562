"""Threads and memory."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import psutil

from mpcloop.problem import InputError, whole_number


def check_memory(needed: int, field: str, what: str) -> None:
    free = psutil.virtual_memory().available
    if needed > free:
        raise InputError(field, f"{what} need {needed / 1e9:,.1f} GB; {free / 1e9:.1f} GB are free")


def in_shares(work: Callable[[int, int], None], count: int, share: int, threads: int) -> None:
    """Call work(first, last) on ranges of `share` that cover `count`, on up to so many threads."""
    firsts = iter(range(0, count, share))

    def take_shares() -> None:
        for first in firsts:
            work(first, min(first + share, count))

    helpers = min(threads, -(-count // share)) - 1
    running = [_pool(os.getpid()).submit(take_shares) for _ in range(helpers)]
    take_shares()
    for future in running:
        if not future.cancel():
            future.result()


def thread_count(threads: Any) -> int:
    return (os.cpu_count() or 1) if threads is None else whole_number(threads, "threads")


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max_workers=256, thread_name_prefix="mpcloop-dp")
