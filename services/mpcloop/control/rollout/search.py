"""The search for a discrete plan: the base policy's, a rollout of its first stage, and revisions.

Where a simulation prices a plan, all of this is one compiled call.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import register_jitable

from mpcloop.control.rollout.rounding import Simulation, round_plans
from mpcloop.control.rollout.turns import (
    PLACE,
    Choices,
    Plans,
    compiled,
    decide_in_turn,
    keep_better,
)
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


def search_by_simulation(*example: Simulation | Task) -> Callable[[Simulation, Task], Found]:
    """Return the search for arguments of just these types, without numba's slow check of them."""
    return _compiled_search().compile(tuple(map(numba.typeof, example)))


@cache
def _compiled_search() -> Any:
    digest = source_digest("control/rollout/*.py")  # numba itself watches only this one file

    @compiled
    def search(simulation: Simulation, task: Task) -> Found:
        leans = LEANS[:, : 1 if simulation.rules.follows_policy else LEANS.size].copy()
        base = round_plans(simulation, task.given, task.guide, leans)
        rounds, evaluations = (leans, REVISING_LEANS.copy()), 1 + 0 * len(digest)
        return _improve(base, evaluations, simulation, task, simulation, rounds, LANES)

    return search


def search_by_solves(simulation: Simulation, task: Task, price: Callable[[Plans], Plans]) -> Found:
    """Each lean of the base takes a solve, so each plant goes on with only its best one."""

    def fill(moves: Array, guide: Array, leans: Array) -> Plans:
        return price(round_plans(simulation, moves, guide, leans))

    every, plants = LEANS[0, : 1 if simulation.rules.follows_policy else None], len(task.given)
    given = np.concatenate([task.given] * len(every))
    rounded = round_plans(simulation, given, task.guide, every.repeat(plants)[:, None].copy())
    base, *others = (
        price(Plans(*(part[i * plants : (i + 1) * plants] for part in rounded)))
        for i in range(len(every))
    )
    leans = np.full((plants, 1), every[0])
    for lean, other in zip(every[1:], others, strict=True):
        cost, breach = base.cost.copy(), base.breach.copy()
        if keep_better(base, other, 0):
            leans[(base.cost != cost) | (base.breach != breach)] = lean
    return _improve(base, len(every), simulation, task, fill, (leans, leans), 1)


@register_jitable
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
