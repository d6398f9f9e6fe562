"""Requests and replies, free of any transport. proto/mpcloop.proto explains each field."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mpcloop_client.errors import InvalidInput

Array = NDArray[np.float64]
Values = Any  # numbers in declaration order, a dict of them by name, or None

TRUNCATED, TERMINAL = 1, 2
EPISODES = 2**53  # ids stay below this, so that JSON and JavaScript keep them exact
NOTHING: Array = np.zeros(0)


@dataclass(slots=True)
class Step:
    state: Values
    forecast: Values = None
    cost: float | None = None
    applied: Values = None
    end: int = 0
    episode: int = 0
    number: int = 0
    time: float | None = None
    action: Values = None
    source: str = ""
    theta_version: int = 0
    measurement: Values = None


@dataclass(slots=True)
class ControlRequest:
    problem: str
    group: str
    plant: str
    constants: Values = None
    step: Step | None = None
    memory: bytes = b""
    deadline: float | None = None
    explore: bool = True
    gradients: bool = False
    trajectories: bool = False
    resent: Sequence[Step] = ()
    dropped: int = 0
    flush: bool = False
    interface: str = ""


@dataclass(slots=True)
class SolveRequest:
    problem: str
    group: str
    state: Values
    forecast: Values = None
    theta: Values = None
    action: Values = None
    previous_action: Values = None
    constants: Values = None
    gradients: bool = False
    trajectories: bool = False
    deadline: float | None = None


class Details:
    """Trajectories and gradients. Each is None unless it was asked for."""

    states: Array | None = None
    actions: Array | None = None
    daction_dtheta: Array | None = None
    daction_dstate: Array | None = None
    daction_dprevious: Array | None = None
    daction_dforecast: Array | None = None
    dvalue_dtheta: Array | None = None
    dvalue_dstate: Array | None = None
    dvalue_dprevious: Array | None = None
    dvalue_dforecast: Array | None = None
    dvalue_daction: Array | None = None
    degenerate: Any = None

    @property
    def asked(self) -> bool:
        return self.states is not None or self.dvalue_dstate is not None

    def having(self, details: Mapping[str, Any]) -> Self:
        vars(self).update(details)
        return self

    def __repr__(self) -> str:
        shown = ("action", "status", "fallback", "theta_version")
        parts = ", ".join(f"{name}={getattr(self, name)!r}" for name in shown)
        return f"{type(self).__name__}({parts})"


DETAILS = tuple(Details.__annotations__)


@dataclass(repr=False)
class Reply(Details):
    """The answer to one step of a plant."""

    action: Array = field(default_factory=lambda: NOTHING)
    status: str = ""  # the solver's, or "late" or "unreachable" if the plant played its own plan
    fallback: bool = False
    source: str = ""
    violated: Sequence[str] = ()
    theta_version: int = 0
    value: float = math.nan
    plan: Array = field(default_factory=lambda: NOTHING)
    memory: bytes = b""
    episode: int = 0
    number: int = 0
    stored: int = 0
    flushed: bool = False
    interface: str = ""
    estimate: Array = field(default_factory=lambda: NOTHING)
    estimated: bool = False


@dataclass(repr=False)
class Solution(Details):
    """The answer to a solve. For a batch, all but `theta_version` have a leading axis."""

    action: Array
    status: Any
    fallback: Any
    theta_version: int
    value: Any
    iterations: Any

    @property
    def ok(self) -> Any:
        return self.status == "solved"


@dataclass(frozen=True)
class Description:
    """A served problem. The dicts give each name's shape, in declaration order."""

    name: str
    horizon: int
    dt: float | None
    discount: float
    states: dict[str, tuple[int, ...]]
    actions: dict[str, tuple[int, ...]]
    forecasts: dict[str, tuple[int, ...]]
    constants: dict[str, tuple[int, ...]]
    measurements: dict[str, tuple[int, ...]]
    learnables: dict[str, tuple[int, ...]]
    action_lower: Array
    action_upper: Array
    theta: Array
    theta_version: int
    interface: str


def snapshot(values: Values, name: str) -> Values:
    """Copy a caller's numbers, since a plant may well change its arrays in place."""
    if values is None:
        return None
    if not isinstance(values, np.ndarray) and isinstance(values, Mapping):
        return {str(key): _floats(part, f"{name}.{key}") for key, part in values.items()}
    return _floats(values, name)


def readings(values: Values) -> Values:
    """Copy measurements. One that is None is missing."""
    if isinstance(values, Mapping):
        values = {name: _none_as_nan(part) for name, part in values.items() if part is not None}
    return snapshot(_none_as_nan(values), "measurement")


def _none_as_nan(values: Values) -> Values:
    if isinstance(values, list | tuple):
        return [math.nan if value is None else value for value in values]
    return values


def number(value: Any, name: str) -> float | None:
    if value is None or isinstance(value, float):
        return value
    array = _floats(value, name)
    if array.size != 1:
        raise InvalidInput(f"{name}: expected one number, got shape {array.shape}")
    return array.item()


def _floats(values: Any, name: str) -> Array:
    if type(values) is np.ndarray and values.dtype is NOTHING.dtype:
        return values.copy()
    try:
        return np.asarray(values).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        expected = "expected numbers, in rows of one length"
        raise InvalidInput(f"{name}: {expected}, got {values!r:.60}") from None
