"""The controller that is served, simulated and checked. In order of preference, it plays

1. the MPC's action, pulled towards a random one if it is given a seed;
2. the plan that breaks the hard limits least, if they cannot be met;
3. the next move of the last good plan;
4. the `safe` action.
"""

from dataclasses import replace
from functools import cached_property
from time import perf_counter
from typing import Any

import numpy as np

from mpcloop.control.decision import Decision, Memory, Pull, Source
from mpcloop.control.estimation import Estimate, Estimator
from mpcloop.control.limits import Limits
from mpcloop.control.rollout import Solver as AnySolver
from mpcloop.control.situation import Situation, take
from mpcloop.engine import Solution, Solver
from mpcloop.problem import Array, Model, Problem

# The price of missing the exploration target by one standard deviation, in stage costs: enough to
# outweigh ordinary costs, and too little to buy the breach of a costly soft limit.
PULL = 1.0


class Controller:
    """Holds no state between steps, so threads may share it."""

    def __init__(self, problem: Problem | Model | Solver) -> None:
        self.solver = problem if isinstance(problem, Solver) else AnySolver(problem)
        self.model, self.schema = self.solver.model, self.solver.schema
        self.explores = bool(self.schema.explore.any())
        self._recovers = any(limit.hard for limit in self.schema.limits)

    @cached_property
    def limits(self) -> Limits:
        return Limits(self.model)

    @cached_property
    def estimator(self) -> Estimator:
        return Estimator(self.model)

    @cached_property
    def _relaxed(self) -> Solver:
        return self.solver.relaxed()

    def prepare(self) -> None:
        """Compile what a failed solve needs now, rather than while a plant waits for it."""
        self.limits.prepare()
        if self._recovers:
            _ = self._relaxed
        if self.model.sensors:
            self.estimator.prepare()

    def observe(self, measurement: Array, *others: Any, **options: Any) -> Decision:
        """Like `step`, from measurements that are NaN where missing. The memory has the estimate.

        Gradients by θ pass through the estimator, with the memory that was given held fixed.
        """
        return self.step(measurement, *others, measured=True, **options)

    def estimate(self, now: Situation, memory: Memory, gradients: bool = False) -> Estimate:
        """Estimate from the measurement `now.state`, after any steps that went unobserved."""
        last = memory.estimate
        if last is not None and memory.unobserved is not None:
            for action in memory.unobserved:
                blind = replace(now, state=np.nan * now.state, previous=action)
                last = self.estimator.skip(blind, last)
        return self.estimator.update(now, last, gradients)

    def step(
        self,
        state: Array,
        forecast: Array | None = None,
        memory: Memory | None = None,
        theta: Array | None = None,
        seed: int | np.random.Generator | None = None,
        *,
        constants: Array | None = None,
        applied: Array | None = None,
        deadline: float | None = None,
        threads: int | None = None,
        measured: bool = False,
        **options: Any,
    ) -> Decision:
        """Decide for one plant, given a state (nx,), or for many, given (B, nx).

        Inputs are flat arrays. In a batch each of the others is shared, or has a leading axis too.
        There is no exploration without a `seed`. `applied` is what the actuator really did last,
        and `deadline` is the budget in seconds for all the solves together. `options` go to the
        MPC's own solve: `gradients`, `smoothing`, or a pinned `action`.
        """
        memory = memory or Memory()
        previous = memory.previous if applied is None else applied
        due = None if deadline is None else perf_counter() + deadline
        now = Situation(state, forecast, theta, previous, constants, due, threads)
        return (self._estimate_and_decide if measured else self._decide)(now, memory, seed, options)

    def _estimate_and_decide(
        self, now: Situation, memory: Memory, seed: Any, options: dict[str, Any]
    ) -> Decision:
        estimate = self.estimate(now, memory, options.get("gradients", False))
        now.state = estimate.state
        decision = self._decide(now, memory, seed, options)
        decision.memory.estimate = estimate
        if estimate.dstate_dtheta is not None:
            found, slopes = decision.solution, estimate.dstate_dtheta
            found.daction_dtheta[...] += found.daction_dstate @ slopes
            found.dvalue_dtheta[...] += (found.dvalue_dstate[..., None, :] @ slopes)[..., 0, :]
        return decision

    def _decide(
        self, now: Situation, memory: Memory, seed: Any, options: dict[str, Any]
    ) -> Decision:
        solution = now.solve(self.solver, warm=memory.warm, **options)
        best, source, pull = solution, Source.MPC, None
        if seed is not None and self.explores and _any(solution.ok):
            pull, source = self._random_pull(solution, seed), Source.EXPLORATION
            best = now.solve(self.solver, warm=memory.warm, toward=pull.toward, pull=pull.price)
        if not (_all(best.ok) and (best is solution or _all(solution.ok))):
            return self._mend(now, solution, best, memory)
        sources = source if now.state.ndim == 1 else np.full(len(now.state), source, np.int8)
        action, plan = best.action, best.actions
        return Decision(action, plan, sources, solution, Memory(action, plan, best), best, pull)

    def _random_pull(self, greedy: Solution, seed: Any) -> Pull:
        action, spread = greedy.action, self.schema.explore
        noise = np.random.default_rng(seed).standard_normal(action.shape)
        return Pull(action + spread * noise, PULL * greedy.cost_scale, spread)

    def _mend(
        self, now: Situation, greedy: Solution, explored: Solution, memory: Memory
    ) -> Decision:
        """Give each plant the best that is left, after some solve has failed."""
        draft = _Draft(greedy)
        draft.adopt(greedy, Source.MPC)
        if explored is not greedy:
            draft.adopt(explored, Source.EXPLORATION, where=greedy.ok)
        if self._recovers and draft.open.any():
            rows = now.rows(draft.open)
            draft.adopt(now[rows].solve(self._relaxed), Source.RECOVERY, rows)
        if draft.open.any():
            rows = now.rows(draft.open)
            draft.plan[rows], draft.source[rows] = self._fall_back(
                now[rows], take(memory.plan, rows, 2)
            )
        action = draft.plan[..., 0, :].copy()
        source = Source(int(draft.source)) if now.state.ndim == 1 else draft.source
        kept = Memory(action, draft.plan, greedy)
        return Decision(action, draft.plan, source, greedy, kept, draft)

    def _fall_back(self, now: Situation, last_plan: Array | None) -> tuple[Array, Any]:
        horizon = self.schema.horizon
        plan = np.full((*now.state.shape[:-1], horizon, self.schema.actions.size), np.nan)
        if last_plan is not None:
            rest = last_plan[..., 1 : horizon + 1, :]
            plan[..., : rest.shape[-2], :] = rest
        used_up = np.isnan(plan[..., 0, 0])
        move = np.where(used_up[..., None], self.schema.safe, plan[..., 0, :])
        plan[..., 0, :] = self.limits.clip(move, now)
        return plan, np.where(used_up, Source.SAFE, Source.PLAN)


class _Draft:
    """Plans that are filled in, plant by plant, from whichever solves succeeded."""

    def __init__(self, like: Solution) -> None:
        self.plan = np.full_like(like.actions, np.nan)
        self.states = np.full_like(like.states, np.nan)
        self.source = np.full(np.shape(like.ok), Source.SAFE, np.int8)

    @property
    def open(self) -> Any:
        return self.source == Source.SAFE

    def adopt(self, solution: Solution, source: Source, rows: Any = ..., where: Any = True) -> None:
        ok = np.asarray(solution.ok & where)
        self.plan[rows] = np.where(ok[..., None, None], solution.actions, self.plan[rows])
        self.states[rows] = np.where(ok[..., None, None], solution.states, self.states[rows])
        self.source[rows] = np.where(ok, source, self.source[rows])


# np.all and np.any take microseconds on a plain bool.
def _all(flags: Any) -> bool:
    return flags if isinstance(flags, bool) else flags.all()


def _any(flags: Any) -> bool:
    return flags if isinstance(flags, bool) else flags.any()
