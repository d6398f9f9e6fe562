"""The search for a discrete plan: the base policy's, a rollout of its first stage, and revisions.

All of this is one compiled call, except for a batch whose plans are priced by solves.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import overload

from mpcloop.control.rollout.pricing import Pricing, round_and_solve, row_for, solve_plans
from mpcloop.control.rollout.rounding import Simulation, round_plans
from mpcloop.control.rollout.turns import (
    PLACE,
    Choices,
    Plans,
    compiled,
    complete,
    decide_in_turn,
    keep_row,
)
from mpcloop.engine.codegen.calling import pasted
from mpcloop.engine.codegen.library import source_digest
from mpcloop.engine.codegen.target import LANES
from mpcloop.problem import Array, Indices

LEANS = np.array([[0.0, 0.45, -0.45, np.nan]])  # see `round_plans`
REVISING_LEANS = np.array([[0.0, np.nan]])  # a changed move is made up for later, or is not


class Task(NamedTuple):
    given: Array  # (B, N·nu): the moves that the caller has decided, and NaN
    guide: Array  # the relaxed plans
    trials: Indices  # of a revision; the rollout makes those of the first stage
    revisions: int
    due: float  # on the monotonic clock


Found = tuple[Array, Array, int]  # the best moves, the base plans' values, and the evaluations


def compiled_search(fill: Simulation | Pricing, task: Task) -> Callable:
    """Return the search for arguments of just these types, without numba's slow check of them."""
    search = _compiled_searches()[type(fill)]
    return search.compile((numba.typeof(fill), numba.typeof(task)))


@cache
def _compiled_searches() -> dict[type, Any]:
    # numba itself watches only this one file
    digest = "".join(map(source_digest, ("control/rollout/*.py", "engine/**/*.py")))

    @compiled
    def by_simulation(simulation: Simulation, task: Task) -> Found:
        leans = LEANS[:, : 1 if simulation.rules.follows_policy else LEANS.size].copy()
        base = complete((simulation, task.guide, leans), task.given)
        rounds, evaluations = (leans, REVISING_LEANS.copy()), 1 + 0 * len(digest)
        return _improve(base, evaluations, simulation, task, simulation, rounds, LANES)

    @compiled
    def by_solves(pricing: Any, task: Task) -> tuple[Found, int]:
        """Also return the row of the best plan's result, or −1 if it has none."""
        found = search_by_solves(pricing, task)
        row, known = row_for(pricing.solves.plans, found[0])
        return found, row if known else -1 + 0 * len(digest)

    return {Simulation: by_simulation, Pricing: by_solves}


@overload(complete, strict=False)
def _compiled_complete(completion: Any, moves: Array) -> Callable:
    """Compiled code completes by (a `Simulation` or a `Pricing`, guide, leans)."""
    fill = round_and_solve if completion[0].instance_class is Pricing else round_plans
    return lambda completion, moves: fill(completion[0], moves, completion[1], completion[2])


@pasted
def search_by_solves(pricing: Pricing, task: Task) -> Found:
    """Each lean of the base takes a solve, so each plant goes on with only its best one."""
    tries = 1 if pricing.simulation.rules.follows_policy else LEANS.size
    given, leans = _with_each_lean(task.given, tries)
    found = round_plans(pricing.simulation, given, task.guide, leans)
    solve_plans(pricing, found, tries)
    base, leans = _best_leans(found, leans, len(task.given))
    return _improve(base, tries, pricing.simulation, task, pricing, (leans, leans), 1)


@compiled
def _with_each_lean(given: Array, tries: int) -> tuple[Array, Array]:
    plants, places = given.shape
    moves, leans = np.empty((tries * plants, places)), np.empty((tries * plants, 1))
    for row in range(len(moves)):
        leans[row, 0] = LEANS[0, row // plants]
        for place in range(places):
            moves[row, place] = given[row % plants, place]
    return moves, leans


@compiled
def _best_leans(found: Plans, leans: Array, plants: int) -> tuple[Plans, Array]:
    """Return each plant's best plan and its lean, in the place of its first."""
    best = Plans(found.moves[:plants], found.cost[:plants], found.breach[:plants])
    for row in range(plants, len(leans)):
        if keep_row(best, row % plants, found, row):
            leans[row % plants, 0] = leans[row, 0]
    return best, leans[:plants]


@pasted
def _improve(
    best: Plans,
    evaluations: int,
    simulation: Simulation,
    task: Task,
    fill: Any,
    leans: tuple[Array, Array],
    lanes: int,
) -> Found:
    """`leans` are those of the rollout and of the revisions. `fill` takes `lanes` at one price."""
    rules, base_value = simulation.rules, best.cost.copy()
    for plant in range(len(base_value)):
        if best.breach[plant] > 0:
            base_value[plant] = np.inf
    choices, opening = Choices(rules.values, rules.counts, task.given), 0
    while opening < len(task.trials) and task.trials[opening, PLACE] < len(rules.counts):
        opening += 1
    guide, trials, leaning = task.guide, task.trials[:opening], leans[0]
    for revision in range(1 + task.revisions):
        ahead = max(1, lanes // max(1, len(guide) * leaning.shape[1]))
        completion = fill, guide, leaning
        tried, improved = decide_in_turn(best, choices, trials, completion, ahead, task.due)
        evaluations += tried
        if revision and not improved:
            break
        guide, trials, leaning = best.moves.copy(), task.trials, leans[1]
    return best.moves, base_value, evaluations
