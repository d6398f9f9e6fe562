"""Give transitions the states that were never measured.

The estimates in the log will not do: they lean towards whatever model was served at the time. So
the model is fitted to the measurements, and the states are drawn from what it makes of them.
"""

from dataclasses import replace

import numpy as np

from mpcloop.learning.gate import HELD_OUT
from mpcloop.learning.hidden.filtering import Filter
from mpcloop.learning.hidden.likelihood import Likelihood
from mpcloop.learning.hidden.sensing import Moments
from mpcloop.learning.screening import frozen, glitches
from mpcloop.learning.transitions import Transitions, position_in_run
from mpcloop.problem import Array, Indices, Model

MOST_FITTED = 2_000  # transitions, the newest


class Completion:
    """One instance serves one group. It remembers its last fit, only as a place to start."""

    def __init__(self, model: Model, rng: np.random.Generator) -> None:
        self._filter, self._rng = Filter(model), rng
        self._likelihood = Likelihood(model, self._filter)
        self._last = self._likelihood.declared

    def __call__(self, data: Transitions, fitted: Array) -> Transitions:
        """The fit leaves out the transitions that the gate will hold out."""
        likelihood = self._likelihood
        seen = data.split(round(HELD_OUT * len(data)))[0].latest(MOST_FITTED)
        starts = np.array([self._last, likelihood.values(fitted), likelihood.declared])
        if starts.size:
            self._last = likelihood.fit(moments_of(seen)[0], starts)
        moments, at = moments_of(data)
        found = self._filter.infer(moments, likelihood.candidates(self._last[None]), self._rng)
        assert data.sensing
        sensing = replace(data.sensing, at=at, inference=found)
        data = replace(data, state=found.state[at], next_state=found.state[at + 1], sensing=sensing)
        return data[np.isfinite(data.state + data.next_state).all(axis=1)]


def moments_of(data: Transitions) -> tuple[Moments, Indices]:
    """Return the instants between these transitions, and the one at which each begins."""
    assert data.sensing
    begins = data.run_length == 0
    at = np.arange(len(data)) + np.cumsum(begins) - 1
    row = np.empty(at[-1] + 2, np.intp)
    row[at + 1] = row[at] = np.arange(len(data))
    measurement = data.sensing.next_measurement[row]
    measurement[at] = data.sensing.measurement
    continues = np.ones(len(row), bool)
    continues[at[begins]] = False

    estimated = data.state[np.isfinite(data.state).all(axis=1)]
    spread = estimated.std(axis=0) if len(estimated) else np.zeros(data.state.shape[1])
    guess = np.where(data.step[row, None] > 0, data.state[row], np.nan)
    given = data.present[row], data.constants[row], data.action[row]
    return Moments(_screened(measurement), *given, position_in_run(continues), guess, spread), at


def _screened(measurement: Array) -> Array:
    """Count as missing the readings that leap absurdly, or that are frozen."""
    for sensor in measurement.T:
        rows = np.flatnonzero(~np.isnan(sensor))
        before, after = sensor[rows[:-1]], sensor[rows[1:]]
        sensor[rows[1:][glitches(after - before) | frozen(before, after)]] = np.nan
    return measurement
