"""One pure step: (observation, forecast, memory, θ, seed) → (action, plan, memory)."""

from mpcloop.control.controller import Controller
from mpcloop.control.decision import Decision, Memory, Source

__all__ = ["Controller", "Decision", "Memory", "Source"]
