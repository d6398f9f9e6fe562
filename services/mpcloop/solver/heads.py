"""The θ in force for each group, kept current in the background."""

import logging
import threading
from collections.abc import Sequence
from dataclasses import dataclass

from mpcloop.problem import Schema
from mpcloop.solver import quotas
from mpcloop.store import Group, Head, Store, StoreError
from mpcloop_client.errors import Overloaded, Unavailable

log = logging.getLogger(__name__)

WATCH_SECONDS, RETRY_SECONDS = 0.2, 0.2


@dataclass(eq=False)
class Followed:
    """A head is immutable and a request reads it once, so a swap needs no lock."""

    group: Group
    head: Head


class Heads:
    def __init__(self, store: Store, schemas: Sequence[Schema]) -> None:
        self._store, self._schemas = store, schemas
        self._followed: dict[tuple[str, str], Followed] = {}
        self._failing, self._reading = False, threading.Lock()

    @property
    def ready(self) -> bool:
        return all(self.has(schema.name, "default") for schema in self._schemas)

    def has(self, problem: str, group: str) -> bool:
        return (problem, group) in self._followed

    def get(self, schema: Schema, name: str) -> Followed:
        """Return a group's head. Only the first call for a group waits for the store."""
        if followed := self._followed.get((schema.name, name)):
            return followed
        if len(self._followed) >= quotas.GROUPS:
            raise Overloaded(f"this worker is at its limit of {quotas.GROUPS} groups")
        try:
            if not self._failing:
                return self._load(schema, name)
        except StoreError as error:
            self._fail(error)
        # The initial θ would be a silent step back from whatever has been learned.
        raise Unavailable(f"θ of {schema.name!r}, group {name!r}, is unknown: the store is down")

    def refresh(self) -> None:
        with self._reading:
            for followed in self._followed.values():
                # Unlike a plain read, this puts our head back into a store that has lost it.
                head = followed.group.restore(followed.head)
                if _numbers(head) != _numbers(followed.head):
                    _announce(followed.group, head)
                followed.head = head
        if self._failing:
            log.info("the store is back")
        self._failing = False

    def load_all(self) -> None:
        """Read every known group now, so that all of them can be served through an outage."""
        room = quotas.GROUPS // 2 // len(self._schemas)
        for schema in self._schemas:
            for name in ["default", *self._store.groups(schema)[:room]]:
                self._load(schema, name)

    def follow(self, stop: threading.Event) -> None:
        seen = None
        while not stop.is_set():
            try:
                token = self._store.watch(seen, WATCH_SECONDS)
                if token != seen:
                    self.refresh()
                    self.load_all()
                seen = token
            except Exception as error:  # if this thread ended, θ would silently freeze
                seen = None
                self._fail(error)
                stop.wait(RETRY_SECONDS)

    def _load(self, schema: Schema, name: str) -> Followed:
        group, key = self._store.group(schema, name), (schema.name, name)
        with self._reading:  # or a change during this read could miss its turn in `refresh`
            if key not in self._followed:
                self._followed[key] = Followed(group, group.head())
                _announce(group, self._followed[key].head)
            return self._followed[key]

    def _fail(self, error: Exception) -> None:
        if not self._failing:
            log.warning("cannot read θ, so the last known stays in force: %s", error)
        self._failing = True


def _numbers(head: Head) -> tuple[int, int | None]:
    return head.stable.number, head.candidate.number if head.candidate else None


def _announce(group: Group, head: Head) -> None:
    where = {"problem": group.schema.name, "group": group.name, "version": head.stable.number}
    text = "%(problem)s/%(group)s runs θ version %(version)d"
    if head.candidate:
        where |= {"candidate": head.candidate.number, "percent": round(100 * head.share)}
        text += ", and version %(candidate)d on %(percent)d%% of its plants"
    log.info(text, where, extra=where)
