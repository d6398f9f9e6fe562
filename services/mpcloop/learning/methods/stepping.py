"""What the temporal-difference methods share: a round of steps on the replay buffer."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from mpcloop.learning.equations import Equations
from mpcloop.learning.methods.method import Lesson, Method, Proposal
from mpcloop.learning.methods.replay import Batch, Replay
from mpcloop.learning.space import GRADIENT_OF, entries, limit_noise, longest_steps, tiers
from mpcloop.learning.twin import Twin
from mpcloop.problem import Array, Indices, Role, Schema

BATCH = 256  # situations
MOST_TUNED = 300  # entries of θ, unless the first tier alone has more
PATIENCE = 3  # refusals in a row, before starting again from the θ in force
CUTS = 12


class Stepping(Method):
    """Fit the model, then take `steps` steps in θ and propose the mean of the later half."""

    steps: int
    discount: float | None = None  # of the temporal differences alone, if not the learner's

    def __init__(self, equations: Equations, rng: np.random.Generator) -> None:
        super().__init__(equations, rng)
        self._last: Proposal | None = None
        self._refusals = 0

    @abstractmethod
    def step(self, replay: Replay, batch: Batch, theta: Array) -> Array:
        """Return the next θ."""

    def propose(self, lesson: Lesson) -> Proposal:
        twin = Twin(self.equations, lesson.data, lesson.fitted)
        replay = Replay(twin, self.rng, self.discount or self.equations.discount)
        # The way to a better θ may lead through ones that the gate turns down, but not for ever.
        self._refusals = (self._refusals + 1) % PATIENCE if lesson.refused else 0
        old = self._last if self._last and self._refusals else lesson
        thetas = [self.schema.project_theta(old.theta + twin.fit.theta - old.fitted)]
        # A declared model is first proposed as fitted, so that tuning has to beat the fit.
        declared = self.schema.in_dynamics[entries(self.schema, Role.DECLARED)].any()
        fit_first = declared and self._last is None
        for _ in range(self.steps if tiers(self.schema) and not fit_first else 0):
            thetas.append(self.step(replay, replay.sample(BATCH, thetas[-1]), thetas[-1]))
        theta = self.schema.project_theta(np.mean(thetas[len(thetas) // 2 :], axis=0))
        self._last = Proposal(theta, twin.fit.theta, divisible=True)
        return self._last


def tunable(schema: Schema) -> Indices:
    """Return the entries of θ to step in. A Hessian's are there on both sides of its diagonal."""
    chosen = np.zeros(schema.theta.size, bool)
    for tier in tiers(schema):
        if chosen.any() and chosen.sum() + len(tier) > MOST_TUNED:
            break
        chosen[tier] = True
    if (chosen & ~schema.in_dynamics).any():  # the fit is far less noisy, so it keeps the model
        chosen &= ~schema.in_dynamics
    for name, place in schema.theta.slices.items():
        if schema.learnables[name].role.semidefinite:
            chosen[place] |= chosen[place].reshape(schema.theta.shapes[name]).T.ravel()
    return np.flatnonzero(chosen)


def directions(twin: Twin, batch: Batch, action: Array, chosen: Indices) -> Array:
    """Return a column for each chosen entry: as large a move of θ as would be sensible.

    A move of H comes with the move of g that centres it on the batch. Otherwise a little curvature
    would pull hard on a plant that runs far from 0.
    """
    schema, centre = twin.equations.schema, np.c_[batch.data.state, action].mean(axis=0)
    columns = np.zeros((schema.theta.size, len(chosen)))
    columns[chosen, np.arange(len(chosen))] = _reach(twin, batch, action)[chosen]
    for hessian, gradient in (*GRADIENT_OF.items(), (Role.INITIAL_HESSIAN, Role.INITIAL_GRADIENT)):
        slope = entries(schema, gradient)
        moves = columns[entries(schema, hessian)].T.reshape(len(chosen), len(slope), len(slope))
        columns[slope] -= ((moves + moves.mT) @ centre[: len(slope)] / 2).T
    return columns


def _reach(twin: Twin, batch: Batch, action: Array) -> Array:
    """Return a θ-sized vector of how far each entry may sensibly be from its initial value."""
    # A policy that sits at a bound shows no spread of cost, so give it one.
    nudges = np.outer(np.resize([1, -1], len(action)), twin.equations.action_scale(twin.data))
    longest = longest_steps(twin, replace(batch.data, action=action + nudges))
    schema = twin.equations.schema
    for place in schema.theta.slices.values():  # a zero may grow as large as its neighbours
        largest = np.abs(schema.theta_initial[place]).max()
        longest[place] = np.minimum(longest[place], largest or np.inf)
    # Corrections overlap, and need holding back. What the user declared is there to be moved.
    longest[entries(schema, Role.DECLARED)] *= 10
    backoffs = entries(schema, Role.BACKOFF)
    longest[backoffs] = np.maximum(limit_noise(twin)[backoffs], 1e-9)
    return longest


def valid_minimum(
    schema: Schema, theta: Array, basis: Array, hessian: Array, slope: Array
) -> Array:
    """Minimise ½xᵀ·hessian·x + slopeᵀx over the valid θ + basis·x, by cutting planes.

    Projecting the free minimum would not do: each time it would add curvature to a cost, with
    nothing to make up for it.
    """
    # With y = Lᵀx + L⁻¹·slope, this is the point nearest to 0 that satisfies the cuts.
    inverse = solve_triangular(np.linalg.cholesky(hessian), np.eye(len(slope)), lower=True)
    moves = basis @ inverse.T
    point = free = theta - moves @ inverse @ slope
    cuts, units = [], np.abs(basis).max(axis=1)
    for _ in range(CUTS):
        valid = schema.project_theta(point)
        miss = valid - point
        if (np.abs(miss) <= 1e-3 * units + 1e-9 * np.abs(point).max()).all():
            break
        for place in schema.theta.slices.values():
            normal = miss[place] @ moves[place]
            if np.abs(miss[place]).max() > 1e-9 * np.abs(point[place]).max() and normal.any():
                bound = miss[place] @ (valid - free)[place]
                cuts.append(np.r_[normal, bound] / np.linalg.norm(normal))
        point = free + moves @ _least_distance(np.reshape(cuts, (-1, len(slope) + 1)).T)
    return schema.project_theta(point)


def _least_distance(cuts: Array) -> Array:
    """Return the shortest y with normalᵀy ≥ bound for each column (normal, bound)."""
    target = np.eye(len(cuts))[-1]
    residual = cuts @ nnls(cuts, target)[0] - target if cuts.size else -target
    return residual[:-1] / max(-residual[-1], 1e-12)
