"""Model predictive control that learns from the plant it controls."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mpcloop.control import Estimator
    from mpcloop.engine import Solution, Solver, Status
    from mpcloop.loop import Loop
    from mpcloop.problem import InputError, Problem, ProblemError

__all__ = [
    "Estimator",
    "InputError",
    "Loop",
    "Problem",
    "ProblemError",
    "Solution",
    "Solver",
    "Status",
]

# Names load on first use, so that the command line starts without CasADi and numba.
_HOMES = {
    "InputError": "problem",
    "Problem": "problem",
    "ProblemError": "problem",
    "Solution": "engine",
    "Solver": "engine",
    "Status": "engine",
    "Estimator": "control",
    "Loop": "loop",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mpcloop' has no attribute {name!r}")
    return getattr(import_module(f"mpcloop.{_HOMES[name]}"), name)
