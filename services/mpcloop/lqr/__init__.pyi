from .certificates import Design
from .exploration import explore_safely
from .identification import Estimate, identify
from .response import Response
from .serving import regulator
from .synthesis import robust_gain, robust_response
from .system import System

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
