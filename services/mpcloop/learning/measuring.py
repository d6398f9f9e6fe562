"""What the plant paid before and after a change of θ, with no model of why."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from mpcloop.learning.scenarios import foresight
from mpcloop.learning.transitions import Transitions
from mpcloop.learning.twin import Twin
from mpcloop.problem import Array

BATCHES = 8  # of neighbouring steps, whose means count as independent
MOST_EPISODES = 20
CONFIDENCE = 0.99
TOLERATED = 0.02  # of the cost
SUSPECT = 0.5  # of the margin: a rise that is worth reporting


@dataclass(frozen=True)
class Rise:
    before: float
    after: float
    unit: str
    clear: bool  # beyond chance

    def __str__(self) -> str:
        return f"the plant paid {self.after:.4g} {self.unit}, up from {self.before:.4g}"


def measured_rise(twin: Twin, tried: Transitions, earlier: Transitions) -> Rise | None:
    """Compare `tried` with the `earlier` steps, or with the twin's own episodes if those end."""
    if by_episode := _pays_by_episode(twin):
        before, after = _episode_totals(twin, twin.data), _episode_totals(twin, tried)
        if len(before) < 2 or not len(after):
            return None
        # If nothing has changed, the few episodes since vary as the earlier ones did.
        doubt = _margin_of(before) * np.sqrt(1 + len(before) / len(after))
    else:
        before, after = twin.paid(earlier), twin.paid(tried)
        doubt = np.hypot(margin(before), margin(after))
    excess = after.mean() - before.mean() - TOLERATED * abs(before.mean())
    unit = "an episode" if by_episode else "a step"
    found = Rise(before.mean(), after.mean(), unit, clear=bool(excess > doubt))
    return found if excess > SUSPECT * doubt else None


def episodes_are_alike(twin: Twin, tried: Transitions) -> bool:
    """Say whether episodes end, and nothing but θ tells the later ones from the earlier."""
    given = np.vstack([twin.data.given, tried.given])
    return _pays_by_episode(twin) and not np.ptp(given, axis=0).any()


def margin(values: Array) -> float:
    """Return how far the mean of these successive steps may be off by chance."""
    return _margin_of(np.array([batch.mean() for batch in np.array_split(values, BATCHES)]))


def _pays_by_episode(twin: Twin) -> bool:
    """Where episodes end, a θ that pays more for a step may well pay less in all."""
    return bool(twin.endings) and foresight(twin.equations.discount) > twin.endings.longest


def _episode_totals(twin: Twin, data: Transitions) -> Array:
    """Return the discounted cost of the latest episodes that were logged with no step missing.

    Short episodes end first. So none counts that began after one which is still running.
    """
    last = np.flatnonzero(data.remaining == 0)
    first = np.r_[0, last[:-1] + 1]
    totals = np.add.reduceat(twin.paid(data) * twin.equations.discount**data.step, first)
    began, heard = data.time[first], data.time[last]
    unbroken = data.step[last] == last - first
    whole = unbroken & data.last[last]
    patience = np.max(heard - began, where=whole, initial=0)  # after which a plant has gone
    running = unbroken & ~whole & (heard >= heard.max() - patience)
    counted = np.flatnonzero(whole & (began < np.min(began, where=running, initial=np.inf)))
    return totals[counted[np.argsort(began[counted])]][-MOST_EPISODES:]


def _margin_of(samples: Array) -> float:
    error = np.std(samples, ddof=1) / np.sqrt(len(samples))
    return float(stdtrit(len(samples) - 1, CONFIDENCE) * error)
