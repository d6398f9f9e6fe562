"""System level synthesis: a controller for every plant within an estimate's bounds.

These are the two programs of Dean, Mania, Matni, Recht and Tu, "On the sample complexity of the
linear quadratic regulator". There, each is solved many times, in a search over the robustness
margin γ and for a given split of it between A and B. Here the variables are scaled by the margin,
which makes both part of one semidefinite program.
"""

import numpy as np
from numpy.typing import ArrayLike

from mpcloop.lqr.certificates import Design, loop_gain, lyapunov_bound, not_enough, response_bound
from mpcloop.lqr.identification import Estimate
from mpcloop.lqr.programs import Responses, action_unit, cp, solved, value_of
from mpcloop.lqr.response import Response
from mpcloop.problem import Array

LEAST_NOISE = 1e-3  # in any direction, as a share of the most: stability needs a strict decrease
SLACK = 1e-6  # added to multipliers, which a solver leaves on the very edge


def robust_gain(estimate: Estimate, q: ArrayLike, r: ArrayLike) -> Design[Array]:
    """Find a static gain K = Z·X⁻¹ with one Lyapunov function xᵀX⁻¹x for all the plants."""
    (q, r), refusal = estimate.weights(q, r), not_enough(estimate, "gain")
    if np.isinf(estimate.error_a + estimate.error_b):
        return refusal
    n, m = estimate.states, estimate.actions
    x, moves = cp.Variable((n, n), symmetric=True), cp.Variable((m, n))
    z, price = action_unit(estimate) * moves, action_unit(estimate) ** 2 * r
    effort, multipliers = cp.Variable((m, m), symmetric=True), cp.Variable(2, nonneg=True)
    noise = estimate.noise / (np.linalg.norm(estimate.noise, 2) or 1) + LEAST_NOISE * np.eye(n)
    left = x - noise - cp.sum(multipliers) * np.eye(n)
    loop = estimate.a @ x + estimate.b @ z
    echo = cp.vstack([estimate.error_a * x, estimate.error_b * z])
    decrease = cp.bmat(
        [
            [left, loop, np.zeros((n, n + m))],
            [loop.T, x, echo.T],
            [np.zeros((n + m, n)), echo, _split(multipliers, n, m)],
        ]
    )
    cost = (cp.trace(q @ x) + cp.trace(price @ effort)) / (np.trace(q) + np.trace(price))
    constraints = [decrease >> 0, cp.bmat([[effort, moves], [moves.T, x]]) >> 0]
    if not solved(cp.Problem(cp.Minimize(cost), constraints)):
        return refusal

    covariance = value_of(x)
    gain, found = value_of(z) @ np.linalg.pinv(covariance), np.abs(value_of(multipliers)) + SLACK
    bound = lyapunov_bound(estimate, q, r, gain, covariance, found)
    if np.isinf(bound):
        return refusal
    return Design("certified", bound, {"covariance": covariance, "multipliers": found}, gain)


def robust_response(
    estimate: Estimate, q: ArrayLike, r: ArrayLike, length: int = 32
) -> Design[Response]:
    """Find finite impulse responses that minimise ‖Φ‖₂ / (1 − γ), where

        γ = ‖[ε_A/√α·Φx; ε_B/√(1−α)·Φu]‖∞ + ‖tail‖ < 1

    The variables are Φ / (1 − γ). A Gram matrix bounds the H∞ norm at every frequency at once.
    """
    q, r = estimate.weights(q, r)
    refusal = not_enough(estimate, f"response of {length} steps")
    n, m = estimate.states, estimate.actions
    scale, multipliers = cp.Variable(), cp.Variable(2, nonneg=True)
    phi = Responses(estimate, length, scale)
    if np.isinf(estimate.error_a + estimate.error_b):
        return refusal
    taps, peak = length * n, cp.sum(multipliers)
    joint = cp.Variable((taps + n + m,) * 2, PSD=True)
    diagonals = sum(
        cp.hstack([joint[row : row + n, row:taps], np.zeros((n, row))]) for row in range(0, taps, n)
    )
    constraints = [
        *phi.achievable,
        diagonals == peak * np.eye(n, taps),
        joint[taps : taps + n, :taps] == estimate.error_a * phi.states,
        joint[taps + n :, :taps] == estimate.error_b * phi.actions,
        joint[taps:, taps:] == _split(multipliers, n, m),
        peak + cp.sigma_max(phi.tail) <= scale - 1,
    ]
    # An interior-point step on this cone takes seconds, and the certificate needs no accuracy.
    program = cp.Problem(cp.Minimize(phi.energy(q, r)), constraints)
    if not solved(program, cp.SCS, eps=1e-4, max_iters=2500) or not value_of(scale) > 0:
        return refusal

    response, found = phi.value(float(value_of(scale))), np.abs(value_of(multipliers)) + SLACK
    gamma = loop_gain(estimate, response, found)
    bound = response_bound(estimate, q, r, response, gamma)
    if np.isinf(bound):
        return refusal
    return Design("certified", bound, {"gamma": np.array(gamma), "multipliers": found}, response)


def _split(multipliers: cp.Variable, states: int, actions: int) -> cp.Expression:
    return cp.diag(np.repeat(np.eye(2), [states, actions], axis=0) @ multipliers)
