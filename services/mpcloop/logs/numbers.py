"""Numbers as people write them. A file has one decimal mark, which its own cells must prove."""

from collections.abc import Sequence

import polars as pl

from mpcloop.logs.tables import Table, only_digits
from mpcloop.problem import Array

SWITCHES = {"true": "1", "on": "1", "yes": "1", "false": "0", "off": "0", "no": "0"}
OTHER = {".": ",", ",": "."}


def read_numbers(table: Table, names: Sequence[str], decimal: str | None) -> dict[str, Array]:
    """Return these columns, with NaN for blanks."""
    texts = {name: table.cells[name] for name in names if table.cells[name].dtype == pl.String}
    plain = None if table.commas_likely or decimal == "," else _as_written(texts)
    if plain is None:
        texts = {name: _tidied(text) for name, text in texts.items()}
        mark = decimal or _decimal_mark(table, texts)
        plain = {name: _parsed(table, name, text, mark) for name, text in texts.items()}
    return {name: _finite(table, name, plain.get(name, table.cells[name])) for name in names}


def _as_written(texts: dict[str, pl.Series]) -> dict[str, pl.Series] | None:
    """Return the numbers, if all are written as a program writes them."""
    try:
        return {name: text.cast(pl.Float64) for name, text in texts.items()}
    except pl.exceptions.InvalidOperationError:
        return None


def _tidied(text: pl.Series) -> pl.Series:
    if only_digits(text):
        return text
    text = (
        text.str.normalize("NFKC")
        .str.to_lowercase()
        .replace(SWITCHES)
        .str.replace("−", "-", literal=True)
    )
    return text.str.replace_all(r"[\s'’](\d{3})", "$1")


def _grouped(mark: str) -> str:
    """Return the pattern of a number whose thousands are parted by `mark`."""
    return rf"^[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{OTHER[mark]}\d*)?$"


def _decimal_mark(table: Table, texts: dict[str, pl.Series]) -> str:
    proofs: dict[str, tuple[str, int]] = {}
    doubts: dict[str, tuple[str, int]] = {}
    for name, text in texts.items():
        for mark in [mark for mark in OTHER if mark not in proofs and _holds(text, mark)]:
            once = text.str.contains(rf"^[+-]?[\d\{OTHER[mark]}]*\{mark}\d*(e[+-]?\d+)?$")
            either = text.str.contains(_grouped(mark))
            for found, rows in ((proofs, once & ~either), (doubts, once & either)):
                if rows.any():
                    found.setdefault(mark, (name, rows.arg_true()[0]))
    if len(proofs) == 2:
        row = table.rows[proofs["."][1]]
        raise table.fault(*proofs[","], f"has a decimal comma, but row {row} has a decimal point")
    if proofs:
        return next(iter(proofs))
    if doubt := doubts.get(",") or (table.commas_likely and doubts.get(".")):
        advice = "say which with --decimal point or --decimal comma"
        raise table.fault(*doubt, f"could have decimals or thousands; {advice}")
    return "."


def _parsed(table: Table, name: str, text: pl.Series, mark: str) -> pl.Series:
    other = OTHER[mark]
    if _holds(text, other):
        stray = text.str.contains(other, literal=True) & ~text.str.contains(_grouped(other))
        text = text.str.replace_all(other, "", literal=True).set(stray.fill_null(False), "?")
    values = text.str.replace(mark, ".", literal=True).cast(pl.Float64, strict=False)
    table.refuse(name, values.is_null() & text.is_not_null(), "is not a number")
    return values


def _holds(text: pl.Series, mark: str) -> bool:
    return bool(text.str.contains(mark, literal=True).any())


def _finite(table: Table, name: str, column: pl.Series) -> Array:
    if not (column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)):
        table.refuse(name, column.is_not_null(), "is not a number")
    column = column.cast(pl.Float64)
    table.refuse(name, column.is_infinite(), "is not finite")
    return column.to_numpy()
