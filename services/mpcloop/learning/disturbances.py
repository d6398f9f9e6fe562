"""The law of what the model cannot predict, learned from its errors w:

    w_t = Σ_l memory_l · w_{t−l} + e_t

The law of e_t is that of the logged ones. Where there are forecasts, it is that of the steps whose
forecast looked alike, which keeps what goes with the weather or the time of day.
"""

from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from mpcloop.learning.equations import PROBES
from mpcloop.learning.fitting import fit_memory, innovations, lagged
from mpcloop.learning.transitions import Transitions
from mpcloop.problem import Array, Indices, Mask

ANALOGUES = 64
EXTREMES = 2  # on each side of each state's errors
# Strata of the errors, ranked by size. They narrow towards the rare ones that break limits.
EDGES = 1 - np.linspace(1, 0, PROBES + 1) ** 2.5
RARE = 5  # of the strata, which hold the largest 5% of the errors


class Disturbances:
    def __init__(self, errors: Array, data: Transitions, fitted: float = 0.0) -> None:
        """`fitted` parameters for each state made these errors smaller than new ones will be."""
        self.errors, self._data = errors, data
        self.memory = fit_memory(errors, data)
        self.innovations = innovations(errors, data, self.memory)
        ranked = np.sort(self.innovations, axis=0)
        inner = min(EXTREMES, len(ranked) // 4)
        self._excess = self.innovations - np.clip(
            self.innovations, ranked[inner], ranked[-inner - 1]
        )
        mean = self.innovations.mean(axis=0)
        self._fresh = mean + (self.innovations - mean) * (1 + min(fitted / len(errors), 0.5))
        self._past = lagged(errors, data)

    def probe(
        self,
        rng: np.random.Generator,
        rows: Indices,
        weights: Array | None = None,
        stretch: Array | float = 0.0,
    ) -> tuple[Array, Array]:
        """Return `PROBES` values of e that stand for its whole law, and their odds.

        They have the shapes (T, S, PROBES, nx) and (T, S, PROBES) for logged `rows` (T, S).
        `weights` (S, n) says how much each logged row counts. Worse may come than was ever logged,
        so the most extreme errors go further out, by `stretch` (S,) times their lead on the rest.
        """
        pools = self._pools
        ranks = EDGES[:-1] + np.diff(EDGES) * rng.random((*rows.shape, PROBES))
        places = np.minimum(ranks * pools.shape[1], pools.shape[1] - 1).astype(np.intp)
        picks = pools[rows[..., None] % len(pools), places]
        odds = np.broadcast_to(np.diff(EDGES), picks.shape)
        if weights is not None:
            odds = odds * weights[np.arange(rows.shape[1])[:, None], picks]
        probes = self._fresh[picks] + np.reshape(stretch, (-1, 1, 1)) * self._excess[picks]
        return probes, odds / odds.sum(axis=-1, keepdims=True)

    def doubtful(self, rows: Indices) -> Mask:
        """Say which probes (T, S, PROBES) a replay of the logged `rows` cannot do without.

        A replay meets ordinary errors often enough, and as they really came: sensor noise, for one,
        is undone a step later. It meets the rare ones by chance.
        """
        pools = self._pools
        border = pools[rows % len(pools), int(EDGES[-1 - RARE] * pools.shape[1])]
        rare = self._size[rows] >= self._size[border]
        return rare[..., None] | (np.arange(PROBES) >= PROBES - RARE)

    def colour(self, shocks: Array, starts: Indices) -> Array:
        """Turn e (T, S, nx) into w, carrying on from the logged past of the rows `starts`."""
        if not self.memory.any():
            return shocks
        lags = len(self.memory)
        path = np.concatenate([self._past[::-1, starts], shocks])
        for t in range(len(shocks)):
            path[t + lags] += (self.memory[::-1, None] * path[t : t + lags]).sum(axis=0)
        return path[lags:]

    @cached_property
    def _size(self) -> Array:
        return (_standardised(self.innovations) ** 2).sum(axis=1)

    @cached_property
    def _pools(self) -> Indices:
        """For each row, or once for all, the rows to draw from, from mild to extreme."""
        size = self._size
        forecasts = _standardised(self._data.forecast.reshape(len(size), -1))
        if len(size) < 2 * ANALOGUES or not forecasts.any():
            return np.argsort(size)[None]
        shapes = np.linalg.eigh(forecasts.T @ forecasts)[1][:, -6:]
        points = forecasts @ shapes
        # Equal forecasts are told apart by time, so that they do not all share one pool.
        points = np.c_[points, np.linspace(0, 1e-3, len(size))]
        alike = KDTree(points).query(points, ANALOGUES)[1]
        return np.take_along_axis(alike, np.argsort(size[alike], axis=1), axis=1)


def _standardised(values: Array) -> Array:
    varies = np.ptp(values, axis=0) > 0
    return varies * (values - values.mean(axis=0)) / np.where(varies, values.std(axis=0), 1)
