"""Notices that replace one another and expire: what is going on now, as against what happened."""

import json
from typing import Any

from mpcloop.store import catalog
from mpcloop.store.backend import Backend, Cell


class Board:
    def __init__(self, backend: Backend, table: str) -> None:
        self._backend, self._table = backend, table

    def post(self, notices: dict[str, Any], seconds: float) -> None:
        until = self._backend.now() + seconds
        self._backend.write(
            {(self._table, key): catalog.encode([until, value]) for key, value in notices.items()}
        )

    def get(self, key: str) -> Any:
        (raw,) = self._backend.get([(self._table, key)])
        until, value = json.loads(raw) if raw else (0, None)
        return value if until > self._backend.now() else None

    def all(self) -> dict[str, Any]:
        """Return the current notices, and take down the expired ones."""
        now, current = self._backend.now(), {}
        expired: dict[Cell, bytes | None] = {}
        for key, raw in self._backend.table(self._table).items():
            until, value = json.loads(raw)
            if until > now:
                current[key] = value
            else:
                expired[self._table, key] = raw
        if expired:
            self._backend.write(dict.fromkeys(expired), expect=expired)
        return current
