"""A checked and frozen problem.

Every function takes flat vectors, from this list and in this order:

    state, action, previous_action, forecast (one row), theta, constants

Where there is no previous action, pass the action itself.
"""

from dataclasses import dataclass

import casadi as ca
import numpy as np
from numpy.typing import NDArray

from mpcloop.problem.fields import Array
from mpcloop.problem.predictor import Predictor
from mpcloop.problem.program import Program
from mpcloop.problem.schema import Schema


@dataclass(frozen=True, eq=False)
class Sensors:
    """What the estimator knows besides the dynamics. All noise is a standard deviation."""

    measure: ca.Function
    """(state, forecast, theta, constants) → `schema.measurements`, without noise."""

    noise: ca.Function
    """(forecast, theta, constants) → (of each measurement, of each state over one step)."""

    prior: ca.Function
    """(forecast, theta, constants) → (an episode's first state, its uncertainty)."""

    periodic: NDArray[np.bool_]  # measurements that are angles
    lower: Array  # of the estimate
    upper: Array
    window: int


@dataclass(frozen=True, eq=False)
class Model:
    schema: Schema

    dynamics: ca.Function
    """(state, action, forecast, theta, constants) → next state, biased and undisturbed."""

    stage_cost: ca.Function
    """(state, action, previous_action, forecast, theta, constants) → `schema.cost_terms`.

    Their sum is what learning minimises: costs and penalties as written, charged on the given
    state and without corrections, or else the stated objective.
    """

    state_penalty: ca.Function
    """(state, forecast, theta, constants) → the penalty on the measured state that V leaves out."""

    limits: ca.Function
    """(state, action, previous_action, forecast, theta, constants) → h of `schema.limits`.

    A row is broken where h > 0, or h ≠ 0 for an equality. Back-offs are left out.
    """

    action_bounds: ca.Function
    """(forecast, theta, constants) → (lower, upper)."""

    steady_state: tuple[Array, Array, Array] | None
    """The declared (state, action, forecast row) at which the plant can rest."""

    by_disturbance: ca.Function
    """Like `dynamics` → its Jacobian by the fitted disturbances, in the order of their θ."""

    sensors: Sensors | None
    """None where plants send their state."""

    program: Program
    """The optimal control problem, in the engine's form."""

    predictor: Predictor | None = None
    """Where there is one, `program` is its chain, and `dynamics` only describes the plant."""
