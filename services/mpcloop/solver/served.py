"""One problem, compiled and ready to answer."""

from typing import Any

import numpy as np

from mpcloop.control import Controller, Decision
from mpcloop.problem import Array, Fields, InputError, Model, Problem
from mpcloop.solver import quotas
from mpcloop.solver.memory import MemoryCodec
from mpcloop.solver.readings import Reader
from mpcloop.store import NO_VERSION, Version
from mpcloop_client.endpoint import MAX_MESSAGE
from mpcloop_client.messages import DETAILS, Description, Solution, SolveRequest

GRADIENTS = tuple(name for name in DETAILS if name not in ("states", "actions"))


class Served:
    def __init__(self, problem: Problem | Model) -> None:
        self.controller = Controller(problem)
        self.schema = self.controller.schema
        self.reader, self.codec = Reader(self.schema), MemoryCodec(self.controller)
        self.searches = bool(self.schema.discrete.any())

    def describe(self, version: Version) -> Description:
        schema = self.schema
        return Description(
            name=schema.name,
            horizon=schema.horizon,
            dt=schema.dt,
            discount=schema.discount,
            states=schema.states.shapes,
            actions=schema.actions.shapes,
            forecasts=schema.forecasts.shapes,
            constants=schema.constants.shapes,
            measurements=schema.measurements.shapes,
            learnables=schema.theta.shapes,
            action_lower=schema.action_lower,
            action_upper=schema.action_upper,
            theta=version.theta,
            theta_version=version.number,
            interface=self.codec.interface,
        )

    def solve(self, request: SolveRequest, version: Version, batch: bool) -> Solution:
        schema, axes = self.schema, int(batch)
        short = request.state is not None and schema.omits_history(request.state)
        state = (schema.sent_states if short else schema.states).table(request.state, axes)
        if batch:
            state = np.atleast_2d(state)
            self._check_size(request, len(state))

        def given(fields: Fields, field: str, default: Array | None = None) -> Array | None:
            values = getattr(request, field)
            if values is None:
                return default
            return _matching(fields.table(values, axes, default, field), 1, state, field)

        forecast = _matching(schema.forecast_rows(request.forecast, axes), 2, state, "forecast")
        decision = self.controller.step(
            state,
            forecast,
            theta=given(schema.theta, "theta", version.theta),
            constants=given(schema.constants, "constants"),
            applied=given(schema.actions, "previous_action"),
            action=given(schema.actions, "action"),
            deadline=quotas.seconds(request.deadline, quotas.SOLVE_DEADLINE),
            gradients=request.gradients,
        )
        found = decision.solution
        return Solution(
            decision.action,
            np.asarray(found.status, str) if batch else str(found.status),
            decision.fallback,
            version.number if request.theta is None else NO_VERSION,
            found.value,
            found.iterations,
        ).having(details(decision, request.gradients, request.trajectories))

    def _check_size(self, request: SolveRequest, rows: int) -> None:
        s, stages = self.schema, self.schema.horizon + 1
        inputs = s.theta.size + s.states.size + s.actions.size + stages * s.forecasts.size
        numbers = s.actions.size + 5
        numbers += request.trajectories * stages * (s.states.size + s.actions.size)
        numbers += request.gradients * (s.actions.size + 1) * inputs
        most = min(quotas.BATCH_SIZE, MAX_MESSAGE // (8 * numbers))
        if not 1 <= rows <= most:
            raise InputError("state", f"a batch like this may have 1 to {most} rows, got {rows}")


def details(decision: Decision, gradients: bool, trajectories: bool) -> dict[str, Any]:
    found = {name: getattr(decision.solution, name) for name in GRADIENTS} if gradients else {}
    if trajectories:
        found |= {"states": decision.states, "actions": decision.plan}
    return found


def _matching(values: Array, axes: int, state: Array, field: str) -> Array:
    if values.ndim > axes and len(values) != len(state):
        raise InputError(field, f"has {len(values)} entries for {len(state)} states")
    return values
