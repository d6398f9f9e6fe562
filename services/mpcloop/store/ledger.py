"""A group's versions of θ, and every operation on them.

Each operation writes the head, any new version and its decision in one compare-and-set.
"""

import json
import logging
import secrets
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

from mpcloop.problem import Array, InputError, Schema
from mpcloop.store import catalog
from mpcloop.store.backend import Backend, Cell, Entry
from mpcloop.store.errors import Conflict
from mpcloop.store.versions import ROLES, Decision, Head, Outcome, Version

DECISION_BYTES = 8 * 2**20
Evidence = dict[str, Any] | None
Change = Callable[[Head], tuple[Head, Decision]]
logger = logging.getLogger(__name__)


class Ledger:
    """Operations that take a `head` raise `Conflict` if the stored one has moved on from it."""

    def __init__(self, backend: Backend, schema: Schema, name: str) -> None:
        self.schema, self.name = schema, name
        self._backend = backend
        self._key = catalog.key("group", schema.name, name)
        self._versions, self._decisions = f"{self._key}:versions", f"{self._key}:decisions"
        self._head: Cell = (self._versions, "head")
        self._listing: Cell = (catalog.key("groups", schema.name), name)
        self._announced: tuple[str, ...] = ()

    def head(self) -> Head:
        """Return the versions that are in force now."""
        return self._read()[0]

    def version(self, number: int) -> Version:
        """Return one version by its number."""
        found = self._load([number])
        if not found:
            raise InputError("version", f"there is no version {number}")
        return found[0]

    def history(self, limit: int = 100) -> list[Version]:
        """Return the latest versions, newest first."""
        latest = self.head().latest
        return self._load(list(range(latest, max(-1, latest - limit), -1)))

    def decisions(self, limit: int = 100) -> list[Decision]:
        """Return what the gate and operators last decided, newest first."""
        usage = self._backend.usage(self._decisions)
        numbers = range(usage.first, usage.last + 1)[::-1][:limit][::-1]
        stored = map(json.loads, self._backend.blocks(self._decisions, numbers)[::-1])
        return [Decision(**item | {"outcome": Outcome(item["outcome"])}) for item in stored]

    def publish(
        self,
        head: Head,
        theta: Array,
        fitted: Array,
        reason: str,
        evidence: Evidence = None,
        share: float | None = None,
        pending: bool = False,
    ) -> Head:
        """Add a version: stable at once, on probation on a `share` of plants, or `pending`."""
        if share is not None and not 0 < share <= 1:
            raise InputError("share", f"expected a number in (0, 1], got {share}")
        if head.candidate and (pending or share):  # its plants would go back to an older number
            raise Conflict(f"version {head.candidate.number} is still on probation")
        new = Version.make(self.schema, head.latest + 1, head.stable.number, theta, fitted, reason)
        if pending:
            after = replace(head, latest=new.number, pending=new, share=share or 0.0)
            outcome = Outcome.PENDING
        else:
            after, outcome = _in_force(head, new, share)
        decision = Decision(outcome, reason, new.number, evidence or {})
        return self._change(lambda _: (after, decision), head)

    def promote(self, head: Head, reason: str, evidence: Evidence = None) -> Head:
        """End a probation well: the candidate becomes stable."""
        if head.candidate is None:
            raise Conflict("no version is on probation")
        after, outcome = _in_force(head, head.candidate)
        decision = Decision(outcome, reason, head.candidate.number, evidence or {})
        return self._change(lambda _: (after, decision), head)

    def reject(self, reason: str, evidence: Evidence = None) -> None:
        """Record that the gate turned a proposal down."""
        entry = self._entry(Decision(Outcome.REJECTED, reason, None, evidence or {}))
        self._backend.write({self._listing: b"1"}, [entry])

    def rollback(
        self,
        to: int | None = None,
        reason: str | None = None,
        evidence: Evidence = None,
        head: Head | None = None,
    ) -> Head:
        """Publish a copy of version `to`; by default, of the one that was in force before."""

        def change(head: Head) -> tuple[Head, Decision]:
            before = head.stable.number if head.candidate else head.stable.parent
            number = before if to is None else to
            if number is None:
                raise Conflict("there is no earlier version to roll back to")
            old, why = self.version(number), reason or f"rolled back to version {number}"
            # The copy takes the original's parent, so that a second rollback goes further back.
            new = Version.make(self.schema, head.latest + 1, old.parent, old.theta, old.fitted, why)
            facts = {"copy_of": number, **(evidence or {})}
            return _in_force(head, new)[0], Decision(Outcome.ROLLED_BACK, why, new.number, facts)

        return self._change(change, head)

    def put(
        self,
        theta: Any,
        reason: str = "set by an operator",
        check: Callable[[Array], None] | None = None,
    ) -> Head:
        """Make θ stable at once. Names left out keep their values; `check` may refuse it."""

        def change(head: Head) -> tuple[Head, Decision]:
            old = head.stable
            flat = self.schema.theta.vector(theta, old.theta)
            new = Version.make(self.schema, head.latest + 1, old.number, flat, old.fitted, reason)
            if check:
                check(new.theta)
            return _in_force(head, new)[0], Decision(Outcome.SET, reason, new.number)

        return self._change(change)

    def approve(self, version: int | None = None) -> Head:
        """Let the pending version through. Give its number to be sure of which one that is."""

        def change(head: Head) -> tuple[Head, Decision]:
            if head.pending is None or version not in (None, head.pending.number):
                which = "no version is" if version is None else f"version {version} is not"
                raise Conflict(f"{which} waiting for approval")
            after, outcome = _in_force(head, head.pending, head.share or None)
            return after, Decision(outcome, "approved by an operator", head.pending.number)

        return self._change(change)

    def pause(self) -> Head:
        """Stop learning and exploration. Control and logging go on."""
        decision = Decision(Outcome.PAUSED, "learning paused by an operator")
        return self._change(lambda head: (replace(head, paused=True), decision))

    def resume(self) -> Head:
        """Let learning and exploration go on."""
        decision = Decision(Outcome.RESUMED, "learning resumed by an operator")
        return self._change(lambda head: (replace(head, paused=False), decision))

    def restore(self, known: Head) -> Head:
        """Return the head, first putting `known` back if the store has lost it."""
        while True:
            head, raw = self._read()
            if (head.latest, head.revision) >= (known.latest, known.revision):
                return head
            after = replace(
                known, epoch=head.epoch, revision=max(known.revision, head.revision + 1)
            )
            reason = "the store had lost its versions; a running service put the last ones back"
            if self._commit(raw, after, Decision(Outcome.RESTORED, reason, known.stable.number)):
                return after

    def _read(self) -> tuple[Head, bytes | None]:
        epoch, (raw,) = catalog.read(self._backend, [self._head])
        if raw is None:
            return Head(epoch, Version.initial(self.schema)), None
        head = Head.load(self.schema, json.loads(raw))
        if head.stable.set_aside not in ((), self._announced):
            self._announced = head.stable.set_aside
            message = "%s: since the problem was edited, these stored parts of θ do not apply: %s"
            logger.warning(message, self.schema.name, ", ".join(self._announced))
        return head, raw

    def _load(self, numbers: list[int]) -> list[Version]:
        found = self._backend.get([(self._versions, str(number)) for number in numbers])
        return [
            Version.load(self.schema, json.loads(raw)) if raw else Version.initial(self.schema)
            for number, raw in zip(numbers, found, strict=True)
            if raw or number == 0
        ]

    def _change(self, change: Change, expected: Head | None = None) -> Head:
        while True:
            head, raw = self._read()
            if expected and (expected.epoch, expected.revision) != (head.epoch, head.revision):
                raise Conflict("the versions of θ changed meanwhile")
            after, decision = change(head)
            if after.stored() == head.stored():
                return head
            after = replace(after, revision=head.revision + 1)
            if self._commit(raw, after, decision):
                return after

    def _commit(self, before: bytes | None, head: Head, decision: Decision) -> bool:
        cells: dict[Cell, bytes | None] = {
            self._head: catalog.encode(head.stored()),
            self._listing: b"1",
            catalog.CHANGE_CELL: secrets.token_hex(8).encode(),
        }
        for version in (getattr(head, role) for role in ROLES):
            if version and version.stored:
                cells[self._versions, str(version.number)] = catalog.encode(version.stored)
        expect = {self._head: before, catalog.EPOCH_CELL: head.epoch.encode()}
        return self._backend.write(cells, [self._entry(decision)], expect)

    def _entry(self, decision: Decision) -> Entry:
        return Entry(self._decisions, catalog.encode(asdict(decision)), 1, DECISION_BYTES)


def _in_force(head: Head, version: Version, share: float | None = None) -> tuple[Head, Outcome]:
    """Put a version on all plants, or on a share of them, in place of any that was waiting."""
    head = replace(head, latest=max(head.latest, version.number), pending=None)
    if share is None:
        return replace(head, stable=version, candidate=None, share=0.0), Outcome.PROMOTED
    return replace(head, candidate=version, share=share), Outcome.PROBATION
