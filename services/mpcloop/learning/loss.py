"""The loss on a fit's errors, in SciPy's form: a function of their squares.

It is Huber's, unless a state's noise is clearly bounded. The extremes then say more than the mean
does, and |e|^p finds the model several times sooner.
"""

import numpy as np

from mpcloop.problem import Array

HUBER = 4.0  # deviations
POWERS = np.array([2.0, 4.0, 8.0])


class Loss:
    """For n·nx scaled `errors` (n, nx), followed by `priors` plain squares."""

    def __init__(self, errors: Array, priors: int, sharpen: bool) -> None:
        shapes = [_best_power(column) if sharpen else (2.0, 1.0) for column in errors.T]
        half, weight = np.tile(np.transpose(shapes) / [[2], [1]], len(errors))
        self._half, self._weight = np.r_[half, np.ones(priors)], np.r_[weight, np.ones(priors)]
        self._robust = np.r_[half == 1, np.zeros(priors, bool)]

    def __call__(self, squares: Array) -> Array:
        """Return the loss and its first two derivatives."""
        loss = np.array([squares, np.ones_like(squares), np.zeros_like(squares)])
        far = self._robust & (squares > HUBER**2)
        size = np.sqrt(squares[far])
        loss[:, far] = 2 * HUBER * size - HUBER**2, HUBER / size, -HUBER / size**3 / 2
        sharp = self._half > 1
        z, k = squares[sharp], self._half[sharp]
        loss[:, sharp] = self._weight[sharp] * [z**k / k, z ** (k - 1), (k - 1) * z ** (k - 2)]
        return loss


def _best_power(errors: Array) -> tuple[float, float]:
    """Return the power whose estimate varies least, and the weight that makes it a likelihood."""
    size = np.abs(errors)[:, None]
    variance = np.mean(size**2)
    gaussian = 3 - 1.65 * np.sqrt(24 / len(errors))  # a kurtosis that 1 in 100 samples is below
    if variance < 0.5 or np.mean(size**4) > gaussian * variance**2:
        return 2.0, 1.0
    curvature = (POWERS - 1) * np.mean(size ** (POWERS - 2), axis=0)
    scatter = np.mean(size ** (2 * POWERS - 2), axis=0)
    best = np.argmin(scatter / curvature**2)
    return POWERS[best], curvature[best] / scatter[best]
