"""Dates and times as people write them, in seconds since 1970."""

from itertools import product

import numpy as np
import polars as pl

from mpcloop.logs.dialect import Dialect
from mpcloop.logs.pacing import DATED, TOLERANCE, UNITS
from mpcloop.logs.tables import Table
from mpcloop.problem import Array, InputError

SPREADSHEET_1970 = 25569  # days
DAYS = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d %B %Y", "%d-%B-%Y", "%B %d %Y"]
ORDERS = {"dmy": ["%d/%m/%Y", "%d-%m-%Y"], "mdy": ["%m/%d/%Y", "%m-%d-%Y"]}
CLOCKS = [" %H:%M:%S%.f", "T%H:%M:%S%.f", " %H:%M", "T%H:%M", " %I:%M:%S%.f %p", " %I:%M %p", ""]
ZONES = ["", "%#z"]
DATELIKE = r":|\d[-/.]\d+[-/.]\d|\d[ -]\pL{3}|^\pL{3,} \d"
SPELLINGS = {
    r"(:\d\d),(\d+)": "$1.$2",
    r"[,\s]{2,}|[,\s--[ ]]": " ",
    r" ?(UTC|GMT)$": "Z",
    r" ([+-]\d\d:?\d\d)$": "$1",
    r"^(\d\d?[-/.]\d\d?[-/.])(\d\d)([ T]|$)": "${1}20$2$3",
    r"^(\d\d?:)": "1970-01-01 $1",  # a time of day alone
}


def holds_dates(column: pl.Series) -> bool:
    if column.dtype != pl.String:
        return column.dtype.is_temporal()
    return bool(column.drop_nulls().head(1).str.contains(DATELIKE).any())


def counted_time(time: Array, step: float | None) -> Array:
    """Turn Unix milliseconds and a spreadsheet's days into Unix seconds, and leave the rest."""
    known = np.unique(time[~np.isnan(time)])
    if len(known) > 1 and known[0] > 1000 * DATED:
        return time / 1000
    if len(known) > 1 and step and 30_000 < known[0] < known[-1] < 80_000:
        gap = np.median(np.diff(known))
        if (np.abs(gap * UNITS[-1] / (step * UNITS[:-1]) - 1) < TOLERANCE).any():
            return np.round((time - SPREADSHEET_1970) * UNITS[-1], 3)
    return time


def read_dates(table: Table, name: str, dialect: Dialect) -> Array:
    """Return NaN for blanks. A `date` column beside the times is joined to them."""
    column = table.cells[name]
    if isinstance(column.dtype, pl.Duration):
        return column.dt.total_microseconds().to_numpy() / 1e6
    if isinstance(column.dtype, pl.Datetime):
        zoned = np.full(len(column), column.dtype.time_zone is not None)
        return _in_utc(table, name, column.dt.epoch("us").to_numpy() / 1e6, zoned, dialect)
    text = column.cast(pl.String)
    if name != "date" and "date" in table.cells and text.str.contains(r"^\d\d?:").any():
        text = table.cells["date"].cast(pl.String).str.strip_suffix(" 00:00:00") + " " + text
    for pattern, spelling in SPELLINGS.items():
        if text.str.contains(pattern).any():  # many times quicker than replacing nothing
            text = text.str.replace_all(pattern, spelling)
    return _in_utc(table, name, *_either_order(table, name, text, dialect.dates), dialect)


def _either_order(
    table: Table, name: str, text: pl.Series, order: str | None
) -> tuple[Array, np.ndarray]:
    if order is None and not text.str.contains(r"^\d\d?[-/]\d").any():
        order = "dmy"  # it makes no difference
    readings = [_parsed(text, ORDERS[key]) for key in ([order] if order else ORDERS)]
    unread = [np.isnan(seconds) & text.is_not_null().to_numpy() for seconds, _ in readings]
    whole = [reading for reading, left in zip(readings, unread, strict=True) if not left.any()]
    if not whole:
        reason = "is not a date and time that can be read; 2024-03-31 14:05:00 would be"
        raise table.fault(name, max(int(left.argmax()) for left in unread), reason)
    differ = pl.Series(np.abs(whole[0][0] - whole[-1][0]) > 0)
    advice = "say which with --dates dmy or --dates mdy"
    table.refuse(name, differ, f"could have the day or the month first; {advice}")
    return whole[0]


def _parsed(text: pl.Series, days: list[str]) -> tuple[Array, np.ndarray]:
    """Return the seconds, and which cells name a zone. It stops at the first unreadable cell."""
    layouts = ["".join(parts) for parts in product(DAYS + days, CLOCKS, ZONES)]
    seconds, zoned = np.full(len(text), np.nan), np.zeros(len(text), bool)
    left = text.is_not_null().arg_true().to_numpy()
    while len(left):
        first = text.gather(left[:1])
        layout = next((one for one in layouts if _seconds(first, one)[0] >= -1e9), None)
        if layout is None:
            break
        seconds[left], zoned[left] = _seconds(text.gather(left), layout), layout.endswith("z")
        left = left[np.isnan(seconds[left])]
    return seconds, zoned


def _seconds(text: pl.Series, layout: str) -> Array:
    moments = text.str.to_datetime(layout, time_unit="us", strict=False, cache=False)
    return moments.dt.epoch("us").to_numpy() / 1e6


def _in_utc(table: Table, name: str, seconds: Array, zoned: np.ndarray, dialect: Dialect) -> Array:
    local = ~zoned & ~np.isnan(seconds)
    if dialect.timezone is None:
        reason = "has no time zone, but other rows have; give it one with --timezone"
        table.refuse(name, pl.Series(local & zoned.any()), reason)
        return seconds
    clock = pl.Series(np.round(seconds * 1e6), nan_to_null=True).cast(pl.Int64).cast(pl.Datetime)
    try:
        early, late = (
            clock.dt.replace_time_zone(dialect.timezone, ambiguous=which, non_existent="null")
            .dt.epoch("us")
            .to_numpy()
            / 1e6
            for which in ("earliest", "latest")
        )
    except pl.exceptions.PolarsError:
        reason = f"expected a name such as Europe/Oslo, got {dialect.timezone!r}"
        raise InputError("--timezone", reason) from None
    table.refuse(name, pl.Series(local & np.isnan(early)), f"does not exist in {dialect.timezone}")
    # In the hour that autumn repeats, the second pass starts where the clock jumps back.
    twice = early < late
    jumps = np.cumsum(twice & (np.diff(seconds, prepend=-np.inf) <= 0))
    second_pass = jumps > np.maximum.accumulate(np.where(twice, 0, jumps))
    return np.where(local, np.where(second_pass, late, early), seconds)
