"""Is the model good for control? With T = V*, an MPC is optimal if this is the same everywhere:

    E[V*(s⁺) | s, a] − V*(f(s, a))

Where it is not, another f may make it so. The most likely one moves each prediction least, in
deviations of the noise, and never beyond the noise's reach.
"""

import numpy as np

from mpcloop.assessment.findings import Remedy, Spread
from mpcloop.dp import Grid, Result
from mpcloop.problem import Array

PAIRS = 600
RAYS, ALONG = 24, 33
CONSTANTS = 21  # that are tried


def spread(
    grid: Grid, best: Result, theta: Array, visited: Array, noise: Array, rng: np.random.Generator
) -> Spread:
    states, actions = rng.choice(visited, PAIRS), rng.choice(grid.search.scanned, PAIRS)
    following, expected = grid.outlook(best, states, actions)
    model = grid.model.dynamics.map(PAIRS)
    predicted = model(states.T, actions.T, grid.forecast, theta, grid.constants).full().T
    values = expected - grid.lattice.interpolate(best.values, predicted)
    noise = noise - noise.mean(axis=0)
    noisy = (noise.std(axis=0) > 1e-3 * grid.lattice.spacing).any()
    return Spread(
        following, values, _remedy(grid, best, following, expected, noise, rng) if noisy else None
    )


def _remedy(
    grid: Grid, best: Result, mean: Array, expected: Array, noise: Array, rng: np.random.Generator
) -> Remedy:
    """Walk from the mean towards extreme disturbances, until V* crosses the wanted level."""
    scaled = noise / grid.lattice.spacing
    white = scaled @ np.linalg.pinv(np.linalg.qr(scaled, "r"), 1e-3)
    ends = np.unique((white @ rng.standard_normal((noise.shape[1], RAYS))).argmax(axis=0))
    points = mean[:, None, None] + np.linspace(0, 1, ALONG)[:, None] * noise[ends, None]
    excess = expected[:, None, None] - grid.lattice.interpolate(best.values, points)
    lengths, pairs = np.linalg.norm(white[ends], axis=1), np.arange(len(mean))

    def attempt(constant: float) -> tuple[tuple[float, float], Remedy]:
        before, after = excess[..., :-1] - constant, excess[..., 1:] - constant
        places = np.arange(ALONG - 1) + np.nan_to_num(before / (before - after))
        shares = np.where(before * after <= 0, places / (ALONG - 1), np.inf).min(axis=2)
        ray = (shares * lengths).argmin(axis=1)
        share = np.where(shares[pairs, ray] < np.inf, shares[pairs, ray], np.nan)
        found = Remedy(constant, share[:, None] * noise[ends[ray]], np.isfinite(share).mean())
        return (-found.share, np.nansum((share * lengths[ray]) ** 2)), found

    constants = np.quantile(excess[:, 0, 0], np.linspace(0, 1, CONSTANTS)).tolist()
    return min(map(attempt, [0.0, *constants]), key=lambda tried: tried[0])[1]
