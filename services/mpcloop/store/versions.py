"""Versions of θ, the head that says which are in force, and decisions about them."""

import hashlib
import time
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from mpcloop.problem import Array, Schema
from mpcloop.store.carry import basis, carry_theta
from mpcloop.store.records import plant_key

ROLES = ("stable", "candidate", "pending")


@dataclass(frozen=True, eq=False)
class Version:
    """An immutable θ, laid out for the reader's schema. Version 0 is the problem file's own."""

    number: int
    parent: int | None
    schema_hash: str  # of the schema that it was made for
    theta: Array
    fitted: Array  # θ with the model's learnables as fitted, and nothing tuned
    reason: str
    time: float | None
    set_aside: tuple[str, ...] = ()  # stored names that no longer apply to the reader's schema
    stored: dict[str, Any] | None = field(default=None, repr=False)

    @classmethod
    def initial(cls, schema: Schema) -> "Version":
        theta = schema.theta_initial
        return cls(0, None, schema.hash, theta, theta, "the problem's initial values", None)

    @classmethod
    def make(
        cls, schema: Schema, number: int, parent: int | None, theta: Any, fitted: Any, reason: str
    ) -> "Version":
        theta = schema.theta.vector(theta)
        schema.check_theta(theta)
        stored = {
            "number": number,
            "parent": parent,
            "schema": schema.hash,
            "basis": basis(schema),
            "theta": schema.theta.named(theta),
            "fitted": schema.theta.named(schema.theta.vector(fitted, field="fitted")),
            "reason": reason,
            "time": time.time(),
        }
        return cls.load(schema, stored)

    @classmethod
    def load(cls, schema: Schema, stored: dict[str, Any]) -> "Version":
        theta, set_aside = carry_theta(stored["theta"], stored["basis"], schema)
        fitted, _ = carry_theta(stored["fitted"], stored["basis"], schema)
        number, parent, reason = stored["number"], stored["parent"], stored["reason"]
        made_for, when = stored["schema"], stored["time"]
        return cls(number, parent, made_for, theta, fitted, reason, when, tuple(set_aside), stored)


@dataclass(frozen=True, eq=False)
class Head:
    """What a group's plants run. Every change raises `revision`."""

    epoch: str
    stable: Version
    revision: int = 0
    latest: int = 0  # the highest version number so far
    candidate: Version | None = None  # on probation, on `share` of the plants
    pending: Version | None = None  # waits for an operator, and then gets `share`
    share: float = 0.0
    paused: bool = False

    def version_for(self, plant: str) -> Version:
        if self.candidate and trial_rank(plant_key(plant), self.candidate.number) < self.share:
            return self.candidate
        return self.stable

    def stored(self) -> dict[str, Any]:
        """The head as plain data, with its versions in it so that one read gets them all."""
        return {k: v.stored if isinstance(v, Version) else v for k, v in vars(self).items()}

    @classmethod
    def load(cls, schema: Schema, stored: dict[str, Any]) -> "Head":
        versions: dict[str, Any] = {"stable": Version.initial(schema)}
        versions |= {role: Version.load(schema, stored[role]) for role in ROLES if stored[role]}
        return cls(**stored | versions)


def trial_rank(plant: int, candidate: int) -> float:
    """Return a plant key's place in [0, 1). Plants placed below the share run the candidate."""
    digest = hashlib.blake2b(f"{plant}/{candidate}".encode(), digest_size=6).digest()
    return int.from_bytes(digest) / 2**48


class Outcome(StrEnum):
    REJECTED = "rejected"
    PENDING = "pending"
    PROBATION = "probation"
    PROMOTED = "promoted"
    ROLLED_BACK = "rolled_back"
    SET = "set"
    PAUSED = "paused"
    RESUMED = "resumed"
    RESTORED = "restored"


@dataclass(frozen=True)
class Decision:
    """What the gate or an operator did, and why."""

    outcome: Outcome
    reason: str
    version: int | None = None
    evidence: dict[str, Any] = field(default_factory=dict)
    time: float = field(default_factory=time.time)
