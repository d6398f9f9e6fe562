"""What an assessment finds. Dicts by θ have the keys below; `CURRENT` only where one is given."""

from dataclasses import dataclass

from mpcloop.dp import Grid, Result
from mpcloop.problem import Array, Schema

NOMINAL, FITTED, CURRENT, TUNED = "nominal", "fitted", "current", "tuned"


@dataclass(frozen=True)
class Estimate:
    """A measured cost or gain, with its error bar."""

    value: float
    error: float  # half of a 95% interval


@dataclass(frozen=True)
class Activity:
    """Shares of the steps."""

    active: float  # the MPC planned to be on the limit, or past it
    broken: float  # the plant was past it


@dataclass(frozen=True, eq=False)
class Remedy:
    """The next states, within the noise's reach, that make the spread a `constant`."""

    constant: float
    shift: Array  # (n, nx) from the plant's mean next state; NaN where there is none
    share: float  # of the pairs for which there is one


@dataclass(frozen=True, eq=False)
class Spread:
    """E[V*(s⁺) | s, a] − V*(f(s, a)), on n pairs of a visited state and any action."""

    following: Array  # (n, nx) the plant's mean next state
    values: Array  # (n,)
    remedy: Remedy | None  # None where there is no noise


@dataclass(frozen=True, eq=False)
class Optimum:
    grid: Grid
    result: Result
    cost: Estimate  # its error is the change from a grid half as fine
    policies: dict[str, Result]  # each θ's, on the same grid
    costs: dict[str, float]
    believed: Array  # the MPC's own V at the nodes, for the θ in force
    visited: Array  # (n, nx)
    spread: Spread


@dataclass(frozen=True, eq=False)
class Assessment:
    """What `assess` finds. A cost is the discounted sum from the starts, or else the mean."""

    schema: Schema
    source: str  # of the noise
    starts: str  # where runs start
    runs: tuple[int, int]  # how many, and how long
    in_force: str  # the θ that gains are measured from
    costs: dict[str, Estimate]
    gains: dict[str, Estimate]  # on the θ in force
    failures: dict[str, float]  # the share of steps on a fallback
    limits: dict[str, dict[str, Activity]]  # by limit, then by θ
    horizons: dict[int, Estimate]
    optimum: Optimum | None
    notes: list[str]
