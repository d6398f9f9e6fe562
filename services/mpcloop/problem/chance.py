"""Limits that must hold with a given probability.

The state's covariance under the feedback u = K x is carried along the plan as further states,

    Σ₀ = 0,    Σ⁺ = (A + B K) Σ (A + B K)ᵀ + F Fᵀ,

with A and B taken at the plan. A row h is tightened by z·√(G Σ Gᵀ), where G is its slope under that
feedback and z the normal quantile. Gradients are exact, since the solver sees all of this.
"""

from dataclasses import replace
from statistics import NormalDist

import casadi as ca
import numpy as np

from mpcloop.problem.declarations import Declarations, Parameter, Relation
from mpcloop.problem.errors import ProblemError
from mpcloop.problem.fields import Array
from mpcloop.problem.schema import Learnable, Role
from mpcloop.problem.symbols import column

FITTED_NOISE = "noise.factor"
MOST_STATES = 12  # the covariance has n(n + 1)/2 entries
BLUR = 1e-2  # of the noise: keeps the root smooth where a row has no spread yet


def with_fitted_noise(d: Declarations) -> Declarations:
    """Where no noise is declared, its factor F becomes a part of θ for the learner to fit."""
    if all(row.probability is None for row in d.relations):
        return d
    n = d.x.numel()
    if d.disturbances:
        raise ProblemError("a problem has either disturbance() or limits with a probability")
    if n > MOST_STATES:
        raise ProblemError(f"limits with a probability allow {MOST_STATES} states, not {n}")
    if d.noise:
        return d
    zeros, role = np.zeros(n * n), Learnable(Role.NOISE_FACTOR, False)
    factor = Parameter(
        ca.SX.sym(FITTED_NOISE, n, n), (n, n), zeros, zeros - np.inf, zeros + np.inf, role
    )
    return replace(d, parameters=d.parameters | {FITTED_NOISE: factor})


class Spread:
    """`entries` are those of Σ over the noise's size squared, and `following` their next values."""

    def __init__(self, d: Declarations, dynamics: ca.SX, rest: tuple[Array, ...]) -> None:
        self._d, self.entries, self.following = d, column([]), column([])
        if all(row.probability is None for row in d.relations):
            return
        if d.noise:
            parts = [d.noise.get(name, 0 * state.flat) for name, state in d.states.items()]
            factor = ca.diag(column(parts))
        else:
            factor = d.parameters[FITTED_NOISE].symbol
        self._size = ca.sqrt(ca.sumsqr(factor) + 1e-100)
        self._gain = _feedback(d, dynamics, rest) if d.feedback is None else d.feedback
        if np.shape(self._gain) != (d.u.numel(), d.x.numel()):
            raise ProblemError(f"the feedback must have the shape {d.u.numel(), d.x.numel()}")
        lower = ca.SX.sym("spread", ca.Sparsity.lower(d.x.numel()))
        self._matrix, closed = ca.tril2symm(lower), self._slope(dynamics)
        following = closed @ self._matrix @ closed.T + factor @ factor.T / self._size**2
        self.entries = column(lower.nonzeros())
        self.following = column(ca.project(following, lower.sparsity()).nonzeros())

    def margin(self, row: Relation) -> ca.SX:
        if row.probability is None:
            return ca.SX(0)
        slope = self._slope(row.h)
        variance = ca.bilin(self._matrix, slope.T, slope.T)
        blurred = variance**2 + (BLUR**2 * ca.sumsqr(slope)) ** 2 + 1e-200
        return NormalDist().inv_cdf(row.probability) * self._size * ca.sqrt(ca.sqrt(blurred))

    def _slope(self, expression: ca.SX) -> ca.SX:
        d = self._d
        by_action = ca.jacobian(expression, d.u) + ca.jacobian(expression, d.change)
        return ca.jacobian(expression, d.x) + by_action @ ca.sparsify(ca.DM(self._gain))


def _feedback(d: Declarations, dynamics: ca.SX, rest: tuple[Array, ...]) -> Array:
    """The gain of the problem's linear-quadratic model, over its horizon."""
    z, n = column([d.x, d.u]), d.x.numel()
    curvature = ca.hessian(sum(d.costs.values(), ca.SX(0)), z)[0]
    model = ca.Function(
        "model", [d.x, d.u, d.p, d.theta, d.c, d.change], [ca.jacobian(dynamics, z), curvature]
    )
    slopes, weights = (matrix.full() for matrix in model(*rest, 1, 0))
    if not np.isfinite(slopes).all() or not np.isfinite(weights).all():
        raise ProblemError("limits with a probability need steady_state(), or noise(feedback=...)")
    values, vectors = np.linalg.eigh(weights)
    weights = (vectors * np.maximum(values, 1e-3 * np.abs(values).max() or 1.0)) @ vectors.T
    cost_to_go = weights[:n, :n]
    for _ in range(d.horizon):
        joint = weights + d.discount * slopes.T @ cost_to_go @ slopes
        gain = -np.linalg.solve(joint[n:, n:], joint[n:, :n])
        cost_to_go = joint[:n, :n] + joint[:n, n:] @ gain
    return gain
