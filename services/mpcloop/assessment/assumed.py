"""Transitions of a plant that is the problem's own model, plus the noise that a user assumes."""

from typing import Any

import numpy as np
from scipy import stats

from mpcloop.control import Memory
from mpcloop.dp.laws import Law
from mpcloop.learning import Equations, Transitions
from mpcloop.learning.equations import previous_or_same
from mpcloop.problem import Array, InputError, Problem
from mpcloop.problem.arguments import constant_entries

EPISODES, LENGTH = 48, 320


def stated_noise(problem: Problem) -> dict[str, list]:
    """Return what `problem.noise` states, as normal distributions."""
    deviations = {
        n: constant_entries(entries, np.nan) for n, entries in problem.declared.noise.items()
    }
    if not deviations or np.isnan(np.concatenate([*deviations.values()])).any():
        raise InputError("noise", "is needed where there are no logs, and no fixed problem.noise()")
    return {
        n: [stats.norm(0, abs(s)) if s else 0 for s in sizes] for n, sizes in deviations.items()
    }


def simulated(
    equations: Equations, noise: Law, start: Law, forecast: Any, constants: Any, seed: Any
) -> Transitions:
    """`forecast` is one row, or a series that repeats and is foreseen exactly."""
    schema, rng, count = equations.schema, np.random.default_rng(seed), EPISODES * LENGTH
    forecasts = _windows(equations, forecast)
    c = schema.constants.vector(constants)
    shocks = noise.sample(count, rng).reshape(LENGTH, EPISODES, -1)
    state, theta, calm = (
        start.sample(EPISODES, rng),
        schema.theta_initial,
        np.zeros(len(equations.free)),
    )
    previous = np.full((EPISODES, schema.actions.size), np.nan)
    memory, rows = Memory(previous), []
    for ahead, shock in zip(forecasts, shocks, strict=True):
        decision = equations.controller.step(state, ahead, memory, theta, rng, constants=c)
        action, before = decision.action, previous_or_same(previous, decision.action)
        following = equations.step(state, action, before, ahead[:, 0], theta, c, calm)[0] + shock
        if not (np.abs(following) < 1e100).all():
            raise InputError("noise", "under it the nominal closed loop runs away, or becomes NaN")
        rows.append((state, action, previous, ahead, following))
        state, previous, memory = following, action, decision.memory

    def by_episode(column: tuple[Array, ...]) -> Array:
        return np.stack(column, axis=1).reshape(count, *column[0].shape[1:])

    states, actions, previous, ahead, following = map(by_episode, zip(*rows, strict=True))
    episode, step = np.divmod(np.arange(count), LENGTH)
    return Transitions(
        state=states,
        action=actions,
        previous_action=previous,
        forecast=ahead,
        constants=np.tile(c, (count, 1)),
        next_state=following,
        cost=np.full(count, np.nan),
        terminal=np.zeros(count, bool),
        last=np.zeros(count, bool),
        episode=episode.astype(np.uint64),
        step=step,
        time=step.astype(float),
        version=np.zeros(count, np.int32),
    )


def _windows(equations: Equations, forecast: Any) -> Array:
    """Return (LENGTH, EPISODES, rows, np). Episodes start at even places along the series."""
    schema = equations.schema
    missing = None if schema.forecasts.size else np.zeros(0)
    series = np.atleast_2d(schema.forecasts.table(forecast, 1, missing))
    if not len(series):
        raise InputError("forecast", "it has no rows")
    times = np.arange(LENGTH)[:, None] + np.arange(EPISODES) * len(series) // EPISODES
    leads = np.arange(schema.horizon + 1 if len(series) > 1 else 1)
    return series[(times[..., None] + leads) % len(series)]
