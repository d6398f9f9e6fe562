"""Model predictive control that learns from the plant it controls."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mpcloop.control import Estimator, Rollout, Solver
    from mpcloop.engine import Solution, Status
    from mpcloop.loop import Loop
    from mpcloop.problem import InputError, Problem, ProblemError, table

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

# Names load on first use, so that the command line starts without CasADi and numba.
_HOMES = {
    "InputError": "problem",
    "Problem": "problem",
    "ProblemError": "problem",
    "table": "problem",
    "Solution": "engine",
    "Solver": "control",
    "Rollout": "control",
    "Status": "engine",
    "Estimator": "control",
    "Loop": "loop",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mpcloop' has no attribute {name!r}")
    return getattr(import_module(f"mpcloop.{_HOMES[name]}"), name)
