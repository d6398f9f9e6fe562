"""Price a rounded plan by a solve, where there are also continuous variables.

One plant's solves are made from compiled code, since Python would take longer than they do. A
batch's are made from Python, which shares them among threads.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from mpcloop.control.rollout.rounding import Simulation, round_plans
from mpcloop.control.rollout.turns import Plans, clock, compiled
from mpcloop.engine.codegen.calling import pasted
from mpcloop.engine.driver.tables import VALUE
from mpcloop.engine.fixing import Lease, solve_fixed
from mpcloop.problem import Array


class Solves(NamedTuple):
    """One plant's solves. The plans that were solved are kept, since candidates often repeat."""

    lease: Lease
    due: float
    plans: Array  # rows that are still free hold NaN; once none is, the last one is reused
    results: Array


class Pricing(NamedTuple):
    simulation: Simulation
    solves: Solves | Callable[[Array], Array]  # which gives each plan's value, or NaN

    def __call__(self, moves: Array, guide: Array, leans: Array) -> Plans:
        return round_and_solve(self, moves, guide, leans)


@pasted
def round_and_solve(pricing: Pricing, moves: Array, guide: Array, leans: Array) -> Plans:
    plans = round_plans(pricing.simulation, moves, guide, leans)
    solve_plans(pricing, plans, 1)
    return plans


@pasted
def solve_plans(pricing: Pricing, plans: Plans, candidates: int) -> None:
    """Replace the simulated prices of so many candidates for each plant."""
    plants = len(plans.cost) // candidates
    for number in range(candidates):
        first = number * plants
        _reprice(plans, first, _values(pricing, plans.moves[first : first + plants]))


@compiled
def _reprice(plans: Plans, first: int, values: Array) -> None:
    """Plans that have no solution come last, in the order of their simulated breaches."""
    for plant in range(len(values)):
        row, failed = first + plant, np.isnan(values[plant])
        plans.cost[row] = np.inf if failed else values[plant]
        plans.breach[row] = 1 + plans.breach[row] if failed else 0.0


def _values(pricing: Any, moves: Array) -> Array:
    return pricing.solves(moves)


@overload(_values, strict=False)
def _compiled_values(pricing: Any, moves: Array) -> Callable:
    def values(pricing: Any, moves: Array) -> Array:
        (lease, due, plans, results), inputs = pricing.solves, pricing.simulation[1:]
        row, known = row_for(plans, moves)
        if not known:
            solve_fixed(lease, inputs, moves, due - clock(), results[row])
            for place in range(plans.shape[1]):
                plans[row, place] = np.nan if np.isnan(results[row, VALUE]) else moves[0, place]
        return results[row, VALUE : VALUE + 1]

    return values


@compiled
def row_for(plans: Array, moves: Array) -> tuple[int, bool]:
    """Return the row that holds the one plant's moves, and True; or else a row to use."""
    for row in range(len(plans)):
        same = True
        for place in range(plans.shape[1]):
            same &= plans[row, place] == moves[0, place]
        if same or np.isnan(plans[row, 0]):
            return row, same
    return len(plans) - 1, False
