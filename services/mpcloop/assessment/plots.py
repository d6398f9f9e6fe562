"""An assessment's figures."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from mpcloop.assessment.findings import CURRENT, FITTED, NOMINAL, TUNED, Assessment, Optimum
from mpcloop.assessment.words import trusted, with_error
from mpcloop.problem import Array

COLOURS = {NOMINAL: "#c62f3b", FITTED: "#f59e0b", CURRENT: "#a855f7", TUNED: "#2563eb"}
BEST = "#0b7a4b"


def costs(found: Assessment) -> Figure:
    figure, (axes,) = _figure(1, height=0.9 + 0.45 * len(found.costs))
    for row, (name, cost) in enumerate(found.costs.items()):
        axes.errorbar(cost.value, row, xerr=cost.error, fmt="o", capsize=4, color=COLOURS[name])
        label = {"textcoords": "offset points", "ha": "center", "fontsize": 8}
        axes.annotate(with_error(cost), (cost.value, row), (0, 7), **label)
    if found.optimum and trusted(found):
        axes.axvline(found.optimum.cost.value, color=BEST, linestyle="--", label="optimum")
        figure.legend(loc="outside upper right", frameon=False)
    axes.set_yticks(range(len(found.costs)), list(found.costs))
    axes.set(
        xlabel=_cost_label(found), xscale=_scale(found.costs), ylim=(len(found.costs) - 0.5, -0.8)
    )
    axes.margins(x=0.12)
    return figure


def horizons(found: Assessment) -> Figure:
    figure, (axes,) = _figure(1, height=2.8)
    values, errors = np.transpose([(cost.value, cost.error) for cost in found.horizons.values()])
    axes.errorbar(
        list(found.horizons), values, errors, fmt="o-", capsize=4, color=COLOURS[found.in_force]
    )
    axes.axvline(found.schema.horizon, color="grey", linestyle=":")
    axes.set(
        xlabel="horizon", ylabel=_cost_label(found), xscale="log", yscale=_scale(found.horizons)
    )
    axes.set_xticks(list(found.horizons), map(str, found.horizons))
    axes.xaxis.set_minor_locator(NullLocator())
    return figure


def policies(found: Assessment, optimum: Optimum, state: int) -> Figure:
    """Plot π and V along one state, with the others at their usual values."""
    grid, schema, name = optimum.grid, found.schema, found.in_force
    usual, nodes = np.median(optimum.visited, axis=0), grid.axes[state]
    low, high = np.quantile(optimum.visited[:, state], [0.001, 0.999])
    shown = (nodes > low - 2 * grid.lattice.spacing[state]) & (
        nodes < high + 2 * grid.lattice.spacing[state]
    )
    shown |= schema.periodic[state]
    cut: Any = [np.abs(axis - at).argmin() for axis, at in zip(grid.axes, usual, strict=True)]
    cut = (*cut[:state], shown, *cut[state + 1 :])

    figure, panels = _figure(schema.actions.size + 1, height=3.2)
    lines = [(f"{k} θ", optimum.policies[k], COLOURS[k], "-") for k in (name, TUNED)]
    for label, result, colour, style in [*lines, ("optimum", optimum.result, BEST, "--")]:
        for i, axes in enumerate(panels[:-1]):
            axes.plot(nodes[shown], result.policy[cut][:, i], style, color=colour)
            axes.set_ylabel(f"π: {schema.actions.labels[i]}")
        panels[-1].plot(
            nodes[shown], _level(found, result.values[cut]), style, color=colour, label=label
        )
    believed = _level(found, optimum.believed[cut])
    panels[-1].plot(
        nodes[shown], believed, ":", color=COLOURS[name], label=f"the {name} MPC's own V"
    )
    panels[-1].set_ylabel("V" if schema.discount < 1 else "V, above its least")
    for axes in panels:
        axes.set_xlabel(schema.states.labels[state])
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    return figure


def spread(found: Assessment, optimum: Optimum) -> Figure:
    """Plot against the state that the most likely model moves most."""
    spread, remedy, state = optimum.spread, optimum.spread.remedy, 0
    figure, panels = _figure(2 if remedy and remedy.share else 1, height=3.2)
    if remedy and remedy.share:
        state = (np.nanstd(remedy.shift, axis=0) / optimum.grid.lattice.spacing).argmax()
        following, missing = spread.following[:, state], np.isnan(remedy.shift[:, state])
        panels[1].plot(following, remedy.shift[:, state], ".", markersize=3, color=BEST)
        panels[1].set_ylabel("most likely model − mean")
        if missing.any():
            marks = following[missing], np.zeros(missing.sum())
            panels[1].plot(*marks, "x", markersize=3, color="grey", label="none exists")
            panels[1].legend(frameon=False)
    panels[0].plot(
        spread.following[:, state], spread.values, ".", markersize=3, color=COLOURS[found.in_force]
    )
    panels[0].set_ylabel("E[V*(s⁺)] − V*(f(s, a))")
    for axes in panels:
        axes.set_xlabel(f"mean next {found.schema.states.labels[state]}")
    return figure


def _figure(columns: int, height: float) -> tuple[Figure, list]:
    figure = Figure(figsize=(8.4, height), layout="constrained")
    panels = list(figure.subplots(1, columns, squeeze=False)[0])
    for axes in panels:
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _level(found: Assessment, values: Array) -> Array:
    return values if found.schema.discount < 1 else values - np.fmin.reduce(values)


def _cost_label(found: Assessment) -> str:
    return "discounted cost" if found.schema.discount < 1 else "mean cost of a step"


def _scale(estimates: dict) -> str:
    values = [estimate.value for estimate in estimates.values()]
    return "log" if 0 < 20 * min(values) < max(values) else "linear"
