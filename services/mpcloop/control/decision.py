"""What a control step returns. In a batch, every array has a leading axis over the plants."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from mpcloop.control.estimation import Estimate
from mpcloop.engine import Solution
from mpcloop.problem import Array


class Source(IntEnum):
    """Where an action came from, best first. From `RECOVERY` on, the solve has failed."""

    MPC = 0
    EXPLORATION = 1
    RECOVERY = 2  # the plan that breaks the hard limits least
    PLAN = 3  # the next move of the last good plan
    SAFE = 4


@dataclass(slots=True)
class Memory:
    """All that one step hands to the next. `Memory()` starts an episode."""

    previous: Array | None = None  # (nu,) the last action; all NaN where there is none
    plan: Array | None = None  # (moves, nu) from the last action on; NaN past its end
    warm: Solution | None = None  # only a cache: it never leaves the process
    estimate: Estimate | None = None  # for a problem with measurements
    state: Array | None = None  # the last one, whole, for a problem with a history
    unobserved: Array | None = None  # (steps, nu) the actions between either and `previous`


@dataclass(slots=True)
class Decision:
    action: Array  # (nu,) always finite and inside its bounds
    plan: Array  # (N, nu) from `action` on; NaN past the end of a fallback's plan
    source: Any  # a `Source`, or an array of them
    solution: Solution  # the MPC's own solve, without exploration: status, value, gradients
    memory: Memory
    _played: Any  # whatever holds `states`, which most callers never read

    @property
    def states(self) -> Array:
        """(N + 1, nx), predicted along `plan`; NaN where nothing was solved."""
        return self._played.states

    @property
    def fallback(self) -> Any:
        return self.source >= Source.RECOVERY
