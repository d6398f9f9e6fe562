"""Add a log's steps to a group, and none twice."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from mpcloop.logs.columns import observed_in
from mpcloop.logs.pacing import DATED
from mpcloop.problem import InputError, Schema
from mpcloop.store import End, Group, Steps


def import_steps(group: Group, logs: Sequence[Steps]) -> int:
    """Store the transitions that the group does not hold yet, and return how many they were."""
    known = [_marks(group.schema, steps.records) for steps in stored_steps(group)]
    fresh = []
    for steps in logs:
        fresh.append(Steps(_new_records(group.schema, steps.records, known), steps.plants))
        known.append(_marks(group.schema, fresh[-1].records))
    new = Steps.concatenate(fresh, group.steps.dtype)
    needed, room = new.records.nbytes, group.room()
    if len(new) and needed > room:
        raise InputError(
            "--retention",
            f"these steps take {needed / 1e6:,.1f} MB and the group has {max(room, 0) / 1e6:,.1f}"
            " MB left, so the oldest would be dropped; give it a larger retention",
        )
    if len(new):
        group.append(new)
    return int(np.count_nonzero(new.records["end"] == End.NO))


def stored_steps(group: Group) -> Iterator[Steps]:
    batch = group.steps.read()
    yield batch.steps
    while batch.more:
        batch = group.steps.read(batch.cursor)
        yield batch.steps


def _marks(schema: Schema, records: np.ndarray) -> pl.DataFrame:
    """Fingerprint each row, coarsely enough that a spreadsheet's rounding does not show."""
    observed = np.nan_to_num(observed_in(schema, records).astype(np.float32)) + 0
    columns = {
        "plant": records["plant"].copy(),
        "time": np.round(records["time"] * 1e6).astype(np.int64),
        **{str(i): column for i, column in enumerate(observed.T)},
    }
    mark = pl.DataFrame(columns).hash_rows()
    return pl.DataFrame({"mark": mark, "last": records["end"] != End.NO})


def _new_records(schema: Schema, records: np.ndarray, known: list[pl.DataFrame]) -> np.ndarray:
    stored, marks = pl.concat(known), _marks(schema, records)["mark"]
    seen = marks.is_in(stored["mark"].implode()).to_numpy()
    if not seen.any():
        return records
    # Two runs on a stopwatch may agree in any number of rows by chance. So one counts as seen
    # only from its start, and up to its end or to where a stored one ended.
    index, first, last = np.arange(len(records)), records["step"] == 0, records["end"] != End.NO
    starts, episode = np.flatnonzero(first), np.cumsum(first) - 1
    prefix = np.maximum.accumulate(np.where(seen, -1, index)) < starts[episode]
    ended = last | marks.is_in(stored.filter("last")["mark"].implode()).to_numpy()
    reach = np.maximum.reduceat(np.where(prefix & ended, index, -1), starts)[episode]
    seen = np.where(records["time"] >= DATED, seen, index <= reach)

    leads = ~last & ~(seen & np.roll(seen, -1))
    kept = np.flatnonzero(leads | np.roll(leads, 1))
    new = records.take(kept)
    new["end"] = np.where(leads[kept], End.NO, np.maximum(new["end"], End.TRUNCATED))
    return new
