"""Q-learning with the MPC as the function approximator.

Each step is Gauss-Newton on the temporal-difference error δ = cost + γV(s⁺) − Q(s, a), projected
on φ = ∇Q so that the noise in s⁺ does not bias it:

    min  |mean φ·(δ − (φ − γ∇V(s⁺))ᵀΔθ)|²  in the norm of mean(φφᵀ)⁻¹

Each state is replayed with two actions, on either side of the greedy one. The difference of their
errors decides the policy, so it weighs more than their mean, which only says how well V fits.
"""

import numpy as np

from mpcloop.learning.fitting import rms
from mpcloop.learning.methods.replay import Batch, Replay, cleared
from mpcloop.learning.methods.stepping import Stepping, directions, tunable, valid_minimum
from mpcloop.learning.space import entries
from mpcloop.problem import Array, Role

SPREAD = 0.2  # of the replayed actions, in ordinary moves
LONGEST_MOVE = 0.5  # of the greedy actions in one step, in ordinary moves
MEAN_WEIGHT = 0.2
PRIOR = 10.0  # keeps corrections that the errors leave open near zero
FEWEST = 16  # solved pairs, for a step


class QLearning(Stepping):
    steps = 24

    def step(self, replay: Replay, batch: Batch, theta: Array) -> Array:
        greedy = replay.solve(batch, theta)
        initial_cost = entries(self.schema, Role.INITIAL_HESSIAN, Role.INITIAL_GRADIENT)
        chosen = np.r_[tunable(self.schema), initial_cost]
        ordinary = self.equations.action_scale(replay.twin.data)
        nudges = SPREAD * ordinary * self.rng.standard_normal(greedy.action.shape)
        errors, features, slopes = _differences(replay, batch, theta, greedy.action, nudges)
        if len(errors) < 2 * FEWEST or not errors.any():
            return theta

        basis, size = directions(replay.twin, batch, greedy.action, chosen), rms(errors)
        scale = (np.mean((features @ basis / size) ** 2, axis=0) + 1) ** -0.5
        basis = basis * scale
        hessian, slope = gauss_newton(errors / size, features @ basis / size, slopes @ basis / size)
        prior = PRIOR * scale**2 * ~np.isin(chosen, entries(self.schema, Role.DECLARED))
        hessian += np.diag(scale**2 + prior + 1e-5)
        slope += prior * np.linalg.solve(basis[chosen], (theta - replay.twin.fit.theta)[chosen])
        move = valid_minimum(self.schema, theta, basis, hessian, slope) - theta

        # An LP's policy jumps however short the step, so the shortest is taken even then.
        for share in 0.5 ** np.arange(6):
            moved = replay.solve(batch, theta + share * move)
            reliable = moved.ok.sum() >= greedy.ok.sum()
            if (
                reliable
                and rms(((moved.action - greedy.action) / ordinary).ravel()) <= LONGEST_MOVE
            ):
                break
        return theta + share * move * reliable


def gauss_newton(errors: Array, features: Array, slopes: Array) -> tuple[Array, Array]:
    """Return the Hessian and gradient of the projected error, given δ, φ and φ − γ∇V(s⁺)."""
    count, size = features.shape
    covariance = features.T @ features / count + 1e-4 * np.eye(size)
    coupling = features.T @ slopes / count
    projected = np.linalg.solve(covariance, coupling).T
    return projected @ coupling, -projected @ (errors @ features) / count


def _differences(
    replay: Replay, batch: Batch, theta: Array, greedy: Array, nudges: Array
) -> tuple[Array, Array, Array]:
    """Return δ, φ and φ − γ∇V(s⁺) for the pairs of actions that can be solved."""
    twice = np.tile(np.arange(len(greedy)), 2)
    pairs = batch[twice]
    action = replay.allowed(pairs, theta, np.vstack([greedy + nudges, greedy - nudges]))
    result = replay.play(pairs, action, replay.luck(batch)[twice])
    q = replay.solve(pairs, theta, action=action, gradients=True)
    v = replay.solve(result.after, theta, gradients=True)
    now, ahead = np.c_[q.value, q.dvalue_dtheta], np.c_[v.value, v.dvalue_dtheta]
    # Nothing follows the end of an episode, even if the MPC cannot be solved there.
    fall = now - np.where(result.discount[:, None] > 0, result.discount[:, None] * ahead, 0)
    fall[:, 0] = result.cost - fall[:, 0]
    solved = np.isfinite(fall).all(axis=1).reshape(2, -1).all(axis=0)[twice]
    fall = _paired(cleared(fall[solved], result.nuisance[solved]))
    level = np.c_[np.ones(solved.sum()), result.nuisance[solved, 1:]]
    return fall[:, 0], _paired(cleared(now[solved, 1:], level)), fall[:, 1:]


def _paired(values: Array) -> Array:
    one, other = np.split(values, 2)
    return np.concatenate([one - other, MEAN_WEIGHT * (one + other)])
