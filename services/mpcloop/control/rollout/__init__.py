"""Discrete actions, decided by rollout: in a `Solver`, or on any simulator."""

from mpcloop.control.rollout.simulator import Rollout
from mpcloop.control.rollout.solver import SEARCH_SHARE, Solver

__all__ = ["SEARCH_SHARE", "Rollout", "Solver"]
