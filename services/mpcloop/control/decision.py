"""What a control step returns. In a batch, every array has a leading axis over the plants."""

from dataclasses import dataclass, fields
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

    def __getitem__(self, plants: Any) -> "Memory":
        """Pick some plants of a batch."""
        parts = (getattr(self, part.name) for part in fields(self))
        return Memory(*(part if part is None else part[plants] for part in parts))


@dataclass(slots=True)
class Pull:
    """Exploration adds price·Σ((u₀ − toward)/spread)² to the cost, over the actions with spread."""

    toward: Array
    price: Any
    spread: Array

    def cost(self, action: Array) -> float:
        entries = zip(action.tolist(), self.toward.tolist(), self.spread.tolist(), strict=True)
        return self.price * sum(((u - to) / spread) ** 2 for u, to, spread in entries if spread)


@dataclass(slots=True)
class Decision:
    """One step's action, where it came from, and what the next step needs."""

    action: Array  # (nu,) always finite and inside its bounds
    plan: Array  # (N, nu) from `action` on; NaN past the end of a fallback's plan
    source: Any  # a `Source`, or an array of them
    solution: Solution  # the MPC's own solve, without exploration: status, value, gradients
    memory: Memory
    _played: Any  # whatever holds `states`, which most callers never read
    _pull: Pull | None = None

    @property
    def states(self) -> Array:
        """(N + 1, nx), predicted along `plan`; NaN where nothing was solved."""
        return self._played.states

    @property
    def fallback(self) -> Any:
        return self.source >= Source.RECOVERY

    @property
    def exploration_cost(self) -> float:
        """Q(s, action) − V(s) for one plant that explored, and otherwise 0."""
        if self._pull is None:
            return 0.0
        return self._played.value - self._pull.cost(self.action) - self.solution.value
