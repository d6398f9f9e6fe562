"""Steps, whole forecasts and plans, as packed numpy records.

A step's record is written when the step is solved, before its outcome is known. So what the
actuator did and what it cost are in the record of the step after it.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from mpcloop.problem import Array, Fields, Mask, Schema

NO_VERSION = -1  # for steps that mpcloop did not choose, such as imported ones
KEY = [("plant", "<u8"), ("episode", "<u8"), ("step", "<i8"), ("time", "<f8")]


class Source(IntEnum):
    """Where a step's action came from. The numbers are stored."""

    MPC = 0
    EXPLORATION = 1
    FALLBACK = 2
    MANUAL = 3


class End(IntEnum):
    """Whether a record is an episode's last, which has a state but no action."""

    NO = 0
    TRUNCATED = 1
    TERMINAL = 2


class Layout:
    """A stored `Schema.layout`: enough of a past schema to read its records."""

    def __init__(self, stored: dict[str, Any]) -> None:
        self.horizon: int = stored["horizon"]
        self.dt: float | None = stored["dt"]
        self.states, self.actions, self.forecasts, self.constants, self.measurements = (
            Fields(kind, {name: tuple(shape) for name, shape in stored.get(kind, ())})
            for kind in ("state", "action", "forecast", "constants", "measurement")
        )


def step_dtype(schema: Schema | Layout) -> np.dtype:
    actions, sensors = schema.actions.size, schema.measurements.size
    return np.dtype(
        [
            *KEY,
            ("version", "<i4"),
            ("source", "u1"),
            ("end", "<u2"),
            ("state", "<f8", (schema.states.size,)),
            ("action", "<f8", (actions,)),  # as commanded
            ("previous_action", "<f8", (actions,)),  # as applied; NaN if unknown
            ("previous_cost", "<f8"),  # as the plant reported it; NaN if it did not
            ("forecast", "<f8", (schema.forecasts.size,)),  # the first row
            ("constants", "<f8", (schema.constants.size,)),
            # NaN where missing. `state` is then the estimate, or NaN if none was made.
            *[("measurement", "<f8", (sensors,))] * bool(sensors),
        ],
        align=True,
    )


def forecast_dtype(schema: Schema | Layout) -> np.dtype:
    return np.dtype([*KEY, ("rows", "<f8", (schema.horizon + 1, schema.forecasts.size))])


def plan_dtype(schema: Schema | Layout) -> np.dtype:
    states = ("states", "<f8", (schema.horizon + 1, schema.states.size))
    return np.dtype([*KEY, states, ("actions", "<f8", (schema.horizon, schema.actions.size))])


def plant_key(plant: str) -> int:
    """Return the number that stands for a plant's id in records."""
    return int.from_bytes(hashlib.blake2b(plant.encode(), digest_size=8).digest())


class Sequels(NamedTuple):
    """What came of each step, as the record after it tells."""

    followed: Mask  # by the next step of its episode
    action: Array  # as applied, or else as commanded
    cost: Array  # as reported, or NaN


def sequels(records: np.ndarray) -> Sequels:
    """`records` are steps in the order of `Steps.unique`."""
    followed = np.roll(records["step"], -1) == records["step"] + 1
    for key in ("plant", "episode"):
        followed &= np.roll(records[key], -1) == records[key]
    applied = np.roll(records["previous_action"], -1, axis=0)
    action = np.where(followed[:, None] & np.isfinite(applied), applied, records["action"])
    cost = np.where(followed, np.roll(records["previous_cost"], -1), np.nan)
    return Sequels(followed, action, cost)


@dataclass(frozen=True, eq=False)
class Steps:
    """Steps, whole forecasts or plans as a record array, and the id behind each `plant` key."""

    records: np.ndarray
    plants: dict[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.records)

    @classmethod
    def concatenate(cls, parts: Sequence["Steps"], dtype: np.dtype) -> "Steps":
        # Joining bytes is many times faster than numpy's copy of structured arrays.
        packed = bytearray().join(part.records.tobytes() for part in parts)
        plants = {key: plant for part in parts for key, plant in part.plants.items()}
        return cls(np.frombuffer(packed, dtype), plants)

    def unique(self) -> "Steps":
        """Sort by (plant, episode, step), and keep the first copy of a repeated step."""
        keys = [self.records[name] for name in ("step", "episode", "plant")]
        order = np.lexsort(keys)
        first = np.ones(len(order), bool)
        first[1:] = np.any([np.diff(key[order]) != 0 for key in keys], axis=0)
        return Steps(self.records.take(order[first]), self.plants)
