"""Closed loops on the twin. Every θ and every horizon meets the same scenarios."""

from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from mpcloop.assessment.findings import Activity, Estimate
from mpcloop.control import Controller
from mpcloop.control.limits import TOLERANCE
from mpcloop.dp.laws import Law
from mpcloop.engine import vectorize
from mpcloop.learning import Simulator, Twin, draw
from mpcloop.learning.budget import affordable
from mpcloop.learning.equations import previous_or_same
from mpcloop.learning.scenarios import usual_length
from mpcloop.learning.simulation import Step
from mpcloop.problem import Array, Indices, Model

GROUPS = 16  # twins, as other logs of the same plant might have given
MOST_IN_GROUP = 128
NEAR = 1e-4  # a limit that is this near is active


@dataclass(frozen=True, eq=False)
class Runs:
    """One θ on S scenarios."""

    costs: Array  # (S,)
    failures: float
    limits: dict[str, Activity]
    visited: Array  # (n, nx)


class Trials:
    """If the twin is made from `logs`, the error bars also hold what those leave uncertain."""

    def __init__(self, twin: Twin, start: Law | None, logs: bool, rng: np.random.Generator) -> None:
        self._twin, self._logs, self._schema = twin, logs, twin.equations.schema
        self._bounds = vectorize(twin.equations.model.action_bounds)
        solves = affordable(twin.equations.model) / 2
        count = GROUPS * int(np.clip(solves / usual_length(twin) / GROUPS, 2, MOST_IN_GROUP))
        self.scenarios = draw(twin, rng, count, GROUPS * logs)
        if start:
            self.scenarios = replace(self.scenarios, start=start.sample(count, rng))

    def run(self, theta: Array) -> Runs:
        costs, shares, visited = [], [], []
        for step in Simulator(self._twin).steps(theta[None], self.scenarios):
            costs.append((step.loops, step.cost, step.luck))
            shares.append(np.c_[self._activity(step, theta), step.decision.fallback])
            visited.append(step.state)
        *flags, failed = np.vstack(shares).mean(axis=0).tolist()
        limits = {name: Activity(*flags[2 * i : 2 * i + 2]) for i, name in enumerate(self._names)}
        return Runs(self._total(costs), failed, limits, np.vstack(visited))

    def with_horizon(self, model: Model, theta: Array) -> Array:
        """Return the costs under the same problem with another horizon."""
        twin, data = copy(self._twin), self.scenarios.data
        twin.equations = copy(twin.equations)
        twin.equations.controller = Controller(model)
        known = data.forecast.shape[1]
        leads = np.minimum(np.arange(model.schema.horizon + 1 if known > 1 else 1), known - 1)
        scenarios = replace(self.scenarios, data=replace(data, forecast=data.forecast[:, leads]))
        return self._total(
            [(s.loops, s.cost, s.luck) for s in Simulator(twin).steps(theta[None], scenarios)]
        )

    def estimate(self, values: Array) -> Estimate:
        variance = values.var(ddof=1) / len(values)
        if self._logs:  # what groups differ by, beyond their own luck
            groups = values.reshape(GROUPS, -1)
            luck = groups.var(axis=1, ddof=1).mean() / groups.shape[1]
            variance += max(groups.mean(axis=1).var(ddof=1) - luck, 0)
        return Estimate(float(values.mean()), 1.96 * float(np.sqrt(variance)))

    def _total(self, steps: list[tuple[Indices, Array, Array]]) -> Array:
        """Beyond its last step, a run goes on as it was going."""
        discount, (costs, luck) = self._schema.discount, np.zeros((2, *self.scenarios.rows.shape))
        for t, (loops, *paid) in enumerate(steps):
            costs[t, loops], luck[t, loops] = paid
        costs[1:] += luck[:-1] / discount
        if self._twin.data.terminal.any() and discount == 1:
            return costs.mean(axis=0)
        if discount == 1:
            return costs[len(costs) // 4 :].mean(axis=0)
        weights, settled = discount ** np.arange(len(costs) + 1), costs[3 * len(costs) // 4 :]
        return weights[:-1] @ costs + weights[-1] / (1 - discount) * settled.mean(axis=0)

    @property
    def _names(self) -> list[str]:
        limits = dict.fromkeys(limit.name for limit in self._schema.limits if not limit.at_end)
        return [*limits, *(f"bounds of {name}" for name in self._bounded)]

    @property
    def _bounded(self) -> list[str]:
        schema = self._schema
        return [name for name, at in schema.actions.slices.items() if not schema.discrete[at.start]]

    def _activity(self, step: Step, theta: Array) -> Array:
        """Return (B, 2·names): whether each is active, and whether it is broken."""
        schema, action, rows = self._schema, step.decision.action, step.moment.forecast
        columns, given = [], (theta, step.moment.constants)
        if schema.limits:
            moves, evaluate = (
                (action, previous_or_same(step.previous, action)),
                self._twin.equations.limits,
            )
            now = evaluate(step.state, *moves, rows[:, 0], *given)
            planned = evaluate(step.decision.states[:, 1], *moves, rows[:, :2][:, -1], *given)
            planned = np.where([limit.on_state for limit in schema.limits], planned, now)
            now = np.where([limit.equality for limit in schema.limits], np.abs(now), now)
            for name in self._names[: -len(self._bounded) or None]:
                own = [limit.name == name and not limit.at_end for limit in schema.limits]
                columns += [planned[:, own] > -NEAR, now[:, own] > TOLERANCE]
        lower, upper = self._bounds(rows[:, 0], *given)
        excess = np.maximum(lower - action, action - upper)
        for name in self._bounded:
            own_excess = excess[:, schema.actions.slices[name]]
            columns += [own_excess > -NEAR, own_excess > TOLERANCE]
        return np.reshape([c.any(axis=1) for c in columns], (len(columns), len(action))).T
