"""Set aside what must not be learned from: glitches, stuck sensors, and a plant that is no more."""

from dataclasses import replace

import numpy as np

from mpcloop.learning.equations import Equations
from mpcloop.learning.fitting import fit_model, noise_floor
from mpcloop.learning.transitions import Transitions
from mpcloop.problem import Array, Mask

GLITCH = 6.0  # times the largest ordinary deviation
ABSURD = 1000.0  # times the next largest cost, at the end of an episode
SHORTEST = 20  # transitions on either side of a change
SPLITS = 40  # places at which a change is looked for
RECURRENCES = 3  # of unusual errors, for them to be a habit of the plant


def without_glitches(equations: Equations, data: Transitions) -> Transitions:
    """Drop transitions whose states cannot be believed, and forget costs that cannot."""
    errors, terms = equations.evaluate(data, equations.schema.theta_initial)
    kept = np.isfinite(errors).all(axis=1) & np.isfinite(terms).all(axis=1)
    for moves in equations.difference(data.next_state, data.state).T:
        kept &= ~glitches(moves)
    excess = np.where(kept, data.cost - terms.sum(axis=1), np.nan)
    wrong = glitches(np.where(data.terminal, np.nan, excess)) | _absurd_ending(data, excess)
    return replace(data, cost=np.where(wrong | np.isinf(data.cost), np.nan, data.cost))[kept]


def without_stuck_sensors(data: Transitions) -> Transitions:
    """Drop transitions in which a reading was frozen, and the jump with which it came back."""
    sensors = zip(data.state.T, data.next_state.T, strict=True)
    stuck = np.any([frozen(before, after) for before, after in sensors], axis=0)
    return data[~(stuck | (np.roll(stuck, 1) & (data.run_length > 0)))]


def glitches(values: Array) -> Mask:
    """Find the few values that dwarf all the others. What happens more often is real."""
    known = values[np.isfinite(values)]
    few = max(4, len(known) // 1000)
    if len(known) <= 2 * few:
        return np.zeros(len(values), bool)
    middle = np.median(known)
    ordinary = np.sort(np.abs(known - middle))[-few - 1]
    return np.abs(values - middle) > GLITCH * ordinary


def _absurd_ending(data: Transitions, excess: Array) -> Mask:
    """A reward or a failure is meant to dwarf a step's cost, but not all the other endings too."""
    sizes = np.nan_to_num(np.abs(excess), posinf=0) * data.terminal
    if data.terminal.sum() < 2:
        return np.zeros(len(data), bool)
    others = np.r_[np.sort(sizes)[-2], np.abs(data.cost[~data.terminal & np.isfinite(data.cost)])]
    return sizes > ABSURD * others.max()


def frozen(before: Array, after: Array) -> Mask:
    """Find readings that repeat for longer than this sensor's habits allow."""
    still = before == after
    starts = still & ~np.r_[False, still[:-1]]
    if still.all() or not still.any():
        return np.zeros(len(still), bool)
    # Each run counts once, so that a long fault does not make repeats look usual.
    chance = starts.sum() / (1 + (~still).sum() + starts.sum())
    run = np.cumsum(starts)
    length = np.bincount(run[still], minlength=run[-1] + 1)[run]
    stuck = still & (starts.sum() * chance ** (length - 1.0) < 1e-4)
    for end in (after.min(), after.max()):
        if (starts & (after == end)).sum() >= 3:  # an empty tank, not a fault
            stuck &= after != end
    return stuck


def since_last_change(equations: Equations, data: Transitions, start: Array) -> Transitions:
    """Return the transitions since the model's errors last changed their law for good."""
    while len(data) >= 2 * SHORTEST:
        errors, _ = equations.evaluate(data, fit_model(equations, data, start).theta)
        floor = noise_floor(equations, data, 0.05)
        errors = _tamed(errors, floor)
        lagged = np.where(data.run_length[:, None] > 0, np.roll(errors, 1, axis=0), 0)
        causes = np.c_[data.state, data.action, data.present, lagged][data.by_time]
        later = _rows_after_change(causes, errors[data.by_time], floor)
        if not later or _is_an_ending(data.latest(later)):
            break
        data = data.latest(later)
    return data


def _tamed(errors: Array, floor: Array) -> Array:
    """A few huge errors, as at a stop that the model lacks, must not pass for a law."""
    middle = np.median(errors, axis=0)
    reach = GLITCH * np.maximum(1.5 * np.median(np.abs(errors - middle), axis=0), floor)
    return np.clip(errors, middle - reach, middle + reach)


def _is_an_ending(recent: Transitions) -> bool:
    """The steps into one goal or one crash may well follow another law, but it does not last."""
    ends = np.flatnonzero(recent.terminal[recent.by_time])
    return len(ends) == 1 and 2 * ends[0] >= len(recent)


def _rows_after_change(causes: Array, errors: Array, floor: Array) -> int:
    """Test, by likelihood ratio, one linear law for the errors against two in succession."""
    count, width = len(errors), causes.shape[1] + 1
    shortest = max(SHORTEST, 4 * width)
    if count < 2 * shortest:
        return 0
    scaled = (causes - causes.mean(axis=0)) / np.maximum(causes.std(axis=0), 1e-12)
    table = np.c_[np.ones(count), scaled, errors]

    def law(rows: Array) -> tuple[np.ndarray, Array]:
        gram = rows.T @ rows
        cross = gram[:width, width:]
        weights = np.linalg.solve(gram[:width, :width] + 1e-6 * np.eye(width), cross)
        left = gram.diagonal()[width:] - (cross * weights).sum(axis=0)
        return weights, np.maximum(left / len(rows), floor**2)

    def gain(split: int) -> float:
        before, after, share = law(table[:split])[1], law(table[split:])[1], split / count
        # A plant that has merely become quiet is still described by the older data.
        separate = share * np.log(before) + (1 - share) * np.log(after)
        common = np.log(share * before + (1 - share) * after)
        return count / 2 * (np.log(whole) - np.where(after > before, separate, common)).max()

    whole = law(table)[1]
    splits = np.linspace(shortest, count - shortest, SPLITS).astype(int)
    best = int(np.argmax([gain(split) for split in splits]))
    around = splits[max(best - 1, 0)], splits[min(best + 1, SPLITS - 1)]
    split = max(np.linspace(*around, SPLITS // 2).astype(int), key=gain)
    if gain(split) <= 40 + 1.5 * width * np.log(count):
        return 0
    left = errors - table[:, :width] @ law(table[:split])[0]
    return 0 if _recurs(np.maximum(left**2, floor**2), count - split) else count - split


def _recurs(squares: Array, later: int) -> bool:
    """Say whether errors like the `later` ones came and went before, as at every landing."""
    earlier = squares[len(squares) % later : -later].reshape(-1, later, squares.shape[1])
    if len(earlier) < 2 * RECURRENCES:
        return False
    levels = earlier.mean(axis=1)
    usual = np.median(levels, axis=0)
    excess = squares[-later:].mean(axis=0) / usual - 1
    worst = np.argmax(excess)
    alike = levels[:, worst] / usual[worst] - 1 > excess[worst] / 3
    return (alike[:-1] & ~alike[1:]).sum() >= RECURRENCES
