"""S possible futures of T steps each. Every θ that is compared meets the same ones."""

from dataclasses import dataclass, replace

import numpy as np

from mpcloop.learning.fitting import innovations
from mpcloop.learning.transitions import Transitions
from mpcloop.learning.twin import Moment, Twin
from mpcloop.problem import Array, Indices, Mask

HORIZONS = 6  # in a scenario, so that what is left in store at its end counts for little
SETTLING = 0.25  # of a scenario
STRETCH = 0.5  # of the extremes: about what an exponential tail would add beyond the worst one
BLOCKS = 40  # of neighbouring rows, which the bootstrap keeps together


@dataclass(frozen=True, eq=False)
class Scenarios:
    data: Transitions
    rows: Indices  # (T, S) the logged rows that give the forecasts and the constants
    start: Array  # (S, nx)
    previous: Array  # (S, nu) the action before it, or NaN
    shift: Array  # (S, free) a draw from the uncertainty of the fit
    disturbance: Array  # (T, S, nx)
    # (T, S, PROBES + 1, ...) other disturbances, as offsets from the one above, and then that one
    # with odds that cancel theirs. A sum of costs over these is what the draw saved by luck.
    offsets: Array
    odds: Array
    settling: int = 0  # steps at the start that are not counted

    def __getitem__(self, which: Indices) -> "Scenarios":
        by_step = self.disturbance[:, which], self.offsets[:, which], self.odds[:, which]
        given = self.rows[:, which], self.start[which], self.previous[which], self.shift[which]
        return Scenarios(self.data, *given, *by_step, self.settling)

    def moment(self, t: int, which: Indices) -> Moment:
        rows = self.rows[t, which]
        return Moment(
            self.data.forecast[rows],
            self.data.constants[rows],
            self.shift[which],
            self.disturbance[t, which],
        )


def foresight(discount: float) -> float:
    """Return how many steps hold most of a discounted sum."""
    return max(2 / (1 - discount), 5) if discount < 1 else np.inf


def usual_length(twin: Twin) -> int:
    """Return enough steps for a decision to play out, but no more than count or were logged."""
    schema, discount, data = twin.equations.schema, twin.equations.discount, twin.data
    length = float(np.clip(HORIZONS * schema.horizon, 40, 300))
    if twin.endings:  # a slower θ must reach the end too, or it would look cheap
        length = max(length, min(2 * twin.endings.longest, 500))
    length = min(length, foresight(discount))
    if follows_forecasts(data) or (data.last.any() and not twin.endings):
        length = min(length, max(np.median(data.remaining), 10))
    return round(length)


def draw(twin: Twin, rng: np.random.Generator, count: int, groups: int = 0) -> Scenarios:
    """Draw futures from logged states, each on its own draw of the model.

    With `groups`, the futures come in so many equal groups. Each has one draw of the model and one
    bootstrap of the data, so groups differ as twins from other data of the same plant would.
    """
    data, noise, length = twin.data, twin.disturbances, usual_length(twin)
    group = np.arange(count) * (groups or count) // count
    weights, stretch = None, np.full(count, STRETCH)
    if groups:
        block = np.arange(len(data)) * BLOCKS // len(data)
        weights = rng.exponential(size=(groups, BLOCKS))[:, block][group]
        stretch = -STRETCH * np.log((group + 0.5) / groups)  # the tail is in doubt too
    first, opens = _starts(twin, rng, length, count, weights)
    rows = along(data, first, length)
    probes, odds = noise.probe(rng, rows, weights, stretch)
    if follows_forecasts(data):
        # Sun, wind and demand go with the forecast in ways that no draw would keep.
        shocks, disturbance = noise.innovations[rows, None], noise.errors[rows]
        odds = odds * noise.doubtful(rows)
    else:
        drawn = (odds.cumsum(axis=-1)[..., :-1] < rng.random((*rows.shape, 1))).sum(axis=-1)
        shocks = np.take_along_axis(probes, drawn[..., None, None], axis=2)
        disturbance = noise.colour(shocks[:, :, 0], rows[0])

    variances, axes = np.linalg.eigh(twin.fit.covariance)
    normal = rng.standard_normal((groups or count, len(variances)))
    shift = ((normal * np.sqrt(np.maximum(variances, 0))) @ axes.T)[group]
    # The mean error is the disturbances' business; a shift only tilts the model around it.
    disturbance = disturbance - shift @ twin.fit.mean_jacobian.T
    scenarios = _assemble(data, rows, shift, disturbance, probes - shocks, odds)
    if opens.any():
        scenarios.start[opens], scenarios.previous[opens] = twin.beginnings.draw(
            rng, data[first[opens]]
        )
    # The mean cost of a plant that never stops does not depend on where another θ left it.
    endless = twin.equations.discount == 1 and not (data.last.any() or twin.endings)
    return replace(scenarios, settling=int(SETTLING * length) * endless)


def replay(
    twin: Twin, rng: np.random.Generator, data: Transitions, first: Indices, length: int
) -> Scenarios:
    """Return what really happened from the rows `first` on: the logged disturbances, in order."""
    rows = along(data, first, min(length, data.remaining[first].max() + 1))
    errors = twin.errors(data)
    shocks = innovations(errors, data, twin.disturbances.memory)[rows, None]
    probes, odds = twin.disturbances.probe(rng, rng.integers(len(twin.data), size=rows.shape))
    shift = np.zeros((len(first), len(twin.equations.free)))
    return _assemble(data, rows, shift, errors[rows], probes - shocks, odds)


def follows_forecasts(data: Transitions) -> bool:
    return bool(np.ptp(data.present, axis=0).any())


def _starts(
    twin: Twin, rng: np.random.Generator, length: int, count: int, weights: Array | None
) -> tuple[Indices, Mask]:
    """Choose rows to start from, and say which of these runs open an episode.

    The others are evenly spread, or else drawn by each scenario's `weights`.
    """
    data, share, opens = twin.data, twin.beginnings.share(length), np.zeros(count, bool)
    # Forecasts cannot be replayed past the end of the log.
    ahead = min(length - 1, np.median(data.remaining)) if follows_forecasts(data) else 0
    starts = np.flatnonzero(data.remaining >= ahead)
    if weights is None:
        first = starts[((np.arange(count) + rng.random()) * len(starts) / count).astype(np.intp)]
    else:
        odds = weights[:, starts].cumsum(axis=1)
        first = starts[(odds < rng.random((count, 1)) * odds[:, -1:]).sum(axis=1)]
    if share:
        opens = np.diff(np.floor(share * np.arange(count + 1) + rng.random())) > 0
        if len(logged := starts[data.step[starts] == 0]):  # for the forecasts of an opening
            first[opens] = rng.choice(logged, opens.sum())
    return first, opens


def along(data: Transitions, first: Indices, length: int) -> Indices:
    """Return (T, S) rows from each `first` on. An episode's last is repeated."""
    return first + np.minimum(np.arange(length)[:, None], data.remaining[first])


def _assemble(
    data: Transitions, rows: Indices, shift: Array, disturbance: Array, offsets: Array, odds: Array
) -> Scenarios:
    offsets = np.concatenate([offsets, np.zeros_like(offsets[:, :, :1])], axis=2)
    odds = np.concatenate([odds, -odds.sum(axis=2, keepdims=True)], axis=2)
    flat = offsets.reshape(*rows.shape, -1)
    start = data.state[rows[0]], data.previous_action[rows[0]]
    return Scenarios(data, rows, *start, shift, disturbance, flat, odds)
