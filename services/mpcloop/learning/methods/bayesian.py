"""Bayesian optimisation of the cost that the plant really paid, over a few parameters.

Each round puts one θ on trial, chosen by expected improvement. When a θ that has been tried looks
the best, it is proposed for good. Measurements are read from the log afresh each round, so those
of a plant that has since changed drop out.

Trials cost money. After many in a row that bring nothing, it rests until the plant changes.
"""

import warnings
from collections import deque
from dataclasses import dataclass

import numpy as np
from bayes_opt import BayesianOptimization
from bayes_opt.acquisition import ExpectedImprovement
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from mpcloop.learning.equations import Equations
from mpcloop.learning.methods.box import Box
from mpcloop.learning.methods.method import Lesson, Method, Proposal
from mpcloop.learning.transitions import Transitions
from mpcloop.learning.twin import Twin
from mpcloop.problem import Array

SHORTEST = 16  # steps, to measure a θ by where episodes do not end
PATIENCE = 10  # rounds with no better θ, for each dimension of the search and for one more


@dataclass(frozen=True)
class Measurement:
    version: int
    cost: float


class BayesianSearch(Method):
    def __init__(self, equations: Equations, rng: np.random.Generator) -> None:
        super().__init__(equations, rng)
        self._box: Box | None = None
        self._last: Proposal | None = None
        self._failed: deque[Proposal] = deque(maxlen=50)  # trials refused, or stopped unmeasured
        self._offered: tuple[float, ...] = ()  # the point last proposed for good
        self._fruitless = self._known = 0  # rounds since a gain; transitions in the last one

    def propose(self, lesson: Lesson) -> Proposal | None:
        changed, self._known = len(lesson.everything) < self._known / 2, len(lesson.everything)
        if changed:
            self._fruitless, self._last = 0, None
        if self._box and self._fruitless >= PATIENCE * (self._box.size + 1):
            return Proposal(lesson.theta, lesson.fitted)
        twin = Twin(self.equations, lesson.data, lesson.fitted)
        measured, fitted = measure(twin, lesson.everything), twin.fit.theta
        if not measured or lesson.trial not in {None, *(m.version for m in measured)}:
            return None
        box = self._box or Box.around(twin, lesson.theta + fitted - lesson.fitted)
        if self._offered and self._last and not (self._last.trial or lesson.refused):
            box, self._fruitless = box.grown(np.array(self._offered), fitted), 0
        self._fruitless += 1
        point, trial = np.full(box.size, 0.5), box.size > 0
        if self._last and box.size:
            point, trial = self._choose(*self._observations(box, lesson, measured, fitted))
        self._box, self._last = box, Proposal(box.theta(point, fitted), fitted, trial=trial)
        return self._last

    def _choose(self, points: Array, costs: Array) -> tuple[Array, bool]:
        """Return a point, and whether it is only to be tried."""
        if not len(points):
            return self.rng.random(points.shape[1:]), True
        surrogate = self._surrogate(points, costs)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            suggestion = surrogate.space.params_to_array(surrogate.suggest()).astype(float)
        tried = [surrogate.space.array_to_params(point) for point in points]
        best = points[np.asarray(surrogate.predict(tried, fit_gp=False)).argmax()]
        just_offered = self._last is not None and not self._last.trial
        if len(points) <= len(best) or just_offered or tuple(best) == self._offered:
            return suggestion, True
        self._offered = tuple(best)
        return best, False

    def _observations(
        self, box: Box, lesson: Lesson, measured: list[Measurement], fitted: Array
    ) -> tuple[Array, Array]:
        """Return points of the box and their mean costs. A failed trial counts as the worst."""
        runs = [(lesson.thetas[m.version], m.cost) for m in measured if m.version in lesson.thetas]
        last = self._last
        if last and last.trial and not any(np.allclose(theta, last.theta) for theta, _ in runs):
            self._failed.append(last)
        runs += [(trial.theta, max(m.cost for m in measured)) for trial in self._failed]
        known = [(p, cost) for theta, cost in runs if (p := box.point(theta, fitted)) is not None]
        points = np.reshape([point for point, _ in known], (-1, box.size)).round(6)
        points, which = np.unique(points, axis=0, return_inverse=True)
        return points, np.bincount(which, [cost for _, cost in known]) / np.bincount(which)

    def _surrogate(self, points: Array, costs: Array) -> BayesianOptimization:
        size = points.shape[1]
        surrogate = BayesianOptimization(
            None,
            {f"x{i}": (0.0, 1.0) for i in range(size)},
            acquisition_function=ExpectedImprovement(xi=0.0),
            random_state=int(self.rng.integers(2**31)),
            verbose=0,
        )
        smooth = ConstantKernel(1, (0.3, 3)) * Matern(np.full(size, 0.3), (0.1, 2), nu=2.5)
        surrogate.set_gp_params(
            kernel=smooth + WhiteKernel(0.05, (1e-3, 0.5)), n_restarts_optimizer=0
        )
        # A broken limit can cost a thousand times what is at stake near the optimum.
        excess = costs - costs.min()
        scores = -np.log(excess + (np.quantile(excess, 0.25) or excess.max() or 1.0))
        for point, score in zip(points, scores, strict=True):
            surrogate.register(point, score)
        return surrogate


def measure(twin: Twin, data: Transitions) -> list[Measurement]:
    """Return the cost of each stretch of an episode that ran under one version.

    It is the mean cost a step. Where episodes reach an end, a short one is worth more than its mean
    shows, so it is the discounted sum, and only whole episodes count.
    """
    costs = np.where(np.isnan(data.cost), twin.costs(data), data.cost)
    breaks = (data.episode[1:] != data.episode[:-1]) | (data.version[1:] != data.version[:-1])
    found = []
    for rows in np.split(np.arange(len(data)), np.flatnonzero(breaks) + 1):
        version, begins = int(data.version[rows[0]]), data.step[rows[0]] == 0
        whole = begins and data.last[rows[-1]]
        if data.terminal.any():
            if whole:
                weights = twin.equations.discount ** data.step[rows]
                found.append(Measurement(version, float(weights @ costs[rows])))
        elif whole or len(rows) >= SHORTEST:
            inherited = 0 if begins else len(rows) // 10  # steps that the θ before is to blame for
            found.append(Measurement(version, float(costs[rows[inherited:]].mean())))
    return found
