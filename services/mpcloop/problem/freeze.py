"""From declarations to a `Model`: its schema and the functions that describe the plant."""

from dataclasses import replace

import casadi as ca
import numpy as np
from numpy.typing import NDArray

from mpcloop.problem.arguments import constant_entries
from mpcloop.problem.assembly import assemble, remembered_actions
from mpcloop.problem.chance import Spread, with_fitted_noise
from mpcloop.problem.corrections import with_corrections
from mpcloop.problem.declarations import Declarations, Relation, fields
from mpcloop.problem.disturbances import at_rest
from mpcloop.problem.errors import as_problem_error
from mpcloop.problem.fields import Array
from mpcloop.problem.integrators import next_state
from mpcloop.problem.model import Model, Sensors
from mpcloop.problem.past import freeze_history, is_past
from mpcloop.problem.schema import Limit, Schema
from mpcloop.problem.sensors import freeze_sensors, validate_sensors, with_offsets
from mpcloop.problem.symbols import column, held, holds
from mpcloop.problem.validation import validate


def freeze(d: Declarations) -> Model:
    validate(d)
    validate_sensors(d)
    d, offsets = with_offsets(d)
    d = with_fitted_noise(replace(d, relations=d.relations + _rate_limits(d)))
    d, corrections = with_corrections(d)
    disturbed = next_state(d) + offsets + corrections.bias * ca.DM(~is_past(d))
    dynamics, terms = at_rest(d, disturbed), _stage_cost_terms(d)
    sensors = freeze_sensors(d, corrections, _guess(d))
    schema = _schema(d, dynamics, terms, sensors)
    x, u, p, theta, c = d.x, d.u, d.p, d.theta, d.c
    previous = ca.SX.sym("previous", u.numel())

    def of_a_step(name: str, entries: list[ca.SX]) -> ca.Function:
        value = ca.substitute(at_rest(d, column(entries)), d.change, u - previous)
        return ca.Function(name, [x, u, previous, p, theta, c], [value])

    on_state = [
        _penalty(row)
        for row, limit in zip(d.relations, schema.limits, strict=True)
        if limit.on_state and not limit.hard and not limit.at_end
    ]
    rest = _steady_state(d, schema)
    point = rest or (np.zeros(x.numel()), schema.guess, np.ones(p.numel()))
    spread = Spread(d, dynamics, (*point, schema.theta_initial))
    fitted = column([w.symbol for w in d.disturbances.values() if w.fitted])
    by_disturbance = at_rest(d, ca.jacobian(disturbed, fitted))
    return Model(
        schema,
        dynamics=ca.Function("dynamics", [x, u, p, theta, c], [dynamics]),
        stage_cost=of_a_step("stage_cost", list(terms.values())),
        state_penalty=ca.Function("state_penalty", [x, p, theta, c], [sum(on_state, ca.SX(0))]),
        limits=of_a_step("limits", [row.h for row in d.relations]),
        action_bounds=ca.Function("action_bounds", [p, theta, c], list(d.action_bounds)),
        steady_state=rest,
        by_disturbance=ca.Function("by_disturbance", [x, u, p, theta, c], [by_disturbance]),
        sensors=sensors,
        program=assemble(d, schema, disturbed, corrections, spread),
    )


def _steady_state(d: Declarations, schema: Schema) -> tuple[Array, Array, Array] | None:
    if d.steady_state is None:
        return None
    state, action, forecast = d.steady_state
    with as_problem_error("the steady state's "):
        u = schema.actions.vector(action)
        if schema.history and schema.omits_history(state):
            state = replace(schema.history, guess=u).complete(schema.sent_states.vector(state))
        return schema.states.vector(state), u, schema.forecasts.vector(forecast)


def _rate_limits(d: Declarations) -> list[Relation]:
    return [
        Relation(f"{name}.max_change", sign * action.change[i] - most, False, None, False)
        for name, action in d.actions.items()
        for i, most in enumerate(action.max_change)
        if most < np.inf
        for sign in (1, -1)
    ]


def _penalty(row: Relation) -> ca.SX:
    return row.penalty * (ca.fabs(row.h) if row.equality else ca.fmax(0, row.h))


def _stage_cost_terms(d: Declarations) -> dict[str, ca.SX]:
    if d.objective is not None:
        return {"objective": d.objective}
    terms = dict(d.costs)
    for row in d.relations:
        if row.penalty is not None and not row.at_end:
            terms[row.name] = terms.get(row.name, 0) + _penalty(row)
    return terms


def _joined(parts: list[Array]) -> Array:
    return np.concatenate([np.zeros(0), *parts])


def _holds(d: Declarations, expression: ca.SX) -> NDArray[np.bool_]:
    """Say which entries of θ an expression depends on."""
    found = held(expression)
    return np.array([entry.element_hash() in found for entry in d.theta.nonzeros()], bool)


def _fixed_bounds(d: Declarations) -> tuple[Array, Array]:
    lower, upper = d.action_bounds
    return constant_entries(lower, -np.inf), constant_entries(upper, np.inf)


def _guess(d: Declarations) -> Array:
    """Zero is the natural guess, unless the bounds shut it out or another was given."""
    lower, upper = _fixed_bounds(d)
    bounded = np.isfinite(lower) & np.isfinite(upper)
    middle = (np.where(bounded, lower, 0) + np.where(bounded, upper, 0)) / 2
    guess = np.clip(np.where((lower > 0) | (upper < 0), middle, 0), lower, upper)
    for action, place in zip(
        d.actions.values(), fields("", d.actions).slices.values(), strict=True
    ):
        if (given := action.safe if action.guess is None else action.guess) is not None:
            guess[place] = given
    return guess


def _schema(
    d: Declarations, dynamics: ca.SX, terms: dict[str, ca.SX], sensors: Sensors | None
) -> Schema:
    actions, parameters = d.actions.values(), d.parameters.values()
    (lower, upper), guess = _fixed_bounds(d), _guess(d)
    layout = fields("action", d.actions)
    safe = [guess[layout.slices[n]] if a.safe is None else a.safe for n, a in d.actions.items()]
    given = [d.p, d.theta, d.c]
    sensed = []
    if sensors:
        sensed = [sensors.measure(d.x, *given), *sensors.noise(*given), *sensors.prior(*given)]
    return Schema(
        name=d.name,
        horizon=d.horizon,
        dt=d.dt,
        discount=d.discount,
        states=fields("state", d.states),
        actions=layout,
        forecasts=fields("forecast", d.forecasts),
        constants=fields("constants", d.constants),
        measurements=fields("measurement", d.measurements),
        theta=fields("theta", d.parameters),
        periodic=np.array([s.periodic for s in d.states.values() for _ in s.flat.nonzeros()]),
        action_lower=lower,
        action_upper=upper,
        max_change=_joined([a.max_change for a in actions]),
        explore=_joined([a.explore for a in actions]),
        guess=guess,
        safe=_joined(safe),
        values=tuple(a.values for a in actions for _ in a.explore),
        learnables={name: parameter.learnable for name, parameter in d.parameters.items()},
        theta_initial=_joined([parameter.initial for parameter in parameters]),
        theta_lower=_joined([parameter.lower for parameter in parameters]),
        theta_upper=_joined([parameter.upper for parameter in parameters]),
        in_dynamics=_holds(d, dynamics),
        in_estimator=_holds(d, column(sensed)),
        history=freeze_history(d, guess),
        cost_terms=tuple(terms),
        limits=_limits(d),
        uses_previous_action=bool(remembered_actions(d))
        or holds(column(list(terms.values())), d.change),
    )


def _limits(d: Declarations) -> tuple[Limit, ...]:
    z, acting = column([d.x, d.u]), column([d.u, d.change])
    labels = fields("", d.states | d.actions).labels
    label_of = {e.element_hash(): label for e, label in zip(z.nonzeros(), labels, strict=True)}

    def describe(row: Relation) -> Limit:
        on_state = not holds(row.h, acting)
        limit = Limit(row.name, row.penalty is None, row.equality, on_state, row.at_end)
        symbol, *others = ca.symvar(row.h)
        slope = ca.jacobian(row.h, symbol)
        if others or symbol.element_hash() not in label_of or not slope.is_constant():
            return limit
        if slope.is_zero() or not row.h.is_smooth():
            return limit
        bound = -float(ca.substitute(row.h, symbol, ca.SX(0)) / slope) + 0.0
        return replace(
            limit,
            variable=label_of[symbol.element_hash()],
            lower=bound if row.equality or float(slope) < 0 else None,
            upper=bound if row.equality or float(slope) > 0 else None,
        )

    return tuple(describe(row) for row in d.relations)
