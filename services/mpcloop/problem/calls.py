"""The two calls that the engine compiles besides plain arithmetic: a look-up, and a loop.

CasADi can evaluate both, and takes their results for constants when it differentiates.
"""

import hashlib
from collections.abc import Callable

import casadi as ca
import numpy as np

from mpcloop.problem.fields import Array

LOOKUP, SETTLE = "lookup_", "settle_"  # how the callees' names start
MOST_REPEATS = 40


def lookup(data: Array) -> Callable[[ca.SX], ca.SX]:
    """Return the function from a whole number i to data[i]."""
    index, grid = ca.SX.sym("index"), np.arange(len(data), dtype=float)
    values = ca.interpolant("values", "linear", [grid], data, {"lookup_mode": ["exact"]})
    name = f"{LOOKUP}{len(data)}_{_digest(data.tobytes())}"
    callee = _constant_function(name, [index], [values(index)])
    return lambda at: _frozen(callee(at))


def lookup_data(callee: ca.Function) -> Array:
    size = int(callee.name().split("_")[1])
    return callee(ca.DM(np.arange(size)).T).full().ravel()


def settle(inputs: list[ca.SX], outputs: list[ca.SX]) -> Callable[[ca.SX, ca.SX], list[ca.SX]]:
    """Return a function that repeats a step until it has settled, or `MOST_REPEATS` times.

    The step takes (z, parameters) to (the next z, anything else, 1 if it has not settled).
    """
    step = ca.Function("step", inputs, outputs, {"never_inline": True, "cse": True})
    results = inputs
    for _ in range(MOST_REPEATS):
        results = step(results[0], inputs[1])
    callee = _constant_function(SETTLE + _digest(step.serialize().encode()), inputs, list(results))
    return lambda start, parameters: [_frozen(result) for result in callee(start, parameters)]


def _constant_function(name: str, inputs: list[ca.SX], outputs: list[ca.SX]) -> ca.Function:
    constant = {"is_diff_in": [False] * len(inputs), "is_diff_out": [False] * len(outputs)}
    return ca.Function(name, inputs, outputs, {"never_inline": True, **constant})


def _frozen(value: ca.SX) -> ca.SX:
    """The same number, with a slope of zero. That of a bare constant call is NaN in CasADi."""
    return ca.floor(value * 2.0**400) * 2.0**-400


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
