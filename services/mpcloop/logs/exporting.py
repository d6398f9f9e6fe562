"""Stored steps as a log file that `read_log` reads back."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from xlsxturbo import df_to_xlsx

from mpcloop.logs.columns import extra_header, logged_fields
from mpcloop.logs.importing import stored_steps
from mpcloop.logs.pacing import DATED
from mpcloop.logs.reading import FORMULA
from mpcloop.problem import InputError, Schema
from mpcloop.store import NO_VERSION, End, Group, Source, Steps, sequels

SHEET_ROWS, SHEET_COLUMNS = 2**20 - 1, 2**14
ISO = "%Y-%m-%dT%H:%M:%S%.fZ"


def export_steps(group: Group, path: str | Path) -> int:
    """Write every step that the group holds, and return how many. The suffix sets the format."""
    path = Path(path)
    if path.suffix.lower() not in WRITERS:
        raise InputError(str(path), f"expected a name that ends in {', '.join(WRITERS)}")
    steps = Steps.concatenate(list(stored_steps(group)), group.steps.dtype).unique()
    if not len(steps):
        raise InputError("group", f"{group.name!r} holds no steps of {group.schema.name!r}")
    frame = _frame(group.schema, steps)
    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:  # never half a file
            WRITERS[path.suffix.lower()](frame, Path(folder, path.name))
            os.replace(Path(folder, path.name), path)
    except OSError as error:
        raise InputError(str(path), f"cannot be written: {error.strerror or error}") from None
    return len(frame)


def _frame(schema: Schema, steps: Steps) -> pl.DataFrame:
    """Lay out sorted steps."""
    records = steps.records
    first = np.r_[True, (np.diff(records["episode"]) != 0) | (np.diff(records["plant"]) != 0)]
    sequel = sequels(records)
    values = {part: records[part][:, : named.size] for part, named in logged_fields(schema).items()}
    values["action"] = sequel.action
    # An episode's own id has more digits than a spreadsheet keeps.
    began = np.argsort(np.argsort(records["time"][first], kind="stable"))
    episode = began[np.cumsum(first) - 1] + 1
    time = pl.Series(records["time"].copy())
    if records["time"].min() >= DATED:
        time = (time * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us", "UTC"))
    before = {
        "time": time,
        "plant": pl.Series(records["plant"].copy()).replace_strict(steps.plants),
        "episode": episode,
        "step": records["step"].copy(),
    }
    after = {
        "cost": sequel.cost,
        "terminal": (records["end"] == End.TERMINAL).astype(np.int8),
        "source": pl.Series(records["source"].copy()).replace_strict(
            {int(source): source.name.lower() for source in Source}
        ),
        "version": pl.Series(records["version"].copy()).replace(NO_VERSION, None),
    }
    columns = {extra_header(name, schema): column for name, column in before.items()}
    for part, fields in logged_fields(schema).items():
        columns |= dict(zip(fields.labels, np.ascontiguousarray(values[part].T), strict=True))
    columns |= {extra_header(name, schema): column for name, column in after.items()}
    return pl.DataFrame(columns, nan_to_null=True)[np.argsort(episode, kind="stable")]


def _write_csv(frame: pl.DataFrame, path: Path) -> None:
    def as_text(text: pl.Series) -> pl.Series:
        return text.str.replace(f"^({FORMULA})", "'$1")

    frame = frame.with_columns(as_text(column) for column in frame if column.dtype == pl.String)
    frame.columns = as_text(pl.Series(frame.columns)).to_list()
    frame.write_csv(path, include_bom=True, datetime_format=ISO)  # Excel needs the mark for UTF-8


def _write_sheet(frame: pl.DataFrame, path: Path) -> None:
    limits = {"rows": SHEET_ROWS, "columns": SHEET_COLUMNS}
    for size, (what, most) in zip(frame.shape, limits.items(), strict=True):
        if size > most:
            reason = f"a sheet holds {most:,} {what}, not {size:,}; use .csv or .parquet"
            raise InputError(path.name, reason)
    frame = frame.with_columns(pl.col(pl.Datetime).dt.to_string(ISO))  # a sheet knows no zones
    layout: dict[str, Any] = {"freeze_panes": True, "column_widths": {0: 28}}
    # The usual level of compression takes twice the time, for a sixth fewer bytes.
    df_to_xlsx(frame, path, "steps", constant_memory=True, compression_level=2, **layout)


WRITERS: dict[str, Callable] = {
    ".csv": _write_csv,
    ".xlsx": _write_sheet,
    ".parquet": pl.DataFrame.write_parquet,
}
