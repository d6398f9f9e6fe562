"""From log files to step records.

A row holds what was observed at its time, the action applied from then on, and that step's cost.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from mpcloop.logs.columns import Columns, extra_header, logged_fields, logged_labels, observed_in
from mpcloop.logs.dialect import Dialect
from mpcloop.logs.numbers import read_numbers
from mpcloop.logs.pacing import DATED, UNITS, Pace, pace_by_step, pace_by_time
from mpcloop.logs.tables import Table, read_tables
from mpcloop.logs.times import counted_time, holds_dates, read_dates
from mpcloop.problem import Array, InputError, Schema
from mpcloop.problem.history import History
from mpcloop.store import NO_VERSION, End, Source, Steps, check_name, plant_key, step_dtype

FORMULA = r"[=+\-@']"  # text that starts so is written behind an apostrophe


@dataclass(frozen=True, eq=False)
class Log:
    """One file or sheet. Its episodes are whole and in order."""

    where: str
    steps: Steps
    notes: list[str]  # what was assumed or left out

    def __str__(self) -> str:
        episodes = int(np.count_nonzero(self.steps.records["end"]))
        size = f"{len(self.steps):,} rows in {episodes:,} episode{'s' * (episodes != 1)}"
        return "; ".join([f"{self.where}: {size}", *self.notes])


def read_logs(schema: Schema, paths: Iterable[str | Path], dialect: Dialect | None = None) -> Steps:
    """Return the steps of all these files together."""
    logs = [log for path in paths for log in read_log(schema, path, dialect)]
    return Steps.concatenate([log.steps for log in logs], step_dtype(schema))


def read_log(schema: Schema, path: str | Path, dialect: Dialect | None = None) -> list[Log]:
    """Return a file's steps with notes on how they were read: a `Log` for each sheet."""
    dialect = dialect or Dialect()
    tables = read_tables(Path(path), Columns(schema, dialect))
    return [_Reader(schema, table, dialect).log() for table in tables]


class _Reader:
    def __init__(self, schema: Schema, table: Table, dialect: Dialect) -> None:
        self.schema, self.table, self.dialect = schema, table, dialect
        self.notes = [f"not used: {', '.join(table.unused):.200}"] if table.unused else []
        self.clock = self._extra("time") or self._extra("date")
        self.dates = self.clock is not None and holds_dates(table.cells[self.clock])
        extras = [*map(self._extra, ("cost", "terminal", "step")), not self.dates and self.clock]
        names = [name for name in (*logged_labels(schema), *extras) if name in table.headers]
        self.numbers = read_numbers(table, [name for name in names if name], dialect.decimal)

    def log(self) -> Log:
        plant, plants = self._plants()
        parts = {
            part: np.transpose([self._column(label) for label in fields.labels])
            for part, fields in logged_fields(self.schema).items()
            if fields.size
        }
        time, pace = self._pace(plant, np.hstack(list(parts.values())))
        records = np.zeros(len(pace.order), step_dtype(self.schema))
        records["state"] = np.nan
        for part, values in parts.items():
            records[part][:, : values.shape[1]] = values[pace.order]  # a history comes after
        records["plant"], records["time"] = plant[pace.order], time[pace.order]
        cost, terminal = (self._column(self._extra(n))[pace.order] for n in ("cost", "terminal"))
        records = self._episodes(records, pace.follows, cost, terminal > 0)
        if not len(records):
            raise InputError(self.table.where, "has no two complete rows that follow one another")
        if left_out := len(self.table.rows) - len(records):
            self.notes.append(f"{left_out:,} left out as incomplete, repeated or alone")
        return Log(self.table.where, Steps(records, plants), self.notes)

    def _extra(self, name: str) -> str | None:
        header = extra_header(name, self.schema)
        return header if header in self.table.headers else None

    def _column(self, name: str | None) -> Array:
        if name in self.numbers:
            return self.numbers[name]
        return np.full(len(self.table.rows), self.dialect.values.get(name or "", np.nan))

    def _text(self, name: str) -> pl.Series:
        """Return an identifying column. A blank repeats the cell above, as in merged cells."""
        column = self.table.cells[name].forward_fill()
        self.table.refuse(name, column.is_null(), "is blank")
        text = column.cast(pl.String)
        return text.str.strip_suffix(".0") if column.dtype.is_float() else text

    def _plants(self) -> tuple[np.ndarray, dict[int, str]]:
        name = self._extra("plant")
        if name is None:
            check_name(self.dialect.plant, "--plant")
            key = plant_key(self.dialect.plant)
            return np.full(len(self.table.rows), key, np.uint64), {key: self.dialect.plant}
        ids = self._text(name).str.replace(f"^'({FORMULA})", "$1")
        keys = {plant: plant_key(plant) for plant in ids.unique()}
        for plant in keys:
            try:
                check_name(plant, "plant")
            except InputError as error:
                self.table.refuse(name, ids == plant, f"is no plant's id: {error.reason}")
        column = ids.replace_strict(keys, return_dtype=pl.UInt64).to_numpy()
        return column, {key: plant for plant, key in keys.items()}

    def _pace(self, plant: np.ndarray, values: Array) -> tuple[Array, Pace]:
        series = np.unique(plant, return_inverse=True)[1]
        if episode := self._extra("episode"):
            series = series * len(plant) + self._text(episode).rank("dense").to_numpy()
        dt, step = self.schema.dt, self._extra("step")
        time: Array
        if self.clock is None:
            time = np.arange(len(plant), dtype=float) * (dt or 1.0)
        elif self.dates:
            time = read_dates(self.table, self.clock, self.dialect)
        else:
            time = counted_time(self.numbers[self.clock], self.dialect.interval or dt)
        if step and (episode or self.clock is None):
            self.table.refuse(step, pl.Series(np.isnan(self.numbers[step])), "is blank")
            return np.nan_to_num(time), pace_by_step(self.numbers[step], series)
        if self.clock is None:
            self.notes.append("no time column, so each row is taken to follow the one above")
            return time, pace_by_step(np.argsort(np.argsort(series, kind="stable")), series)
        self.table.refuse(self.clock, pl.Series(np.isnan(time)), "is blank, so the row has no time")
        seconds = self.dates or time.min() >= DATED
        allowed = None if dt is None else dt * UNITS[: len(UNITS) if seconds else 1]
        if self.dialect.interval:
            allowed = np.array([self.dialect.interval])
        pace = pace_by_time(self.table, self.clock, time, series, values, allowed)
        self.notes.insert(0, f"one step is {pace.interval:g}{' s' * bool(seconds)}")
        return time, pace

    def _episodes(
        self, records: np.ndarray, follows: np.ndarray, cost: Array, terminal: np.ndarray
    ) -> np.ndarray:
        """Cut at every gap, number the steps, and drop rows that join no other."""
        self._hold_borrowed_constants(records, follows)
        # An estimator does without some measurements, or all.
        sensed = self.schema.measurements.size > 0
        observed = np.isfinite(observed_in(self.schema, records)).all(axis=1) | sensed
        driven = np.hstack([records[part] for part in ("action", "forecast", "constants")])
        leads = observed & np.isfinite(driven).all(axis=1) & ~terminal
        follows = follows & observed & np.roll(leads, 1)
        last = ~np.roll(follows, -1)
        before = np.roll(records["action"], 1, axis=0)
        records["previous_action"] = np.where(follows[:, None], before, np.nan)
        records["previous_cost"] = np.where(follows, np.roll(cost, 1), np.nan)
        records["end"] = np.where(terminal, End.TERMINAL, last * End.TRUNCATED)
        records["version"], records["source"] = NO_VERSION, Source.MANUAL
        kept = np.flatnonzero(follows | ~last)
        records, first = records.take(kept), ~follows[kept]
        starts, episode = np.flatnonzero(first), np.cumsum(first) - 1
        records["step"] = np.arange(len(records)) - starts[episode]
        if self.schema.history and not sensed:
            _add_history(self.schema.history, records)
        # Named after their contents, so that two imports at once write the same steps.
        contents = np.c_[
            records["time"], observed_in(self.schema, records), records["action"]
        ].copy()
        digests = [
            hashlib.sha256(rows.data).digest()[:8] for rows in np.split(contents, starts[1:])
        ]
        records["episode"] = np.frombuffer(b"".join(digests), "<u8")[episode]
        return records

    def _hold_borrowed_constants(self, records: np.ndarray, follows: np.ndarray) -> None:
        """A constant that is mapped to a signal's column is the value that the signal starts at."""
        headers = self.table.headers
        first = np.flatnonzero(~follows)[np.cumsum(~follows) - 1]
        for i, label in enumerate(self.schema.constants.labels):
            if list(headers.values()).count(headers.get(label, "")) > 1:
                records["constants"][:, i] = records["constants"][first, i]


def _add_history(history: History, records: np.ndarray) -> None:
    """Fill in past states and actions, with the default before an episode's first row."""
    state, first = records["state"], records["step"] == 0
    default = history.complete(state[first][:, history.sent])
    for place, source in zip(history.places, history.sources, strict=True):  # each after its source
        size = state.shape[1]
        earlier = state[:, source] if source < size else records["action"][:, source - size]
        state[:, place] = np.roll(earlier, 1)
        state[first, place] = default[:, place]
