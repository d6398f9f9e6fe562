"""The order of a table's rows, and where one episode ends and the next begins."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mpcloop.logs.tables import Table
from mpcloop.problem import Array, InputError

DATED = 1e8  # seconds: later times are dates, and earlier ones count from the start of a run
UNITS = np.array([1, 60, 3600, 86400])  # that `dt` may have, in seconds
TOLERANCE = 0.1  # of the mean interval


@dataclass(frozen=True, eq=False)
class Pace:
    order: NDArray[np.intp]  # the rows to keep
    follows: NDArray[np.bool_]  # for each of those: it is one step after the one before
    interval: float | None


def pace_by_step(step: np.ndarray, series: np.ndarray) -> Pace:
    order = np.lexsort([step, series])
    follows = (np.diff(step[order]) == 1) & (np.diff(series[order]) == 0)
    return Pace(order, np.r_[False, follows], None)


def pace_by_time(
    table: Table, name: str, time: Array, series: np.ndarray, values: Array, allowed: Array | None
) -> Pace:
    """`series` tells plants and episodes apart. Rows must be one of the `allowed` times apart."""
    order = np.argsort(series, kind="stable")
    if time.min() < DATED:
        series = _runs(time, series, order)
    order = np.lexsort([time, series])
    same = (np.diff(series[order]) == 0) & (np.diff(time[order]) == 0)
    at = np.flatnonzero(same)
    one, other = values[order[at]], values[order[at + 1]]
    same[at] = ((one == other) | (np.isnan(one) & np.isnan(other))).all(axis=1)
    order = order[np.r_[True, ~same]]  # a row that was written twice counts once

    together = np.diff(series[order]) == 0
    gaps = np.diff(time[order])
    interval = _interval(table, name, gaps[together & (gaps > 0)], allowed)
    close = np.flatnonzero(together & (gaps < interval / 4))
    if len(close):
        raise table.fault(
            name,
            order[close[0] + 1],
            f"is the same step as row {table.rows[int(order[close[0]])]}, with other values. "
            "Several plants need a `plant` column, and clocks that go back need --timezone",
        )
    return Pace(order, np.r_[False, together & (gaps < 1.5 * interval)], interval)


def _runs(time: Array, series: np.ndarray, order: NDArray[np.intp]) -> np.ndarray:
    """Where a stopwatch starts again, so does the series. Rows that are only shuffled do not."""
    moves = np.diff(time[order])
    restarts = (moves < 0) & (time[order[1:]] <= time.min()) & (np.roll(moves, -1) > 0)
    if np.sum(moves < 0) > len(moves) / 4:
        return series
    runs = np.empty(len(order), np.intp)
    runs[order] = np.cumsum(np.r_[False, restarts | (np.diff(series[order]) != 0)])
    return runs


def _interval(table: Table, name: str, gaps: Array, allowed: Array | None) -> float:
    if not len(gaps):
        return 1.0 if allowed is None else allowed[0]
    middle = np.quantile(gaps, 0.5, method="lower")
    usual = gaps[(gaps > middle / 2) & (gaps < 1.5 * middle)].mean()
    if allowed is None:
        return usual
    nearest = allowed[np.abs(np.log(usual / allowed)).argmin()]
    if abs(usual / nearest - 1) > TOLERANCE:
        raise InputError(
            f"{table.where}, column {table.headers[name]!r}",
            f"rows are {usual:.4g} apart, but one step is {allowed[0]:g}. If only the unit "
            f"differs, say --interval {usual:.4g}; if not, change dt or resample the log",
        )
    return nearest
