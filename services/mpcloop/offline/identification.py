"""The learner's own fits, with what they say about their certainty."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse.csgraph import connected_components

from mpcloop.engine import vectorize
from mpcloop.learning import Equations, Transitions, fit_model
from mpcloop.learning.hidden.completion import moments_of
from mpcloop.learning.hidden.filtering import Filter
from mpcloop.learning.hidden.likelihood import Likelihood
from mpcloop.learning.screening import without_glitches, without_stuck_sensors
from mpcloop.problem import Array, Indices

OPEN = 0.25  # of a guess's variance: a direction that keeps more is not identified
INVOLVED = 0.02  # of such a direction's squared length
MOST_FILTERED = 10_000  # transitions, the newest


@dataclass(frozen=True, eq=False)
class Identified:
    """Fitted values, and how sure they are."""

    theta: Array
    free: Indices  # the entries that were fitted
    covariance: Array  # of those
    width: Array  # how far off each was thought to be before
    count: int  # of the transitions used

    @property
    def standard_errors(self) -> Array:
        return np.sqrt(self.covariance.diagonal())

    @property
    def unidentified(self) -> list[Indices]:
        """Groups of entries of θ that can move together and explain the data about as well."""
        kept, directions = np.linalg.eigh(self.covariance / np.outer(self.width, self.width))
        loose = directions[:, kept > OPEN]
        ties = np.abs(loose @ loose.T) > INVOLVED
        labels, involved = connected_components(ties)[1], ties.diagonal()
        return [self.free[involved & (labels == label)] for label in np.unique(labels[involved])]


class Measured:
    """For plants that send their state."""

    def __init__(self, equations: Equations, steps: int) -> None:
        self._equations, self._steps = equations, steps
        self.labels = equations.schema.sent_states.labels
        self.periodic = equations.schema.periodic[: len(self.labels)]

    def fit(self, data: Transitions) -> Identified:
        data = without_stuck_sensors(without_glitches(self._equations, data))
        fit = fit_model(self._equations, data, whiten=True)
        if self._steps > 1:
            fit = fit_model(self._equations, data, fit.theta, steps=self._steps, whiten=True)
        return Identified(fit.theta, self._equations.free, fit.covariance, fit.width, fit.count)

    def with_states(self, data: Transitions) -> Transitions:
        return data

    def observed(self, data: Transitions) -> Array:
        return data.next_state[:, : len(self.labels)]

    def expected(self, data: Transitions, theta: Array, next_state: Array) -> Array:
        return next_state[:, : len(self.labels)]


class Hidden:
    """For plants that send measurements."""

    def __init__(self, equations: Equations) -> None:
        model = equations.model
        assert model.sensors
        self._filter, self._measure = Filter(model), vectorize(model.sensors.measure)
        self._likelihood = Likelihood(model, self._filter)
        self._values = self._likelihood.declared
        self.labels, self.periodic = model.schema.measurements.labels, model.sensors.periodic

    def fit(self, data: Transitions) -> Identified:
        likelihood, data = self._likelihood, data.latest(MOST_FILTERED)
        moments = moments_of(data)[0]
        self._values = likelihood.fit(moments, np.array([self._values, likelihood.declared]))
        theta = likelihood.candidates(self._values[None]).theta[0]
        certainty = likelihood.uncertainty(moments, self._values)
        return Identified(theta, likelihood.free, *certainty, len(data))

    def with_states(self, data: Transitions) -> Transitions:
        """Estimate each state by the last fit, from the measurements up to its own time."""
        moments, at = moments_of(data)
        model = self._likelihood.candidates(self._values[None])
        mean = self._filter.infer(moments, model, np.random.default_rng(0)).mean
        return replace(data, state=mean[at], next_state=mean[at + 1])

    def observed(self, data: Transitions) -> Array:
        assert data.sensing
        return data.sensing.next_measurement

    def expected(self, data: Transitions, theta: Array, next_state: Array) -> Array:
        ends = np.r_[data.run_length[1:] == 0, True]
        later = np.arange(len(data)) + ~ends
        return self._measure(next_state, data.present[later], theta, data.constants)
