"""Least squares for A and B from n transitions, and bootstrap bounds on its errors.

The bootstrap keeps the states and actions, and multiplies each transition's residual by a fresh
normal number (a wild bootstrap). So it needs no model of the policy that made the data, nor noise
of one size. It does need disturbances that are independent from step to step.
"""

import numpy as np
from numpy.typing import ArrayLike

from mpcloop.lqr import arguments as check
from mpcloop.lqr.system import System, root
from mpcloop.problem import Array, InputError

RESAMPLES = 2000
BLOCK = 1000  # transitions, to bound memory


class Estimate(System):
    """A model whose A and B are wrong by at most `error_a` and `error_b`, in the spectral norm."""

    def __init__(
        self, a: ArrayLike, b: ArrayLike, error_a: float, error_b: float, noise: ArrayLike = 1.0
    ) -> None:
        super().__init__(a, b, noise)
        self.error_a = check.magnitude(error_a, "error_a", infinite=True).item()
        self.error_b = check.magnitude(error_b, "error_b", infinite=True).item()

    def covers(self, system: System) -> bool:
        """Say whether the bounds hold for this system."""
        return bool(
            np.linalg.norm(system.a - self.a, 2) <= self.error_a
            and np.linalg.norm(system.b - self.b, 2) <= self.error_b
        )


def identify(
    states: ArrayLike,
    actions: ArrayLike,
    next_states: ArrayLike,
    confidence: float = 0.95,
    seed: int | np.random.Generator | None = 0,
) -> Estimate:
    """Fit one row for each transition. Both bounds hold together with the given `confidence`.

    They are infinite if the data leave some direction open, as feedback with no probing does.
    """
    x = check.matrix(states, "states")
    causes = np.hstack([x, check.matrix(actions, "actions", len(x))])
    effects = check.matrix(next_states, "next_states", *x.shape)
    if not 0.5 <= check.vector(confidence, "confidence", 1).item() <= 1 - 2 / RESAMPLES:
        raise InputError("confidence", f"expected 0.5 to {1 - 2 / RESAMPLES}, got {confidence}")
    (count, width), size = causes.shape, x.shape[1]

    norms = np.linalg.norm(causes, axis=0)
    norms[norms == 0] = 1
    influence = np.linalg.pinv(causes / norms, rtol=1e-9).T / norms
    fit = effects.T @ influence
    residuals, leverage = effects - causes @ fit.T, np.sum(causes * influence, axis=1)
    noise = residuals.T @ residuals / max(count - width, 1)
    errors = [np.inf, np.inf]
    if round(leverage.sum()) == width and count >= 2 * width and leverage.max() < 1 - 1e-9:
        # A fit is drawn towards its own data. These are the errors of fits that left each row out.
        left_out = residuals / (1 - leverage[:, None])
        draws = _refit_errors(left_out, influence, np.random.default_rng(seed))
        errors = [
            float(np.quantile(np.linalg.matrix_norm(part, ord=2), (1 + confidence) / 2))
            for part in np.split(draws, [size], axis=-1)
        ]
    return Estimate(fit[:, :size], fit[:, size:], errors[0], errors[1], noise)


def _refit_errors(residuals: Array, influence: Array, rng: np.random.Generator) -> Array:
    """Return (RESAMPLES, nx, nx + nu). Each is a normal sum over the rows, so is drawn directly."""
    shape = residuals.shape[1], influence.shape[1]
    covariance = np.zeros((shape[0] * shape[1],) * 2)
    for start in range(0, len(residuals), BLOCK):
        rows = slice(start, start + BLOCK)
        scores = (residuals[rows, :, None] * influence[rows, None]).reshape(-1, len(covariance))
        covariance += scores.T @ scores
    draws = rng.standard_normal((RESAMPLES, len(covariance))) @ root(covariance)
    return draws.reshape(-1, *shape)
