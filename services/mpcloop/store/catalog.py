"""What a store says about itself: its format, its epoch, and the layouts of its records."""

import json
import secrets
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

import numpy as np

from mpcloop.problem import InputError
from mpcloop.store.backend import Backend, Cell
from mpcloop.store.errors import StoreError

FORMAT = b"1"
FORMAT_CELL = ("meta", "format")
EPOCH_CELL = ("meta", "epoch")
CHANGE_CELL = ("meta", "change")  # set at random whenever any head changes
LAYOUTS = "layouts"
NAME_LENGTH = 128


def check_name(name: str, field: str) -> None:
    """Refuse what cannot be a group's name or a plant's id."""
    if not (0 < len(name) <= NAME_LENGTH and name.isprintable()):
        expected = f"expected 1 to {NAME_LENGTH} printable characters"
        raise InputError(field, f"{expected}, got {name!r:.60}")


def key(*parts: str) -> str:
    """Join names so that no text in one of them can pass for a separator."""
    return ":".join(quote(part, safe="") for part in parts)


def encode(document: Any) -> bytes:
    return json.dumps(document, separators=(",", ":"), default=_plain).encode()


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} cannot be stored")


def read(backend: Backend, cells: Sequence[Cell] = ()) -> tuple[str, list[bytes | None]]:
    """Return the epoch with some cells of that epoch. An empty store is given a new epoch."""
    while True:
        stored_format, epoch, *values = backend.get([FORMAT_CELL, EPOCH_CELL, *cells])
        if stored_format not in (FORMAT, None):
            raise StoreError(
                f"the store has format {stored_format.decode()} and this release reads format "
                f"{FORMAT.decode()}: upgrade mpcloop"
            )
        if epoch:
            return epoch.decode(), values
        fresh = secrets.token_hex(8).encode()
        backend.write({FORMAT_CELL: FORMAT, EPOCH_CELL: fresh}, expect={EPOCH_CELL: None})
