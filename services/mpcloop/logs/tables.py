"""A file's cells, below its header, in the columns that a problem needs."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from types import NoneType
from typing import Any

import polars as pl
from charset_normalizer import from_bytes
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from mpcloop.logs.columns import Columns
from mpcloop.problem import InputError

SEPARATORS = ",;\t|"
HEADER_WITHIN = 200  # rows
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
BLANKS = ["", "-", "--", "na", "n/a", "nan", "null", "none", "#n/a", "#div/0!", "#value!", "#ref!"]
REMARK = r"(?i)^\s*(#($|\s|[a-z]+\s)|(total|sum|average|mean)s?:?\s*$)"  # in a row's first cell
ROW = "\0row"


@dataclass(frozen=True, eq=False)
class Table:
    where: str  # the file, and the sheet
    cells: pl.DataFrame  # by our names. Text is stripped, and a blank is null
    rows: pl.Series  # as the user's editor numbers them
    headers: dict[str, str]
    unused: list[str]
    commas_likely: bool = False  # as decimal marks, since semicolons part the cells

    def fault(self, name: str, index: int, reason: str) -> InputError:
        place = f"{self.where}, row {self.rows[int(index)]}, column {self.headers[name]!r}"
        cell = self.cells[name][int(index)]
        return InputError(place, reason if cell is None else f"{str(cell)!r:.60} {reason}")

    def refuse(self, name: str, wrong: pl.Series, reason: str) -> None:
        if wrong.any():
            raise self.fault(name, wrong.arg_true()[0], reason)


def read_tables(path: Path, columns: Columns) -> list[Table]:
    """Return the file's table, or one for each sheet that has the columns."""
    try:
        if path.is_file() and not path.stat().st_size:
            raise InputError(str(path), "is empty")
        if path.suffix.lower() in PARQUET:
            frame = pl.read_parquet(io.BytesIO(path.read_bytes()))
            return [_table(str(path), frame.columns, frame, 0, columns)]
        if path.suffix.lower() in WORKBOOKS:
            return list(_sheets(path, columns))
        return [_delimited(path, columns)]
    except (OSError, CalamineError, csv.Error, pl.exceptions.PolarsError) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(str(path), f"cannot be read: {reason:.200}") from None


def _delimited(path: Path, columns: Columns) -> Table:
    decoded = from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if decoded is None:
        raise InputError(str(path), "is not text; expected CSV, .xlsx or .parquet")
    lines = str(decoded).replace("\r\n", "\n").replace("\r", "\n").split("\n", HEADER_WITHIN)
    readings = [
        (number, separator, next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
        for number, line in enumerate(lines[:HEADER_WITHIN], 1)
        for separator in SEPARATORS
    ]
    number, separator, header = max(readings, key=lambda reading: columns.score(reading[2]))
    # The spare column catches rows that are longer than the header.
    names = separator.join(map(str, range(len(header) + 1)))
    body = "\n".join([names, *lines[number:]]).encode()
    frame = pl.read_csv(body, separator=separator, infer_schema=False, truncate_ragged_lines=True)
    table = _table(str(path), header, frame, number, columns)
    spare = _stripped(frame[:, -1]).is_not_null()
    if spare.any():
        raise InputError(
            f"{path}, row {number + 1 + spare.arg_true()[0]}",
            f"has more cells than the header's {len(header)}; quote any that hold {separator!r}",
        )
    return replace(table, commas_likely=separator == ";")


def _sheets(path: Path, columns: Columns) -> Iterator[Table]:
    with CalamineWorkbook.from_path(path) as book:
        loaded = [
            book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
        ]
    sheets = {sheet.name: sheet for sheet in loaded}
    headers = {}
    for name, sheet in sheets.items():
        rows = sheet.to_python(skip_empty_area=False, nrows=HEADER_WITHIN) or [[]]
        top = [(number, list(map(str, row))) for number, row in enumerate(rows, 1)]
        headers[name] = max(top, key=lambda row: columns.score(row[1]))
    complete = [name for name in sheets if not columns.missing(headers[name][1])]
    for name in complete or [max(sheets, key=lambda name: columns.score(headers[name][1]))]:
        number, header = headers[name]
        yield _table(
            f"{path}, sheet {name!r}", header, _below(sheets[name], number), number, columns
        )


def _below(sheet: CalamineSheet, row: int) -> pl.DataFrame:
    if sheet.start is None:
        return pl.DataFrame()
    # One flat list, as a million lists of rows would keep the garbage collector busy.
    cells = list(chain.from_iterable(islice(sheet.iter_rows(), row, None)))
    margin = [[""] * (len(cells) // sheet.width)] * sheet.start[1]  # which `iter_rows` leaves out
    columns: list[list] = [*margin, *(cells[i :: sheet.width] for i in range(sheet.width))]
    return pl.DataFrame({str(i): _sheet_column(column) for i, column in enumerate(columns)})


def _sheet_column(cells: list[Any]) -> pl.Series:
    if "" in cells:
        cells = [None if cell == "" else cell for cell in cells]
    kinds = set(map(type, cells)) - {NoneType}
    if kinds <= {float, int}:
        return pl.Series(cells, dtype=pl.Float64)
    if kinds != {str}:
        cells = [cell if cell is None else str(cell) for cell in cells]
    return pl.Series(cells, dtype=pl.String)


def _table(
    where: str, header: Sequence[str], frame: pl.DataFrame, above: int, columns: Columns
) -> Table:
    places = columns.locate(header, f"{where}, row {above}" if above else where)
    cells = pl.DataFrame({name: _stripped(frame[:, place]) for name, place in places.items()})
    headers = {name: header[place].strip() for name, place in places.items()}
    text = [name for name in places if cells[name].dtype == pl.String]
    skipped = pl.all_horizontal(pl.col(_exactly(name)).is_null() for name in places)
    if frame[:, 0].dtype == pl.String and places.get("plant") != 0:
        skipped |= pl.lit(frame[:, 0].str.contains(REMARK).fill_null(False))
    if len(text) == len(places):
        again = (pl.col(_exactly(name)) == headers[name] for name in text)
        skipped |= pl.all_horizontal(again).fill_null(False)
    cells = cells.with_row_index(ROW, above + 1).filter(~skipped)
    if len(cells) > 1 and _holds_units(cells.drop(ROW).row(0)):
        cells = cells[1:]
    if cells.is_empty():
        raise InputError(where, "has no rows below its header")
    for name in [name for name in places if name not in columns.required]:
        if cells[name].is_null().all():
            cells = cells.drop(_exactly(name))
            del headers[name]
    unused = [cell for place, cell in enumerate(header) if cell and place not in places.values()]
    return Table(where, cells.drop(ROW), cells[ROW], headers, unused)


def _exactly(name: str) -> str:
    """Polars takes "*" and "^...$" for patterns."""
    return f"^{pl.escape_regex(name)}$"


def _stripped(column: pl.Series) -> pl.Series:
    if column.dtype in (pl.Categorical, pl.Enum):
        column = column.cast(pl.String)
    if column.dtype != pl.String or only_digits(column):
        return column
    column = column.str.strip_chars().str.strip_chars('"\ufeff\x1a')
    return column.set(column.str.to_lowercase().is_in(BLANKS), None)


def only_digits(text: pl.Series) -> bool:
    """Say whether cells hold only digits, marks and an exponent, and so need no tidying."""
    return bool(text.str.contains(r"^-?[0-9][0-9.,e-]*$").all())


def _holds_units(row: Sequence[Any]) -> bool:
    return not any(re.match(r"\W*\d", str(cell)) for cell in row)
