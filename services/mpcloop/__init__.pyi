from .control import Estimator, Rollout, Solver
from .engine import Solution, Status
from .loop import Loop
from .problem import InputError, Problem, ProblemError, table

__all__ = [
    "Estimator",
    "InputError",
    "Loop",
    "Problem",
    "ProblemError",
    "Rollout",
    "Solution",
    "Solver",
    "Status",
    "table",
]
