"""What the algorithms need of a decision process with n states, and what they return."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mpcloop.problem import Array

Policy = np.ndarray  # one entry or row for each state, in the process's own terms


@dataclass(frozen=True, eq=False)
class Chain:
    """A process under one policy."""

    sweep: Callable[[Array], Array]  # values → cost + γ·E[values]
    solve: Callable[[], Array | None] = lambda: (
        None
    )  # its fixed point, where it can be had directly


class Process(ABC):
    discount: float
    shape: tuple[int, ...]  # of the states
    ends = False  # it has terminal states

    @property
    def averaged(self) -> bool:
        """Whether costs add up without end, so that their mean is what counts."""
        return self.discount == 1 and not self.ends

    def start(self) -> tuple[Array, Policy | None]:
        """Return values from which iterating finds the optimum, and any policy behind them."""
        return np.zeros(self.shape).ravel(), None

    @abstractmethod
    def improve(self, values: Array, policy: Policy | None) -> tuple[Array, Policy]:
        """Return min cost + γ·E[values] and its minimiser. In a tie, `policy` stays."""

    @abstractmethod
    def chain(self, policy: Policy) -> Chain: ...

    @abstractmethod
    def read_policy(self, given: Any) -> Policy:
        """Check a user's policy."""

    @abstractmethod
    def report(self, values: Array, policy: Policy) -> tuple[Array, np.ndarray]:
        """Return the values and the policy as users see them."""


@dataclass(frozen=True, eq=False)
class Result:
    """From `finite_horizon`, `values` and `policy` have a leading axis over the stages."""

    values: Array  # where the mean cost is minimised, they are relative: the least is 0
    policy: np.ndarray
    mean_cost: float | None  # for each step, where there is no discount and no end
    iterations: int
