"""The replay buffer of the temporal-difference methods.

A logged step may be replayed with another action. It meets the forecast and the disturbance that
the plant really met, and the fitted model says what the other action changes. So a method learns
about policies that the plant has not run yet.

The MPC's V and Q leave out the penalty on the measured state, so here it is charged a step early:

    cost = stage cost − penalty(s) + γ·E penalty(s⁺)

The mean is over the logged disturbances, so that a rare breach counts at every step near a limit.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mpcloop.control.situation import Situation
from mpcloop.engine import Solution, vectorize
from mpcloop.learning.transitions import Transitions
from mpcloop.learning.twin import Moment, Twin
from mpcloop.problem import Array, Indices

LEAD = 3  # steps, for a batch to get from where the plant was to where θ would take it
ONWARD = 0.8  # the chance of taking each of them


@dataclass(frozen=True, eq=False)
class Batch:
    """B situations: logged `rows`, perhaps with other states and previous actions."""

    rows: Indices
    data: Transitions
    lasting: Array  # (B, nx) the part of the coming disturbance that earlier ones foretell

    def __getitem__(self, which: Any) -> "Batch":
        return Batch(self.rows[which], self.data[which], self.lasting[which])


@dataclass(frozen=True, eq=False)
class Luck:
    """Other disturbances that each row might have met."""

    offsets: Array  # (B, probes, nx) from the logged one
    odds: Array  # (B, probes)
    memory: Array  # (nx,) the share of an offset that lasts into the next step

    def __getitem__(self, which: Any) -> "Luck":
        return Luck(self.offsets[which], self.odds[which], self.memory)


@dataclass(frozen=True, eq=False)
class Result:
    after: Batch
    luck: Luck
    cost: Array
    discount: Array  # of what follows: γ, or 0 where the episode has reached its end
    # (B, 1 + 2·nx) what temporal differences are cleared of: the level of the values, or the mean
    # cost if they have none, and the disturbance, which no policy can help.
    nuisance: Array


class Replay:
    def __init__(self, twin: Twin, rng: np.random.Generator, discount: float) -> None:
        self.twin, self._rng, self._discount = twin, rng, discount
        self._penalty = vectorize(twin.equations.model.state_penalty)
        self._next = np.arange(len(twin.data)) + np.r_[twin.data.run_length[1:] > 0, False]
        errors, shocks = twin.disturbances.errors, twin.disturbances.innovations
        self._lasting, noise = errors - shocks, np.c_[shocks, errors - shocks]
        self._noise = (noise - noise.mean(axis=0)) / np.maximum(noise.std(axis=0), 1e-9)

    def logged(self, rows: Indices) -> Batch:
        return Batch(rows, self.twin.data[rows], self._lasting[rows])

    def sample(self, count: int, theta: Array) -> Batch:
        """Draw logged situations, the newer the likelier, and replay most a few steps under θ."""
        data = self.twin.data
        rows = data.by_time[(np.sqrt(self._rng.random(count)) * len(data)).astype(np.intp)]
        batch = self.logged(rows)
        for _ in range(LEAD):
            solution = self.solve(batch, theta)
            after, _ = self._step(batch, solution.action)
            moves = solution.ok & (after.rows != batch.rows) & (self._rng.random(count) < ONWARD)
            moves &= ~self.twin.endings.reached(after.data.state)
            batch = self._batch(
                np.where(moves, after.rows, batch.rows),
                np.where(moves[:, None], after.data.state, batch.data.state),
                np.where(moves[:, None], solution.action, batch.data.previous_action),
            )
        return batch

    def luck(self, batch: Batch) -> Luck:
        disturbances = self.twin.disturbances
        probes, odds = disturbances.probe(self._rng, batch.rows[None])
        offsets = probes[0] - disturbances.innovations[batch.rows, None]
        return Luck(offsets, odds[0], disturbances.memory[0])

    def play(self, batch: Batch, action: Array, luck: Luck) -> Result:
        """Take an action in each situation. Actions that are compared should share their `luck`."""
        twin, now, count = self.twin, batch.data, len(action)
        after, cost = self._step(batch, action)
        alive = 1.0 - twin.endings.reached(after.data.state)
        discount, offsets = self._discount * alive, luck.offsets
        cost += discount * (self._penalties(after.data, offsets) * luck.odds).sum(axis=1)
        charged = self._penalty(now.state, now.present, twin.fit.theta, now.constants)[:, 0]
        cost += (1 - alive) * twin.endings.cost(after.data.state) - charged
        level = 1 - discount if twin.data.terminal.any() else np.ones(count)
        return Result(after, luck, cost, discount, np.c_[level, self._noise[batch.rows]])

    def solve(self, batch: Batch, theta: Array, **options: Any) -> Solution:
        return _situation(batch, theta).solve(self.twin.equations.controller.solver, **options)

    def allowed(self, batch: Batch, theta: Array, action: Array) -> Array:
        return self.twin.equations.controller.limits.clip(action, _situation(batch, theta))

    def _step(self, batch: Batch, action: Array) -> tuple[Batch, Array]:
        twin, now = self.twin, batch.data
        shift = np.zeros((len(action), len(twin.equations.free)))
        moment = Moment(now.forecast, now.constants, shift, twin.disturbances.errors[batch.rows])
        state, cost, _ = twin.step(now.state, action, now.previous_action, moment)
        return self._batch(self._next[batch.rows], state, action), cost

    def _batch(self, rows: Indices, state: Array, previous: Array) -> Batch:
        data = replace(self.twin.data[rows], state=state, previous_action=previous)
        return Batch(rows, data, self._lasting[rows])

    def _penalties(self, data: Transitions, offsets: Array) -> Array:
        count, probes, size = offsets.shape
        states = (data.state[:, None] + offsets).reshape(-1, size)
        present, constants = (np.repeat(x, probes, axis=0) for x in (data.present, data.constants))
        return self._penalty(states, present, self.twin.fit.theta, constants).reshape(count, probes)


def cleared(values: Array, nuisance: Array) -> Array:
    """Remove the columns of `nuisance` from `values`, as a fixed-point regression would."""
    instruments = np.c_[np.ones(len(nuisance)), nuisance[:, 1:]]
    return values - nuisance @ np.linalg.lstsq(instruments.T @ nuisance, instruments.T @ values)[0]


def _situation(batch: Batch, theta: Array) -> Situation:
    now = batch.data
    return Situation(now.state, now.forecast, theta, now.previous_action, now.constants, None, None)
