"""Linear quadratic control of a plant that is known only from data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mpcloop.lqr.certificates import Design
from mpcloop.lqr.identification import Estimate, identify
from mpcloop.lqr.response import Response
from mpcloop.lqr.serving import regulator
from mpcloop.lqr.system import System

if TYPE_CHECKING:
    from mpcloop.lqr.exploration import explore_safely
    from mpcloop.lqr.synthesis import robust_gain, robust_response

__all__ = [
    "Design",
    "Estimate",
    "Response",
    "System",
    "explore_safely",
    "identify",
    "regulator",
    "robust_gain",
    "robust_response",
]

# These load on first use, so that a solver service can load a regulator without cvxpy.
_HOMES = {
    "explore_safely": "exploration",
    "robust_gain": "synthesis",
    "robust_response": "synthesis",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    except ModuleNotFoundError as error:
        error.add_note(f"{name} needs it: pip install '.[lqr]'")
        raise
