"""The public `Solver`: the engine's, with discrete actions decided by rollout.

The problem is solved relaxed, the base policy rounds that plan, and rollout improves it. A last
solve, with the discrete actions fixed, gives the continuous ones, the value and the gradients.
"""

from collections.abc import Callable
from dataclasses import replace
from time import monotonic
from typing import Any

import numpy as np

from mpcloop import engine
from mpcloop.control.rollout.base import BasePolicy, Policy
from mpcloop.control.rollout.pricing import Pricing, Solves
from mpcloop.control.rollout.search import LEANS, Found, Task, compiled_search, search_by_solves
from mpcloop.control.rollout.turns import PLACE, trials_of
from mpcloop.engine import Product, Solution
from mpcloop.engine.arrays import NOTHING
from mpcloop.engine.fixing import FixingRunner, Lease
from mpcloop.engine.inputs import Inputs
from mpcloop.engine.solution import Index
from mpcloop.problem import Array, Indices, InputError, Model, Problem, Schema, whole_number

REVISIONS = 2
REVISED_STAGES = 3
SEARCH_SHARE = 0.6  # of a deadline; the rest is for the last solve


class Solver(engine.Solver):
    """Compiles `problem`, or loads it from the cache. The options are for discrete actions.

    `base(state, forecast_row)`, written in CasADi, completes plans in place of the relaxed one.
    `revisions` are further rollouts over the first stages, each with the best plan as its base.
    """

    def __new__(cls, problem: Problem | Model | None = None, **options: Any) -> "Solver":
        model = problem.build() if isinstance(problem, Problem) else problem
        discrete = isinstance(model, Model) and model.schema.discrete.any()
        for name in () if discrete else options:
            raise InputError(name, "is for discrete actions, and this problem has none")
        return super().__new__(DiscreteSolver if discrete else cls)


class DiscreteSolution(Solution):
    """Also holds the `relaxed` solution, the base plan's value, and the candidates priced."""

    __slots__ = ("base_value", "evaluations", "relaxed")

    def __init__(self, final: Solution, relaxed: Solution, base_value: Any, count: int) -> None:
        super().__init__(final._index, final._result, final._gradients, final._pinned)
        self.relaxed, self.base_value, self.evaluations = relaxed, base_value, count

    def __getitem__(self, samples: Any) -> "DiscreteSolution":
        picked = super().__getitem__(samples), self.relaxed[samples], self.base_value[samples]
        return DiscreteSolution(*picked, self.evaluations)


class DiscreteSolver(Solver):
    _runner: FixingRunner

    def __init__(
        self, problem: Problem | Model, *, base: Policy | None = None, revisions: int | None = None
    ) -> None:
        super().__init__(problem)
        revisions = None if revisions is None else whole_number(revisions, "revisions", least=0)
        self._policy, self.base = base, BasePolicy(self.model, base)
        cheap = self.base.prices and base is None
        self.revisions = REVISIONS * cheap if revisions is None else revisions
        counts, self._shape = self.base.rules.counts, self._index.actions.shape
        self._trials = trials_of(counts, min(REVISED_STAGES, self.schema.horizon))
        self._places = self._index.actions.ravel()  # of the moves, in a result
        self._decided = np.flatnonzero(np.tile(self.schema.discrete, self.schema.horizon))
        self._decided_places = self._places[self._decided]
        self._search = self._compile_search()

    def vjp(self, solution: Solution, **options: Any) -> Product:
        """The discrete plan is held as it is."""
        plain = Solution(solution._index, solution._result, None, solution._pinned)
        options["fixed"] = np.where(self.schema.discrete, solution.actions, np.nan)
        return super().vjp(plain, **options)

    def relaxed(self) -> engine.Solver:
        if self._relaxed is None:
            model = replace(self.model, program=self.model.program.relaxed())
            self._relaxed = DiscreteSolver(model, base=self._policy, revisions=self.revisions)
        return self._relaxed

    def _compile_search(self) -> Callable:
        """Compile now, not while a plant waits."""
        nobody = self.base.simulation(Inputs(*(np.zeros((0,) * axes) for axes in (2, 3, 1, 1, 1))))
        moves = np.zeros((0, len(self._places)))
        task = Task(moves, moves, self._trials, 0, np.inf)
        if self.base.prices:
            return compiled_search(nobody, task)
        search_by_solves(Pricing(nobody, lambda plans: NOTHING), task)  # the parts for a batch
        with self._runner.lease(NOTHING) as lease:
            return compiled_search(Pricing(nobody, self._solves(lease, task)), task)

    def _old(self, warm: Solution, shape: tuple[int, ...]) -> Array:
        return super()._old(warm.relaxed if isinstance(warm, DiscreteSolution) else warm, shape)

    def _run(
        self,
        index: Index,
        given: Inputs,
        old: Array,
        gradient_rows: int,
        smoothing: float,
        seconds: float,
        threads: int | None,
    ) -> DiscreteSolution:
        if smoothing:
            raise InputError("smoothing", "does not work with discrete actions, which are held")
        started, run = monotonic(), super()._run
        relaxed = run(index, given, old, 0, smoothing, seconds, threads)
        guide = relaxed._result.take(self._places, -1).reshape(-1, len(self._places))
        decided, trials = self._open_moves(given, len(guide))
        task = Task(decided, guide, trials, self.revisions, started + SEARCH_SHARE * seconds)

        def held(moves: Array, rows: int = 0, due: float = task.due) -> Solution:
            given.fixed = moves.reshape(given.state.shape[:-1] + self._shape)
            return run(index, given, NOTHING, rows, smoothing, due - monotonic(), threads)

        (moves, base_value, evaluations), result = self._searched(given, task, held)
        if result is None or gradient_rows:
            final = held(moves, gradient_rows, started + seconds)
        else:
            final = Solution(index, result, None, relaxed._pinned)
        if given.state.ndim == 1:
            moves, base_value = moves[0], base_value[0]
        final._result.T[self._decided_places] = moves.T[self._decided]  # exact, even if it failed
        return DiscreteSolution(final, relaxed, base_value, evaluations)

    def _searched(
        self, given: Inputs, task: Task, held: Callable[[Array], Solution]
    ) -> tuple[Found, Array | None]:
        """Also return the best plan's result, if the search has kept it."""
        simulation = self.base.simulation(given)
        if self.base.prices:
            return self._search(simulation, task), None
        if given.state.ndim > 1:
            return search_by_solves(Pricing(simulation, lambda plan: held(plan).value), task), None
        with self._runner.lease(given.action) as lease:
            solves = self._solves(lease, task)
            found, row = self._search(Pricing(simulation, solves), task)
        return found, None if row < 0 else solves.results[row].copy()

    def _solves(self, lease: Lease, task: Task) -> Solves:
        plans = np.empty((LEANS.size + len(self._trials), len(self._places)))
        plans.fill(np.nan)
        return Solves(lease, task.due, plans, np.empty((len(plans), *self._index.shape)))

    def _open_moves(self, given: Inputs, plants: int) -> tuple[Array, Indices]:
        """Return the moves that the caller has decided, NaN elsewhere, and the trials left."""
        moves = np.empty((plants, len(self._places)))
        moves.fill(np.nan)
        if given.fixed is None and given.action is NOTHING:
            return moves, self._trials
        plans = moves.reshape(plants, *self._shape)
        if given.fixed is not None:
            plans[...] = given.fixed
        if given.action is not NOTHING:
            plans[:, 0] = given.action
        _check_values(self.schema, plans, "fixed" if given.action is NOTHING else "action")
        return moves, self._trials[np.isnan(moves[:, self._trials[:, PLACE]]).any(axis=0)]


def _check_values(schema: Schema, plans: Array, field: str) -> None:
    for i, values in enumerate(schema.values):
        moves = plans[..., i]
        for wrong in () if values is None else set(moves[moves == moves].tolist()) - set(values):
            reason = f"{schema.actions.labels[i]} = {wrong:g} is not one of its values"
            raise InputError(field, reason)
