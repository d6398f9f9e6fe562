"""What a plant measures, and what the estimator assumes about the rest.

    x₀ ~ N(initial, uncertainty²)    x⁺ = f(x, u) + process_noise·w    y = h(x) + noise·v

w and v are independent and standard normal.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import casadi as ca
import numpy as np

from mpcloop.problem import arguments as check
from mpcloop.problem.corrections import Corrections
from mpcloop.problem.declarations import (
    Declarations,
    Estimation,
    Measurement,
    State,
    fields,
)
from mpcloop.problem.disturbances import at_rest
from mpcloop.problem.errors import ProblemError
from mpcloop.problem.fields import Array
from mpcloop.problem.integrators import next_state
from mpcloop.problem.model import Sensors
from mpcloop.problem.past import freeze_history, is_past
from mpcloop.problem.symbols import column, holds
from mpcloop.problem.validation import check_part

OFFSET = ".offset"
UNKNOWN = 1e4  # the uncertainty of a state with no initial value, in sensor noises
OFFSET_DRIFT, OFFSET_UNCERTAINTY = 0.25, 10.0  # in process noises of the state that it pushes


def declare_measurements(d: Declarations, given: Mapping[str, Any], noise: Any) -> None:
    if not given:
        raise ProblemError("give each measurement a name, as in measure(level=..., noise=...)")
    for name, value in given.items():
        part = f"measurement {check.part_name(name)!r}"
        if name in d.measurements:
            raise ProblemError(f"{part} is declared twice")
        if name in d.actions | d.forecasts | d.constants:
            raise ProblemError(f"{part} has the name of an action, a forecast or a constant")
        h = check.expression(value, part)
        sigma = check.expression(noise, f"the noise of {part}", h.numel(), repeat=True)
        d.measurements[name] = Measurement(h, () if h.is_scalar() else (h.numel(),), sigma)


def declare_estimation(window: int, offset_free: bool, **by_state: Any) -> Estimation:
    for word, given in by_state.items():
        if given is not None and not isinstance(given, Mapping):
            raise ProblemError(f"{word} must be a dict by the states' names, not {given!r:.60}")
    stated = {word: dict(given or {}) for word, given in by_state.items()}
    return Estimation(check.count(window, "window"), bool(offset_free), **stated)


def validate_sensors(d: Declarations) -> None:
    if d.estimation and not d.measurements:
        raise ProblemError("estimator() needs something to estimate from; call measure() too")
    for name, measurement in d.measurements.items():
        part = f"measurement {name!r}"
        check_part(d, measurement.h, part, column([d.x, _given(d)]))
        check_part(d, measurement.noise, f"the noise of {part}", _given(d))
        if not holds(measurement.h, d.x):
            raise ProblemError(f"{part} holds no state")
        if not (_typical(d, measurement.noise) > 0).all():
            raise ProblemError(f"the noise of {part} must be above 0")


def with_offsets(d: Declarations) -> tuple[Declarations, ca.SX | float]:
    """Add as many constant disturbances as can be told apart. Also return what they add to x⁺."""
    if not (d.estimation and d.estimation.offset_free):
        return d, 0.0
    labels, states = fields("state", d.states).labels, dict(d.states)
    pushes, steps = ca.SX.zeros(d.x.numel()), dict(d.steps)
    for i in _pushed_states(d):
        name = labels[i] + OFFSET
        if name in states:
            raise ProblemError(f"offset_free adds the state {name!r}, which is declared already")
        pushes[i] = steps[name] = ca.SX.sym(name)
        states[name] = State(steps[name], (), False)
    rest, added = d.steady_state, {name: 0.0 for name in states if name not in d.states}
    if rest and isinstance(rest[0], Mapping):
        rest = {**rest[0], **added}, *rest[1:]
    elif rest:
        rest = np.append(check.array(rest[0], "the steady state"), [*added.values()]), *rest[1:]
    extended = replace(d, states=states, steps=steps, steady_state=rest)
    return extended, column([pushes, ca.SX.zeros(len(added))])


def _pushed_states(d: Declarations) -> list[int]:
    """Choose E among the unit vectors, so that [A − I, E; C, 0] has full column rank."""
    from scipy.linalg import null_space, qr  # slow to import, and seldom needed

    assert d.estimation
    own = {name: value for name, value in d.estimation.initial.items() if name in d.states}
    at = _typical(d, _by_state(d, own, "initial", ca.SX.ones(d.x.numel())))
    slopes = ca.jacobian(column([at_rest(d, next_state(d)) - d.x, _measured(d)]), d.x)
    stacked = _typical(d, ca.substitute(slopes, d.x, ca.SX(at))).reshape(-1, len(at))
    if not np.isfinite(stacked).all():
        raise ProblemError("offset_free needs a model with finite slopes at the initial state")
    unexplained = null_space(stacked.T)[: len(at)].T
    unexplained *= 1 + 1e-6 * np.arange(len(at))  # rounding must not decide between equals
    triangle, order = qr(unexplained, mode="r", pivoting=True)
    return sorted(order[: (np.abs(triangle.diagonal()) > 1e-9).sum()].tolist())


def freeze_sensors(d: Declarations, corrections: Corrections, guess: Array) -> Sensors | None:
    if not d.measurements:
        return None
    stated, nx = d.estimation or Estimation(), d.x.numel()
    noise = column([measurement.noise for measurement in d.measurements.values()])
    usual = float(np.exp(np.log(_typical(d, noise)).mean()))

    def deviations(given: Mapping[str, Any], word: str, default: ca.SX) -> ca.SX:
        values = _by_state(d, given, word, default)
        for i in np.flatnonzero(~(_typical(d, values) >= 0)):
            raise ProblemError(f"the {word} of {fields('', d.states).labels[i]!r} is below 0")
        return values

    drift = deviations(d.noise | stated.process_noise, "process_noise", ca.SX(usual * ~is_past(d)))
    mean, spread = ca.SX.zeros(nx), ca.SX.ones(nx) * UNKNOWN * usual
    if history := freeze_history(d, guess):  # past actions are the guess, as without sensors
        for i, origin in zip(history.places.tolist(), history.origins, strict=True):
            if origin >= nx:
                mean[i], spread[i] = guess[origin - nx], 0
    initial = _by_state(d, stated.initial, "initial", mean)
    for name in stated.initial:
        place = fields("", d.states).slices[name]
        spread[place] = np.maximum(np.abs(_typical(d, initial[place])), 1)
    labels = fields("", d.states).labels
    for i, label in enumerate(labels):
        if stated.offset_free and label + OFFSET in labels:
            j, size = labels.index(label + OFFSET), usual if drift[i].is_zero() else drift[i]
            spread[j] = OFFSET_UNCERTAINTY * size
            if label + OFFSET not in stated.process_noise:
                drift[j] = OFFSET_DRIFT * size
    spread = deviations(stated.uncertainty, "uncertainty", spread)
    noises = [noise * ca.exp(corrections.sensor_noise), drift * ca.exp(corrections.process_noise)]
    given, h = [d.p, d.theta, d.c], _measured(d)
    angles = {e.element_hash() for s in d.states.values() if s.periodic for e in s.flat.nonzeros()}
    return Sensors(
        ca.Function("measure", [d.x, *given], [h]),
        ca.Function("noise", given, noises),
        ca.Function("prior", given, [initial, spread]),
        np.array([entry.element_hash() in angles for entry in h.nonzeros()]),
        *_bounds(d, stated.bounds),
        stated.window,
    )


def _by_state(d: Declarations, given: Mapping[str, Any], word: str, default: ca.SX) -> ca.SX:
    values = ca.SX(default)
    for name, value in given.items():
        part, place = f"the {word} of {name!r}", _place(d, name, word)
        values[place] = check.expression(value, part, place.stop - place.start, repeat=True)
        check_part(d, values[place], part, _given(d))
    return values


def _bounds(d: Declarations, given: Mapping[str, Any]) -> tuple[Array, Array]:
    lower, upper = np.outer([-np.inf, np.inf], np.ones(d.x.numel()))
    for name, pair in given.items():
        part, place = f"the estimate of {name!r}", _place(d, name, "bounds")
        lower[place], upper[place] = check.fixed_bounds(pair, d.states[name].shape, part)
    return lower, upper


def _place(d: Declarations, name: str, word: str) -> slice:
    if name not in d.states:
        raise ProblemError(f"{word}: {name!r} is not a state; the states are {', '.join(d.states)}")
    return fields("state", d.states).slices[name]


def _given(d: Declarations) -> ca.SX:
    return column([d.p, d.c, d.theta])


def _measured(d: Declarations) -> ca.SX:
    return column([measurement.h for measurement in d.measurements.values()])


def _typical(d: Declarations, expression: ca.SX) -> Array:
    """Evaluate at the initial θ, with ones for what only a plant can give. Matrices go by rows."""
    theta = np.concatenate([np.zeros(0), *(p.initial for p in d.parameters.values())])
    function = ca.Function("typical", [d.theta, column([d.u, d.p, d.c])], [expression])
    return function(theta, 1).full().ravel()
