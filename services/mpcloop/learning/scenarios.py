"""S possible futures of T steps each. Every θ that is compared meets the same ones."""

from dataclasses import dataclass

import numpy as np

from mpcloop.learning.fitting import innovations
from mpcloop.learning.transitions import Indices, Transitions
from mpcloop.learning.twin import Moment, Twin
from mpcloop.problem import Array

BLOCKS = 40  # of neighbouring rows, which the bootstrap keeps together


@dataclass(frozen=True, eq=False)
class Scenarios:
    data: Transitions
    rows: Indices  # (T, S) the logged rows that give the forecasts and the constants
    start: Array  # (S, nx)
    shift: Array  # (S, free) a draw from the uncertainty of the fit
    disturbance: Array  # (T, S, nx)
    # (T, S, PROBES + 1, ...) other disturbances, as offsets from the one above, and then that one
    # with odds −1. A sum of costs over these is what the draw saved by luck.
    offsets: Array
    odds: Array

    def moment(self, t: int, which: Indices) -> Moment:
        rows = self.rows[t, which]
        return Moment(
            self.data.forecast[rows],
            self.data.constants[rows],
            self.shift[which],
            self.disturbance[t, which],
        )


def usual_length(twin: Twin) -> int:
    """Return enough steps for a decision to play out, but no more than count or were logged."""
    schema, data = twin.equations.schema, twin.data
    length = float(np.clip(2 * schema.horizon, 40, 200))
    if schema.discount < 1:
        length = min(length, max(2 / (1 - schema.discount), 5))
    if schema.forecasts.size or data.last.any():
        length = min(length, max(np.median(data.remaining), 10))
    return round(length)


def draw(twin: Twin, rng: np.random.Generator, count: int, groups: int = 0) -> Scenarios:
    """Draw futures from logged states, each on its own draw of the model.

    With `groups`, the futures come in so many equal groups. Each has one draw of the model and one
    bootstrap of the data, so groups differ as twins from other data of the same plant would.
    """
    data, length = twin.data, usual_length(twin)
    kinds = groups or count
    group = np.arange(count) * kinds // count
    weights = None
    # Forecasts cannot be replayed past the end of the log.
    ahead = min(length - 1, np.median(data.remaining)) if data.present.size else 0
    starts = np.flatnonzero(data.remaining >= ahead)
    if groups:
        block = np.arange(len(data)) * BLOCKS // len(data)
        weights = rng.exponential(size=(groups, BLOCKS))[:, block][group]
        odds = weights[:, starts].cumsum(axis=1)
        first = starts[(odds < rng.random((count, 1)) * odds[:, -1:]).sum(axis=1)]
    else:
        first = starts[((np.arange(count) + rng.random()) * len(starts) / count).astype(np.intp)]
    rows = _along(data, first, length)
    probes, odds = twin.disturbances.probe(rng, rows, weights)
    drawn = (odds.cumsum(axis=-1)[..., :-1] < rng.random((*rows.shape, 1))).sum(axis=-1)
    shocks = np.take_along_axis(probes, drawn[..., None, None], axis=2)

    variances, axes = np.linalg.eigh(twin.fit.covariance)
    normal = rng.standard_normal((kinds, len(variances)))
    shift = ((normal * np.sqrt(np.maximum(variances, 0))) @ axes.T)[group]
    # The mean error is the disturbances' business; a shift only tilts the model around it.
    disturbance = (
        twin.disturbances.colour(shocks[:, :, 0], first) - shift @ twin.fit.mean_jacobian.T
    )
    return _assemble(data, rows, shift, disturbance, probes - shocks, odds)


def replay(
    twin: Twin, rng: np.random.Generator, data: Transitions, first: Indices, length: int
) -> Scenarios:
    """Return what really happened from the rows `first` on: the logged disturbances, in order."""
    rows = _along(data, first, min(length, data.remaining[first].max() + 1))
    errors = twin.errors(data)
    shocks = innovations(errors, data, twin.disturbances.memory)[rows, None]
    probes, odds = twin.disturbances.probe(rng, rng.integers(len(twin.data), size=rows.shape))
    shift = np.zeros((len(first), len(twin.equations.free)))
    return _assemble(data, rows, shift, errors[rows], probes - shocks, odds)


def _along(data: Transitions, first: Indices, length: int) -> Indices:
    return first + np.minimum(np.arange(length)[:, None], data.remaining[first])


def _assemble(
    data: Transitions, rows: Indices, shift: Array, disturbance: Array, offsets: Array, odds: Array
) -> Scenarios:
    offsets = np.concatenate([offsets, np.zeros_like(offsets[:, :, :1])], axis=2)
    odds = np.concatenate([odds, -np.ones_like(odds[:, :, :1])], axis=2)
    flat = offsets.reshape(*rows.shape, -1)
    return Scenarios(data, rows, data.state[rows[0]], shift, disturbance, flat, odds)
