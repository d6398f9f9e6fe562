"""The public `Solver`: the engine's, with discrete actions decided by rollout.

The problem is solved relaxed, the base policy rounds that plan, and rollout improves it. A last
solve, with the discrete actions fixed, gives the continuous ones, the value and the gradients.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce
from time import perf_counter
from typing import Any

import numpy as np

from mpcloop import engine
from mpcloop.control.rollout import Plans, decide_in_turn
from mpcloop.control.rollout_base import BasePolicy, Policy
from mpcloop.engine import Product, Solution, inputs
from mpcloop.problem import Array, InputError, Model, Problem, Schema

LEANS = 0.0, 0.45, -0.45, np.nan  # see `round_plans`
REVISING_LEANS = 0.0, np.nan  # a changed move is made up for later, or is not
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
        discrete = isinstance(model, Model) and any(v is not None for v in model.schema.values)
        for name in () if discrete else options:
            raise InputError(name, "is for discrete actions, and this problem has none")
        return super().__new__(DiscreteSolver if discrete else cls)


class DiscreteSolution(Solution):
    """Also holds the `relaxed` solution, the base plan's value, and the candidates priced."""

    __slots__ = ("base_value", "evaluations", "relaxed")

    def __init__(self, final: Solution, relaxed: Solution, base_value: Any, count: int) -> None:
        for slot in Solution.__slots__:
            setattr(self, slot, getattr(final, slot))
        self.relaxed, self.base_value, self.evaluations = relaxed, base_value, count

    def __getitem__(self, samples: Any) -> "DiscreteSolution":
        picked = super().__getitem__(samples), self.relaxed[samples], self.base_value[samples]
        return DiscreteSolution(*picked, self.evaluations)


class DiscreteSolver(Solver):
    def __init__(
        self, problem: Problem | Model, *, base: Policy | None = None, revisions: int | None = None
    ) -> None:
        super().__init__(problem)
        if revisions is not None and (not isinstance(revisions, int) or revisions < 0):
            raise InputError("revisions", f"expected a whole number, got {revisions!r:.60}")
        self._policy, self.base = base, BasePolicy(self.model, base)
        cheap = self.base.prices and base is None
        self.revisions = REVISIONS * cheap if revisions is None else revisions
        self.discrete = np.array([values is not None for values in self.schema.values])

    def solve(self, state: Any, **options: Any) -> DiscreteSolution:
        return _Search(self, super().solve, 0, state, options).run()

    def solve_batch(self, states: Any, **options: Any) -> DiscreteSolution:
        return _Search(self, super().solve_batch, 1, states, options).run()

    def vjp(self, solution: Solution, **options: Any) -> Product:
        """The discrete plan is held as it is."""
        plain = Solution(solution._index, solution._result, None, solution._pinned)
        options["fixed"] = np.where(self.discrete, solution.actions, np.nan)
        return super().vjp(plain, **options)

    def relaxed(self) -> engine.Solver:
        if self._relaxed is None:
            model = replace(self.model, program=self.model.program.relaxed())
            self._relaxed = DiscreteSolver(model, base=self._policy, revisions=self.revisions)
        return self._relaxed


class _Search:
    """One call's work. Moves are (B, N·nu), with B = 1 for a single solve."""

    def __init__(
        self, solver: DiscreteSolver, solve: Callable, axes: int, state: Any, options: dict
    ) -> None:
        self._solver, self._engine, self._state, self._options = solver, solve, state, options
        self._started, self._seconds = perf_counter(), inputs.seconds(options.pop("deadline", None))
        warm, fixed = options.pop("warm", None), options.pop("fixed", None)
        self._gradients = options.pop("gradients", False)
        warm = warm.relaxed if isinstance(warm, DiscreteSolution) else warm
        self._relaxed = self._solve(1, warm=warm, fixed=fixed)

        names = "forecast", "theta", "action", "previous_action", "constants", "toward", "pull"
        given = inputs.checked(solver.model, axes, state, *map(options.get, names))
        plan = self._relaxed.actions
        self._shape = plan.shape
        self._guide = np.where(np.isfinite(plan), plan, 0).reshape(-1, *self._shape[-2:]).copy()
        self._given = _given_moves(solver.schema, self._guide.shape, fixed, given.action)
        self._free = np.tile(solver.discrete, self._shape[-2]) & np.isnan(self._given)
        self._fill, self._evaluations = solver.base.completer(given), 0

    def run(self) -> DiscreteSolution:
        base = self._base()
        best = decide_in_turn(base, self._turns(1), self._complete)
        if self._solver.base.prices:
            self._leans = np.tile(REVISING_LEANS, (len(self._given), 1))
        for _ in range(self._solver.revisions):
            self._guide = best.moves
            best = decide_in_turn(best, self._turns(REVISED_STAGES), self._complete)
            if best.moves is self._guide:
                break

        fixed = self._fixing(best.moves)
        final = self._solve(1, fixed=fixed, gradients=self._gradients)
        exact = np.where(np.isnan(fixed), final.actions, fixed)  # even where that solve failed
        final._result[..., final._index.actions] = exact
        base_value = np.where(base.breach > 0, np.inf, base.cost).reshape(self._shape[:-2])[()]
        return DiscreteSolution(final, self._relaxed, base_value, self._evaluations)

    def _base(self) -> Plans:
        """Set the leans. Where a price needs a solve, each plant keeps only its best one."""
        leans = LEANS[: 1 if self._solver.base.follows_policy else None]
        self._leans = every = np.tile(leans, (len(self._given), 1))
        if self._solver.base.prices:
            return self._priced(self._given.copy())
        tried = []
        for lean in every.T:
            self._leans = lean[:, None].copy()
            tried.append(self._priced(self._given.copy()))
        best = reduce(Plans.or_better, tried)
        winners = np.argmax([(plans.moves == best.moves).all(axis=1) for plans in tried], axis=0)
        self._leans = every[0, winners, None]
        return best

    def _turns(self, stages: int) -> Iterator[tuple[int, Any]]:
        values = self._solver.schema.values
        for place in np.flatnonzero(self._free[:, : stages * len(values)].any(axis=0)).tolist():
            if self._left(SEARCH_SHARE) > 0:
                yield place, values[place % len(values)]

    def _complete(self, trial: Array, place: int) -> Plans:
        moves = self._given.copy()
        np.copyto(moves[:, : place + 1], trial[:, : place + 1], where=self._free[:, : place + 1])
        return self._priced(moves)

    def _priced(self, moves: Array) -> Plans:
        self._evaluations += 1
        plans = self._fill(moves, self._guide, self._leans)
        if self._solver.base.prices:
            return plans
        solution = self._solve(SEARCH_SHARE, fixed=self._fixing(plans.moves))
        ok = np.atleast_1d(solution.ok)
        cost, breach = np.where(ok, solution.value, np.inf), np.where(ok, 0, 1 + plans.breach)
        return Plans(plans.moves, cost, breach)

    def _fixing(self, moves: Array) -> Array:
        return np.where(self._solver.discrete, moves.reshape(self._shape), np.nan)

    def _solve(self, share: float, **more: Any) -> Solution:
        return self._engine(self._state, **self._options, deadline=self._left(share), **more)

    def _left(self, share: float) -> float:
        return share * self._seconds - (perf_counter() - self._started)


def _given_moves(schema: Schema, shape: tuple, fixed: Any, action: Array) -> Array:
    """Return the moves that the caller has decided, and NaN elsewhere."""
    moves = np.full(shape, np.nan if fixed is None else fixed, float)
    if action.size:
        moves[:, 0] = action
    for i, values in enumerate(schema.values if action.size or fixed is not None else ()):
        decided = moves[..., i][~np.isnan(moves[..., i])]
        for wrong in () if values is None else np.setdiff1d(decided, values):
            reason = f"{schema.actions.labels[i]} = {wrong:g} is not one of its values"
            raise InputError("action" if action.size else "fixed", reason)
    return moves.reshape(len(moves), shape[1] * shape[2])
