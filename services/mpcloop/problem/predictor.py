"""A multi-step linear predictor, in place of a model of the outputs y:

    [ŷ_1; …; ŷ_N] = Φ · [window; v_0; …; v_{N−1}; 1]

The window is y now and 1 to past − 1 steps ago, and then the action 1 to `past` steps ago. v_k is
the planned action, followed by any forecast inputs. ŷ_k depends only on v_0 to v_{k−1}.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mpcloop.problem.fields import Array, Indices

if TYPE_CHECKING:
    from mpcloop.problem.model import Model


@dataclass(frozen=True, eq=False)
class Predictor:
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
