"""Fit the model, build a twin of the plant around it, and tune θ for closed-loop cost on that."""

import numpy as np

from mpcloop.learning.comparison import compare
from mpcloop.learning.descent import descend
from mpcloop.learning.equations import Equations
from mpcloop.learning.fidelity import mismatch
from mpcloop.learning.fitting import fit_model
from mpcloop.learning.methods.method import Lesson, Method, Proposal
from mpcloop.learning.scenarios import follows_forecasts
from mpcloop.learning.search import Search
from mpcloop.learning.simulation import Simulator
from mpcloop.learning.space import Space, limit_noise, longest_steps, tiers
from mpcloop.learning.twin import Twin
from mpcloop.problem import Array, Indices

TRANSITIONS_PER_PARAMETER = 10
CHECKED = 2000  # of the newest transitions, against the twin
MOST_SEARCHED = 24  # parameters; with more, the solver's gradients take over
MARGINS = (0, 1, 2, 3)  # back-offs to start from, in deviations of a disturbance
FINE_MARGINS = np.arange(0, 3.5, 0.5)
DOUBT = 3.0  # a gain of two standard errors keeps a little over half of its step


class TwinTuning(Method):
    def __init__(self, equations: Equations, rng: np.random.Generator) -> None:
        super().__init__(equations, rng)
        self._last: Proposal | None = None  # the search carries on, whatever the gate said

    def propose(self, lesson: Lesson) -> Proposal:
        twin = Twin(self.equations, lesson.data, lesson.fitted)
        if wrong := mismatch(twin, lesson.theta, lesson.data.latest(CHECKED), self.rng):
            theta = self.equations.refitted(lesson.theta, twin.fit.theta)
            return Proposal(theta, twin.fit.theta, caveat=f"only the model was fitted, as {wrong}")
        current = self._described(lesson.theta, twin)
        search, noise = Search(Simulator(twin), current, self.rng), limit_noise(twin)
        solves = search.budget * np.clip(len(lesson.data) / 1000, 0.4, 1)
        # On a few scenarios an old θ may win by luck, and no search would then improve on it.
        starts = self._starts(lesson, twin, noise, keep_old=not search.too_dear)
        search.simulator.price_states(self._last.theta if self._last else starts[-1], self.rng)
        theta = search.best(starts, 0.15 * solves)

        searched, supported = self._parameters(len(lesson.data))
        if search.too_dear:
            searched = searched[:0]
        if self.schema.discrete.all():
            supported = searched  # discrete actions have no gradient to follow
        many = len(supported) > len(searched)
        visited = search.visited(theta, 32)
        if len(searched):
            space = Space.around(twin, theta, searched, visited)
            theta = self._search(search, space, (0.45 if many else 0.85) * solves)
        if many:
            theta = descend(search, theta, supported, longest_steps(twin, visited), 0.4 * solves)
        if follows_forecasts(lesson.data) and (len(searched) or many):
            theta = self._shrunk(search, theta, noise, 0.1 * solves)
        evidence = {"parameters_tuned": len(supported)}
        self._last = Proposal(theta, twin.fit.theta, evidence, divisible=True)
        return self._last

    def _shrunk(self, search: Search, tuned: Array, noise: Array, solves: float) -> Array:
        """Go back towards the fit with its best margin, as far as the gain on that is in doubt.

        On runs that replay the log, a search also fits its accidents, and goes further than the
        plant will repay. Runs that are drawn afresh have none.
        """
        fitted = search.simulator.twin.fit.theta
        margins = self.schema.project_theta(fitted + np.outer(FINE_MARGINS, noise))
        plain = search.best(margins, solves)
        found = compare(search.simulator, np.array([plain, tuned]), self.rng)
        trouble = found.breaches + found.failures
        gain, doubt = max(found.gain[1], 0) ** 2, DOUBT * found.error[1] ** 2
        if trouble[0] > trouble[1] or not 0 < doubt < np.inf:
            return tuned
        return plain + gain / (gain + doubt) * (tuned - plain)

    def _starts(self, lesson: Lesson, twin: Twin, noise: Array, keep_old: bool) -> Array:
        """Return what was good before, the same on the new model, and new fits with margins."""
        earlier = [Proposal(lesson.theta, lesson.fitted), *filter(None, [self._last])]
        starts = [old.theta for old in earlier if keep_old]
        starts += [old.theta + twin.fit.theta - old.fitted for old in earlier]
        plain = fit_model(self.equations, lesson.data, twin.fit.theta).theta
        starts += [model + k * noise for model in (twin.fit.theta, plain) for k in MARGINS]
        return self.schema.project_theta(self._described(np.array(starts), twin))

    def _described(self, thetas: Array, twin: Twin) -> Array:
        """Entries that describe the noise are facts, and not choices: they follow the fit."""
        return np.where(self.schema.in_noise, twin.fit.theta, thetas)

    def _parameters(self, transitions: int) -> tuple[Indices, Indices]:
        """Return the entries of θ to search blindly, and all that the data support."""
        supported = searched = np.zeros(0, np.intp)
        for tier in tiers(self.schema):
            size = len(supported) + len(tier)
            if len(supported) and size > transitions / TRANSITIONS_PER_PARAMETER:
                break
            supported = np.r_[supported, tier]
            searched = supported if size <= MOST_SEARCHED else searched
        return searched, supported

    def _search(self, search: Search, space: Space, solves: float) -> Array:
        size = len(space.entries)
        if not size:
            return space.centre
        # A policy may not move at all until a parameter has passed some threshold.
        leaps = np.vstack([np.zeros(size), 1.5 * np.eye(size), -1.5 * np.eye(size)])
        space.centre = search.best(space.thetas(leaps), 0.15 * solves)
        point = search.evolve(space, 0.4, 0.7 * solves)
        return search.best(space.thetas(np.outer([0, 0.5, 1], point)), 0.15 * solves)
