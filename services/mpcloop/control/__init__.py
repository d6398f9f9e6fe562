"""One pure step: (observation, forecast, memory, θ, seed) → (action, plan, memory)."""

from mpcloop.control.controller import Controller
from mpcloop.control.decision import Decision, Memory, Source
from mpcloop.control.estimation import Estimate, Estimator
from mpcloop.control.rollout import Rollout, Solver

__all__ = [
    "Controller",
    "Decision",
    "Estimate",
    "Estimator",
    "Memory",
    "Rollout",
    "Solver",
    "Source",
]
