"""Which column of a file holds which of a problem's names."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from mpcloop.logs.dialect import Dialect
from mpcloop.problem import Array, Fields, InputError, Schema

# Optional columns, and the headers that they go by.
EXTRAS = {
    "time": ("time", "timestamp", "datetime", "t"),
    "date": ("date",),
    "plant": ("plant",),
    "episode": ("episode",),
    "step": ("step",),
    "cost": ("cost",),
    "terminal": ("terminal",),
}
UNIT = re.compile(r"\s*(\([^()]*\)|\[[^\[\]]*[^\d\[\]][^\[\]]*\])\s*$")  # "(°C)", but not "[0]"
HEADERS_CACHED = 2**14  # each name is compared with each header


def logged_fields(schema: Schema) -> dict[str, Fields]:
    """Return the parts of a step's record that have named columns."""
    sensed = schema.measurements.size > 0
    return {
        **({"measurement": schema.measurements} if sensed else {"state": schema.sent_states}),
        "action": schema.actions,
        "forecast": schema.forecasts,
        "constants": schema.constants,
    }


def observed_in(schema: Schema, records: np.ndarray) -> Array:
    """Return what the plant sent: its measurements if it has any, or else its state."""
    if schema.measurements.size:
        return records["measurement"]
    return records["state"][:, : schema.sent_states.size]


def logged_labels(schema: Schema) -> list[str]:
    return [label for fields in logged_fields(schema).values() for label in fields.labels]


def extra_header(name: str, schema: Schema) -> str:
    """Return an optional column's name, which gives way to the problem's own names."""
    return f"log {name}" if _plain(name) in map(_plain, logged_labels(schema)) else name


class Columns:
    """Headers match whatever their case, spacing and unit, unless one matches exactly."""

    def __init__(self, schema: Schema, dialect: Dialect) -> None:
        labels, extras = logged_labels(schema), {extra_header(n, schema): n for n in EXTRAS}
        for flag, given, known in (
            ("--map", dialect.columns, [*labels, *extras]),
            ("--set", dialect.values, labels),
        ):
            if unknown := [name for name in given if name not in known]:
                raise InputError(flag, f"unknown name {unknown[0]!r}; expected {', '.join(known)}")
        self._mapped = dialect.columns
        self._headers: dict[str, tuple[str, ...]]
        self._headers = {name: (name,) for name in labels if name not in dialect.values}
        self._headers |= {header: (header,) for header in extras}
        self._headers |= {header: EXTRAS[header] for header in extras if header in EXTRAS}
        self._headers |= {name: (header,) for name, header in dialect.columns.items()}
        self.required = [name for name in self._headers if name in labels or name in self._mapped]
        self._wanted = {_plain(h) for name in self._headers for h in self._headers[name]}

    def score(self, cells: Sequence[str]) -> int:
        """Return how much a row looks like the header."""
        spellings = {*cells, *map(_without_unit, cells)}
        return len(self._wanted.intersection(map(_plain, spellings)))

    def missing(self, header: Sequence[str]) -> list[str]:
        return [name for name in self.required if not self._matches(name, header)]

    def locate(self, header: Sequence[str], where: str) -> dict[str, int]:
        """Return the place of each name's column."""
        if missing := self.missing(header):
            name, found = missing[0], ", ".join(repr(cell) for cell in header if cell)
            raise InputError(
                where,
                f"no column is called {self._headers[name][0]!r}; there is {found:.300}. "
                f"Name it with --map '{name}=COLUMN', or give a value with --set '{name}=NUMBER'",
            )
        places: dict[str, int] = {}
        for name in sorted(self._headers, key=lambda name: name not in self.required):
            matches = self._matches(name, header)
            if name not in self.required:
                matches = [place for place in matches if place not in places.values()]
            if len(matches) > 1:
                both = " and ".join(f"{place + 1} ({header[place]!r})" for place in matches)
                advice = f"rename one, or choose with --map '{name}=COLUMN'"
                raise InputError(where, f"columns {both} could each be {name!r}; {advice}")
            if matches:
                places[name] = matches[0]
        return places

    def _matches(self, name: str, header: Sequence[str]) -> list[int]:
        others = {self._headers[other][0] for other in self.required} - set(self._headers[name])
        bare = [(place, _without_unit(cell)) for place, cell in enumerate(header)]
        bare = [(place, cell) for place, cell in bare if cell not in others]  # T is not t
        for wanted in self._headers[name]:
            exact = [place for place, cell in enumerate(header) if cell.strip() == wanted]
            loose = [
                place
                for place, cell in bare
                if _plain(wanted) in (_plain(cell), _plain(header[place]))
            ]
            if name not in self.required:
                exact = [place for place in exact if wanted not in others]
            if exact or loose:
                return exact or loose
        return []


@lru_cache(HEADERS_CACHED)
def _without_unit(header: str) -> str:
    return UNIT.sub("", header).strip()


@lru_cache(HEADERS_CACHED)
def _plain(header: str) -> str:
    folded = unicodedata.normalize("NFKC", header).casefold()
    return re.sub(r"[\W_]", "", folded) or folded
