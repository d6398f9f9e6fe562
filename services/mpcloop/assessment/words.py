"""An assessment's answers, in plain words."""

import math

import numpy as np

from mpcloop.assessment.findings import FITTED, TUNED, Assessment, Estimate, Optimum

LITTLE = 0.02  # of the cost
COARSE = 0.1  # a grid is too coarse if halving it changes the optimum by this share


def summary(found: Assessment) -> list[str]:
    """Return the verdict, and then the other answers, a sentence or two each."""
    return [verdict(found), learning(found), horizon(found), *_troubles(found), *found.notes]


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def with_error(estimate: Estimate) -> str:
    """Show no more digits than the error leaves a meaning."""
    value, error = estimate.value, estimate.error
    if not 1e-9 * abs(value) < error < math.inf or error < 1e-12:
        return number(value)
    digits = max(0, 1 - math.floor(math.log10(error)))
    return f"{value:z,.{digits}f} ± {error:,.{digits}f}"


def percent(share: float) -> str:
    return "0%" if not share else "under 0.1%" if share < 1e-3 else f"{100 * share:.3g}%"


def verdict(found: Assessment) -> str:
    name, cost, gain = found.in_force, found.costs[found.in_force], found.gains[TUNED]
    if not math.isfinite(cost.value):
        return f"The {name} θ's closed loop runs away or becomes NaN, so it has no cost to give."
    if (optimum := found.optimum) and trusted(found):
        own, best = optimum.costs[name], optimum.cost.value
        figures = f"the {name} θ costs {number(own)} against an optimum of {number(best)}"
        if own - best <= LITTLE * abs(own):
            return f"There is little to gain: {figures}."
        return f"There is a real gap: {figures}, so {_share(own - best, own)} could be saved."
    figures = f"the {name} θ costs {with_error(cost)}"
    if gain.value + gain.error <= LITTLE * abs(cost.value):
        return f"Learning finds little to gain: {figures}, and no θ was found that is much better."
    if gain.value <= gain.error:
        return f"It is not clear that learning pays: {figures}, and the gain is within its error."
    return f"Learning should pay: {figures}, and {_share(gain.value, cost.value)} could be saved."


def trusted(found: Assessment) -> bool:
    """Whether to judge by the grid: it is fine enough, and the simulations bear it out."""
    if found.optimum is None:
        return False
    best, own = found.optimum.cost, found.optimum.costs[found.in_force]
    beaten = min(cost.value + 2 * cost.error for cost in found.costs.values())
    slack, simulated = COARSE * abs(best.value), found.costs[found.in_force]
    if not abs(own - simulated.value) <= 2 * simulated.error + COARSE * abs(own):
        return False
    return best.error <= max(slack, COARSE * (own - best.value)) and best.value - slack <= beaten


def learning(found: Assessment) -> str:
    fitted, tuned = (found.gains[name] for name in (FITTED, TUNED))
    if not tuned.value > max(tuned.error, LITTLE / 20 * abs(found.costs[TUNED].value)):
        return f"Tuning found no θ that is clearly better than the {found.in_force} one."
    fit = f"saves {with_error(fitted)}" if fitted.value > fitted.error else "saves nothing for sure"
    return (
        f"Expect learning to save up to {with_error(tuned)}, for a cost of "
        f"{with_error(found.costs[TUNED])}. Fitting the model alone {fit}."
    )


def horizon(found: Assessment) -> str:
    own, costs = found.schema.horizon, {n: cost.value for n, cost in found.horizons.items()}
    least = min(cost for cost in [math.inf, *costs.values()] if not math.isnan(cost))
    enough = [n for n, cost in costs.items() if cost <= least + LITTLE * abs(least)]
    if not enough:
        return "No horizon that was tried gives a finite cost."
    if own not in enough:
        n = min(enough, key=costs.__getitem__)
        return f"A horizon of {n} costs {number(costs[n])}, against {number(costs[own])} at {own}."
    shorter = f", and {enough[0]} does as well" if enough[0] < own else ""
    return f"The horizon of {own} is long enough{shorter}."


def spread(optimum: Optimum) -> str:
    values, remedy = optimum.spread.values, optimum.spread.remedy
    low, high = np.nanquantile(values, [0.025, 0.975])
    text = (
        f"Over the visited states and all actions, it runs from {number(low)} to {number(high)}, "
        f"with a deviation of {number(float(np.nanstd(values)))}. "
    )
    if remedy is None:
        return text + "There is no noise, so the right model has no spread."
    where = (
        "everywhere" if remedy.share == 1 else f"for only {percent(remedy.share)} of those pairs"
    )
    text += f"A model within the noise's reach that makes it constant exists {where}."
    if remedy.share:
        sizes = np.sqrt(np.nanmean(remedy.shift**2, axis=0))
        labels = optimum.grid.schema.states.labels
        moved = np.flatnonzero(sizes >= 1e-6 * sizes.max())
        moves = ", ".join(f"{labels[i]} by {sizes[i]:.2g}" for i in moved)
        text += (
            f" The most likely one makes it {number(remedy.constant)}, and typically moves {moves}."
        )
    return text


def _troubles(found: Assessment) -> list[str]:
    lines = [
        f"The limit {name!r} is broken on {percent(by_theta[found.in_force].broken)} of the steps."
        for name, by_theta in found.limits.items()
        if by_theta[found.in_force].broken >= 1e-3
    ]
    if failed := found.failures[found.in_force]:
        lines.append(f"The solve fails, and a fallback acts, on {percent(failed)} of the steps.")
    if found.optimum and not trusted(found):
        lines.append(
            f"The grid's optimum, {with_error(found.optimum.cost)}, is too rough to judge by."
        )
    return lines


def _share(saving: float, cost: float) -> str:
    return f"up to {percent(saving / cost)}" if 0 < saving <= cost else f"up to {number(saving)}"
