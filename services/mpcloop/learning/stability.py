"""The closed loop at a problem's declared steady state, linearised, on M bootstrapped models.

    [x⁺]   [A + B·du/dx   B·du/du₋] [x ]
    [u ] = [    du/dx       du/du₋] [u₋]

A and B are the slopes of the twin, with its fitted parameters drawn from their uncertainty.
"""

from dataclasses import replace

import casadi as ca
import numpy as np

from mpcloop.learning.twin import Twin
from mpcloop.problem import Array
from mpcloop.problem.symbols import holds

MODELS = 100
UNSTABLE = 1 + 1e-6  # a state that only counts, such as a meter, has a pole at exactly 1
SURELY = 0.9  # of the models
NUDGE = 1e-4  # in ordinary moves


class Stability:
    """With no declared steady state, it objects to nothing."""

    def __init__(self, twin: Twin, rng: np.random.Generator) -> None:
        self._twin, self._model = twin, twin.equations.model
        self._point: tuple[Array, ...] = self._model.steady_state or ()
        if self._point:
            self._constants = rng.choice(twin.data.constants, MODELS)
            inputs = self._model.dynamics.sx_in()
            moving = ca.vertcat(*inputs[:2])
            jacobian = ca.jacobian(self._model.dynamics(*inputs), moving)
            self._linear = not holds(jacobian, moving)
            slopes = self._model_slopes(ca.Function("slopes", inputs, [jacobian]), rng)
            slopes += self._missing_slopes()
            self._a, self._b = np.split(slopes, [len(self._point[0])], axis=-1)

    def objection(self, theta: Array) -> str | None:
        """Return why θ must be refused, if it must."""
        if not self._point:
            return None
        radii = self.radii(theta)
        if np.isnan(radii).any():
            return "cannot be solved and linearised at the steady state"
        if radii.max() <= UNSTABLE:
            return None
        return (
            f"unstable at the steady state on {(radii > UNSTABLE).sum()} of {MODELS} bootstrapped"
            f" models: the spectral radius reaches {radii.max():.4f}"
        )

    def rescues(self, theta: Array, current: Array) -> bool:
        """Say whether θ holds a plant whose cost would grow without end under the `current` one.

        A slow divergence looks cheap in any short run. It follows from the linearisation only
        where the dynamics are linear and no limit steps in.
        """
        schema = self._model.schema
        if not self._point or schema.limits or self.objection(theta):
            return False
        diverges = np.sqrt(schema.discount) * self.radii(current) > UNSTABLE
        return bool(self._linear and diverges.mean() >= SURELY)

    def radii(self, theta: Array) -> Array:
        """Return the closed loop's spectral radius on each model; NaN where there is none."""
        state, action, forecast = self._point
        solution = self._twin.equations.continuous.solve_batch(
            np.tile(state, (MODELS, 1)),
            forecast=forecast[None],
            theta=theta,
            previous_action=action,
            constants=self._constants,
            gradients=True,
        )
        gain, lag, a, b = solution.daction_dstate, solution.daction_dprevious, self._a, self._b
        loops = np.block([[a + b @ gain, b @ lag], [gain, lag]])
        radii, known = np.full(MODELS, np.nan), np.isfinite(loops).all(axis=(1, 2))
        radii[known] = np.abs(np.linalg.eigvals(loops[known])).max(axis=1)
        return radii

    def _model_slopes(self, slopes: ca.Function, rng: np.random.Generator) -> Array:
        """Return [A B] of the declared dynamics, (M, nx, nx + nu)."""
        fit, free, schema = self._twin.fit, self._twin.equations.free, self._model.schema
        variances, axes = np.linalg.eigh(fit.covariance)
        normal = rng.standard_normal((MODELS, len(free)))
        thetas = np.tile(fit.theta, (MODELS, 1))
        thetas[:, free] += (normal * np.sqrt(np.maximum(variances, 0))) @ axes.T
        thetas = np.clip(thetas, schema.theta_lower, schema.theta_upper)
        pairs = zip(thetas, self._constants, strict=True)
        return np.array([slopes(*self._point, theta, given).full() for theta, given in pairs])

    def _missing_slopes(self) -> Array:
        """Return [A B] of what the data show and the declared dynamics leave out."""
        twin, (state, action, forecast) = self._twin, self._point
        steps = NUDGE * np.r_[twin.state_scale, twin.equations.action_scale(twin.data)]
        points = np.r_[state, action] + np.vstack([np.diag(steps), -np.diag(steps)])
        probes = replace(
            twin.data[np.zeros(len(points), np.intp)],
            state=points[:, : len(state)].copy(),
            action=points[:, len(state) :].copy(),
            forecast=np.tile(forecast, (len(points), 1, 1)),
        )
        missing = twin.equations.evaluate(probes, twin.fit.theta)[0] - twin.errors(probes)
        up, down = np.split(missing, 2)
        return (up - down).T / (2 * steps)
