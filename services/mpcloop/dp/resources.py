"""Refuse work that would not fit in memory."""

import psutil

from mpcloop.problem import InputError


def check_memory(needed: int, field: str, what: str) -> None:
    free = psutil.virtual_memory().available
    if needed > free:
        raise InputError(field, f"{what} need {needed / 1e9:,.1f} GB; {free / 1e9:.1f} GB are free")
