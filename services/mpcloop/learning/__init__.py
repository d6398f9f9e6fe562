"""Learning algorithms: arrays in, θ out, and no I/O."""

from mpcloop.learning.equations import Equations
from mpcloop.learning.fitting import Fit, fit_model, prediction_errors
from mpcloop.learning.gate import Gate, Verdict
from mpcloop.learning.methods import METHODS, Lesson, Method, Proposal
from mpcloop.learning.scenarios import Scenarios, draw
from mpcloop.learning.simulation import Outcome, Simulator
from mpcloop.learning.transitions import Transitions
from mpcloop.learning.twin import Twin

__all__ = [
    "METHODS",
    "Equations",
    "Fit",
    "Gate",
    "Lesson",
    "Method",
    "Outcome",
    "Proposal",
    "Scenarios",
    "Simulator",
    "Transitions",
    "Twin",
    "Verdict",
    "draw",
    "fit_model",
    "prediction_errors",
]
