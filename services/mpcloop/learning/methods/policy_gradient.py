"""Deterministic actor-critic with the MPC as the actor.

    Q(s, a) = cost(s, a) + γ·critic(s⁺)        ∇J = mean(du/dθᵀ dQ/da)        F = mean(du/dθᵀ du/dθ)

A step goes along the natural gradient F⁻¹∇J, as far as lowers mean Q(s, π(s)) most. There is no
learning rate. Where the policy is flat in θ, as an LP's is, du/dθ comes from a smoothed solve.
"""

from collections.abc import Callable
from itertools import cycle

import numpy as np

from mpcloop.engine import Solution
from mpcloop.learning.equations import Equations
from mpcloop.learning.fitting import rms
from mpcloop.learning.methods.critic import Critic
from mpcloop.learning.methods.replay import Batch, Replay
from mpcloop.learning.methods.stepping import Stepping, directions, tunable, valid_minimum
from mpcloop.learning.space import GRADIENT_OF, entries
from mpcloop.problem import Array

Values = Callable[[Array], Array]  # Q(s, a) of a batch, given its actions

SMOOTHINGS = (0.0, 0.003, 0.03)  # in stage costs, by turns
LENGTHS = (0.02, 0.06, 0.2, 0.6, 2.0)  # of a step in the metric
FAR = 0.12  # in ordinary moves of the actions: the critic is trusted for no longer step
NUDGE = 0.05  # for dQ/da, in ordinary moves
DAMPING = 1e-3
CAUTION = 0.1  # of an entry's reach: so far counts as an ordinary move, whatever it does
FEWEST = 16  # solved situations, for a step


class PolicyGradient(Stepping):
    steps = 16

    def __init__(self, equations: Equations, rng: np.random.Generator) -> None:
        super().__init__(equations, rng)
        self._smoothings = cycle(SMOOTHINGS[: 1 if self.schema.discrete.any() else None])
        self._critic: Critic | None = None

    def step(self, replay: Replay, batch: Batch, theta: Array) -> Array:
        greedy = replay.solve(batch, theta)
        if greedy.ok.sum() < FEWEST:
            return theta
        batch, greedy = batch[greedy.ok], greedy[greedy.ok]
        q = self._action_values(replay, batch, greedy.action)
        ordinary = self.equations.action_scale(replay.twin.data)
        move = self._natural_step(replay, batch, theta, greedy, q, ordinary)

        best, least = theta, q(greedy.action).mean()
        longer = self.schema.project_theta(theta + np.outer(LENGTHS, move))
        for i, candidate in enumerate([self._milder(theta), *longer]):
            solution = replay.solve(batch, candidate)
            if solution.ok.all() and (score := q(solution.action).mean()) < least:
                best, least = candidate, score
            if i and rms(((solution.action - greedy.action) / ordinary).ravel()) > FAR:
                break
        return best

    def _action_values(self, replay: Replay, batch: Batch, action: Array) -> Values:
        """Fit the critic to the policy that takes `action`, and return Q on this batch."""
        critic = self._critic = self._critic or Critic(self.schema, batch, self.rng)
        luck = replay.luck(batch)
        critic.learn(batch, replay.play(batch, action, luck))

        def q(action: Array) -> Array:
            result = replay.play(batch, action, luck)
            return result.cost + result.discount * critic(result.after)

        return q

    def _milder(self, theta: Array) -> Array:
        """Corrections that drown the declared cost leave no gradient by which to come back."""
        milder = theta.copy()
        milder[entries(self.schema, *GRADIENT_OF, *GRADIENT_OF.values())] *= 0.6
        return milder

    def _natural_step(
        self,
        replay: Replay,
        batch: Batch,
        theta: Array,
        greedy: Solution,
        q: Values,
        ordinary: Array,
    ) -> Array:
        """Return the valid move down the natural gradient, of about one ordinary move."""
        smoothing = next(self._smoothings) * np.median(greedy.cost_scale)
        smooth = replay.solve(batch, theta, gradients=True, smoothing=smoothing)
        nudges = np.diag(NUDGE * ordinary)
        by_action = np.transpose([q(smooth.action + d) - q(smooth.action - d) for d in nudges])
        policy = np.nan_to_num(smooth.daction_dtheta) / ordinary[:, None]

        basis = CAUTION * directions(replay.twin, batch, greedy.action, tunable(self.schema))
        effects = policy.reshape(-1, len(theta)) @ basis
        scale = (np.sum(effects**2, axis=0) / len(policy) + 1) ** -0.5
        effects = effects * scale
        metric = effects.T @ effects / len(policy) + np.diag(DAMPING + scale**2)
        slope = by_action.ravel() @ effects
        length = np.sqrt(slope @ np.linalg.solve(metric, slope))
        if not length > 0:
            return np.zeros_like(theta)
        return valid_minimum(self.schema, theta, basis * scale, metric, slope / length) - theta
