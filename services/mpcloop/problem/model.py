"""A checked and frozen problem.

Every function takes flat vectors, from this list and in this order:

    state, action, previous_action, forecast (one row), theta, constants

Where there is no previous action, pass the action itself.
"""

from dataclasses import dataclass

import casadi as ca
import numpy as np

from mpcloop.problem.fields import Array, Indices, Mask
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

    periodic: Mask  # measurements that are angles
    lower: Array  # of the estimate
    upper: Array
    window: int


@dataclass(frozen=True, eq=False)
class Predictor:
    """A multi-step linear predictor, in place of a model of the outputs y:

        [ŷ_1; …; ŷ_N] = Φ · [window; v_0; …; v_{N−1}; 1]

    The window is y now and 1 to past − 1 steps ago, and then the action 1 to `past` steps ago. v_k
    is the planned action, followed by any forecast inputs. ŷ_k depends only on v_0 to v_{k−1}.
    """

    past: int
    quantile: Array | None  # of each output; None for least squares
    outputs: Indices  # in the state
    window: Indices  # in the state
    forecasts: Indices  # the inputs among the forecasts
    place: slice  # of Φ in θ
    shape: tuple[int, int]
    chain: "Model"
    """What is solved. Its state also holds `pending`, the next N outputs if v were 0 from now on,
    and its forecast the `gains` by which a stage's v adds to them."""

    def matrix(self, theta: Array) -> Array:
        """Return Φ as a view of θ, or of anything that is laid out as θ along its last axis."""
        return theta[..., self.place].reshape(*theta.shape[:-1], *self.shape)

    def inputs(self, action: Array, forecast: Array) -> Array:
        return np.concatenate([action, forecast[..., self.forecasts]], axis=-1)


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
