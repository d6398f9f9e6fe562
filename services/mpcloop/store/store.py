"""A store, opened by its URL."""

import re
import time
from pathlib import Path
from typing import Self

from platformdirs import user_data_path

from mpcloop.problem import InputError, Schema
from mpcloop.store import catalog
from mpcloop.store.backend import Backend
from mpcloop.store.board import Board
from mpcloop.store.group import Group
from mpcloop.store.sqlite import MEMORY, SQLiteBackend

WATCH_SECONDS = 0.05


def default_url() -> str:
    return f"sqlite:///{user_data_path('mpcloop') / 'store.db'}"


class Store:
    """Steps and versions of θ, at a URL. It connects on first use, and threads may share it.

    `retention` is in bytes for each group. Without it, a group keeps the one it last had.
    """

    def __init__(self, url: str, retention: int | None = None) -> None:
        if retention is not None and retention <= 0:
            raise InputError("retention", f"expected a positive number of bytes, got {retention}")
        self._backend, self._retention = _backend(url), retention
        self.workers = Board(self._backend, "workers")

    def group(self, schema: Schema, name: str = "default") -> Group:
        """Return one group of a problem, whether or not it holds anything yet."""
        catalog.check_name(name, "group")
        return Group(self._backend, schema, name, self._retention)

    def groups(self, schema: Schema) -> list[str]:
        """Return the names of a problem's groups that hold anything."""
        return sorted(self._backend.table(catalog.key("groups", schema.name)))

    def epoch(self) -> str:
        """Return a random name that lasts until the store is emptied."""
        return catalog.read(self._backend)[0]

    def watch(self, seen: str | None, timeout: float) -> str:
        """Return a token once it differs from `seen`, as it does after any head has changed."""
        # Unlike a subscription, a polled value cannot be missed during a reconnect.
        deadline = time.monotonic() + timeout
        while True:
            epoch, (change,) = catalog.read(self._backend, [catalog.CHANGE_CELL])
            token = f"{epoch}/{(change or b'').decode()}"
            if token != seen or time.monotonic() >= deadline:
                return token
            time.sleep(WATCH_SECONDS)

    def close(self) -> None:
        self._backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _backend(url: str) -> Backend:
    if url == "memory:":
        return SQLiteBackend(MEMORY)
    scheme, separator, _ = url.partition("://")
    if separator and scheme in ("redis", "rediss", "unix"):
        from mpcloop.store.redis import RedisBackend  # its client takes 0.1 s to import

        try:
            return RedisBackend(url)
        except (ValueError, TypeError):  # their messages could quote a password
            form = "redis://[USER:PASSWORD@]HOST[:PORT][/DB][?OPTION=VALUE], percent-encoded"
            raise InputError("store", f"expected {form}") from None
    path = url.removeprefix("sqlite:///")
    if not path or "://" in path or re.fullmatch(r"[^/\\]+:\d+", url):  # HOST:PORT is no file
        raise InputError("store", "expected redis://..., rediss://..., sqlite:///PATH or a path")
    return SQLiteBackend(str(Path(path).expanduser().absolute()))
