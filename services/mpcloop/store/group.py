"""All that is stored for the plants that share one problem and one θ."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from mpcloop.problem import Schema
from mpcloop.store import catalog
from mpcloop.store.backend import Backend, Cell, Entry
from mpcloop.store.board import Board
from mpcloop.store.journal import Journal
from mpcloop.store.ledger import Ledger
from mpcloop.store.records import Steps, forecast_dtype, plan_dtype, step_dtype

DEFAULT_RETENTION = 2**30  # bytes
FORECAST_SHARE = 0.25  # of the retention, where the problem has forecasts
HEADER_SHARE = 0.05  # of the blocks of a large append, at most
PLAN_BYTES = 4 * 2**20
REPORT_SECONDS = 24 * 3600


class Group(Ledger):
    """The steps, whole forecasts, plans and versions of θ of the plants that share one θ."""

    def __init__(self, backend: Backend, schema: Schema, name: str, retention: int | None) -> None:
        super().__init__(backend, schema, name)
        self.steps = Journal(backend, f"{self._key}:steps", schema, step_dtype)
        self.forecasts = Journal(backend, f"{self._key}:forecasts", schema, forecast_dtype)
        self.plans = Journal(backend, f"{self._key}:plans", schema, plan_dtype)
        self._retention = retention
        self._learner = Board(backend, f"{self._key}:learner")
        self._settings = f"{self._key}:settings"
        self._lease: Cell = (f"{self._key}:lease", "holder")

    def append(self, steps: Steps, forecasts: Steps | None = None) -> None:
        """Store steps, and the whole forecasts of any of them: all or none, if one write does."""
        budget, spare = self._budgets()
        whole = () if forecasts is None else self.forecasts.entries(forecasts, spare)
        entries = chain(self.steps.entries(steps, budget), whole)
        for portion in _portions(entries, self._backend.write_bytes):
            self._write(portion)

    def room(self) -> int:
        """Return how many more bytes of steps fit before the oldest are dropped."""
        return int(self._budgets()[0] * (1 - HEADER_SHARE)) - self.steps.usage().bytes

    def append_plans(self, plans: Steps) -> None:
        self._write([*self.plans.entries(plans, PLAN_BYTES)])

    def lease(self, holder: str, seconds: float) -> bool:
        """Take or renew the right to learn for this group, unless another learner has it."""
        raw, current = self._holder()
        if current not in (None, holder):
            return False
        lease = catalog.encode([holder, self._backend.now() + seconds])
        return self._backend.write({self._lease: lease}, expect={self._lease: raw})

    def release(self, holder: str) -> None:
        raw, current = self._holder()
        if current == holder:
            self._backend.write({self._lease: None}, expect={self._lease: raw})

    def learner(self) -> str | None:
        """Return who holds the lease."""
        return self._holder()[1]

    def report(self, status: dict[str, Any]) -> None:
        """Say what the learner is doing, for the monitor to show."""
        self._learner.post({"status": status}, REPORT_SECONDS)

    def last_report(self) -> dict[str, Any]:
        return self._learner.get("status") or {}

    def _budgets(self) -> tuple[int, int]:
        """Return the bytes for steps, and for whole forecasts."""
        # A writer with no retention of its own must not trim what a service was told to keep.
        retention = self._retention or int(
            self._backend.get([(self._settings, "retention")])[0] or DEFAULT_RETENTION
        )
        spare = int(retention * FORECAST_SHARE) if self.schema.forecasts.size else 0
        return retention - spare, spare

    def _holder(self) -> tuple[bytes | None, str | None]:
        (raw,) = self._backend.get([self._lease])
        holder, until = json.loads(raw) if raw else (None, 0)
        return raw, holder if until > self._backend.now() else None

    def _write(self, entries: list[Entry]) -> None:
        """Append blocks, first storing their layout and our retention if the store lacks them."""
        known: dict[Cell, bytes | None] = {(self._settings, f"schema {self.schema.hash}"): b"1"}
        if self._retention:
            known[self._settings, "retention"] = b"%d" % self._retention
        while not self._backend.write({}, entries, {**known, catalog.FORMAT_CELL: catalog.FORMAT}):
            catalog.read(self._backend)
            layout = {(catalog.LAYOUTS, self.schema.hash): catalog.encode(self.schema.layout)}
            self._backend.write({**known, **layout, self._listing: b"1"})


def _portions(entries: Iterable[Entry], most: float) -> Iterator[list[Entry]]:
    portion: list[Entry] = []
    size = 0
    for entry in entries:
        if size >= most:
            yield portion
            portion, size = [], 0
        portion.append(entry)
        size += len(entry.payload)
    yield portion
