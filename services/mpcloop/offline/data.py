"""Logged steps as the learner's transitions."""

import numpy as np

from mpcloop.learner.reading import join
from mpcloop.learning import Transitions
from mpcloop.problem import Model
from mpcloop.store import Steps, forecast_dtype


def transitions(model: Model, steps: Steps, foresight: bool = True) -> Transitions:
    """Join logged steps into transitions, as `assess` takes them.

    A log's forecast is what followed. Without `foresight` it is only the present row.
    """
    if not foresight:
        steps = Steps(steps.records.copy(), steps.plants)
        steps.records["version"] = 0
    return join(steps, Steps(np.zeros(0, forecast_dtype(model.schema))))
