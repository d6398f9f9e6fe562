"""What transitions carry when their states were not measured, and how a twin's sensors are read."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mpcloop.control import Controller, Decision, Estimate, Memory
from mpcloop.problem import Array, Indices


@dataclass(frozen=True, eq=False)
class Moments:
    """m instants, in unbroken runs. A run of k transitions has k + 1 of them."""

    measurement: Array  # (m, ny) NaN where missing
    forecast: Array  # (m, np)
    constants: Array  # (m, nc)
    action: Array  # (m, nu) taken after the measurement
    position: Indices  # in the run
    guess: Array  # (m, nx) where a run begins in mid-episode, the estimate of the day; else NaN
    spread: Array  # (nx,) how far off such a guess may be


@dataclass(frozen=True, eq=False)
class Inference:
    """What a fitted model makes of some moments."""

    moments: Moments
    theta: Array
    measure: Callable
    mean: Array  # (m, nx) given the measurements so far
    root: Array  # (m, nx, nx) of its covariance
    state: Array  # (m, nx) one path that fits all of them
    error: Array  # (m, ny) of the sensors on that path; NaN where they were missing


@dataclass(frozen=True, eq=False)
class Sensing:
    """A column of `Transitions`."""

    measurement: Array
    next_measurement: Array
    at: Indices  # each row's moment, once there is an inference
    inference: Inference | None = None

    def __getitem__(self, rows: Any) -> "Sensing":
        readings = self.measurement[rows], self.next_measurement[rows]
        return Sensing(*readings, self.at[rows], self.inference)

    @property
    def inferred(self) -> Inference:
        assert self.inference
        return self.inference

    def recall(self, controller: Controller, depth: int, shift: Array) -> Estimate:
        """Return what an estimator would remember of the `depth` steps before each row."""
        found, layout, at = self.inferred, controller.estimator.window, self.at
        moments, back = found.moments, np.arange(layout.length, 0, -1)
        depths = np.minimum(moments.position[at], min(depth, layout.length - 1))[:, None]
        rows, oldest = at[:, None] - np.minimum(back, depths), at - depths[:, 0]
        # The oldest row's own measurement is in its belief already.
        seen = (back < depths)[..., None] & ~np.isnan(moments.measurement[rows])
        states = found.mean[rows] + shift[:, None]
        window = layout.pack(
            states[:, 0],
            found.root[oldest],
            real=(back <= depths)[..., None],
            seen=seen,
            measurement=np.where(seen, moments.measurement[rows], 0),
            forecast=moments.forecast[rows],
            action=moments.action[rows],
            state=states,
        )
        return Estimate(states[:, -1], window)


class Observer:
    """Stands in for the controller of simulated plants that start at the rows of `sensing`.

    They meet the sensor errors and the gaps that came `elapsed` steps after those rows in the log.
    With `None`, they are the logged plants themselves, with their whole windows.
    """

    def __init__(self, controller: Controller, sensing: Sensing, elapsed: int | None) -> None:
        self._controller, self._sensing = controller, sensing
        self._simulated, self._time = elapsed is not None, elapsed or 0

    def step(
        self, state: Array, forecast: Array, memory: Memory, theta: Array, **options: Any
    ) -> Decision:
        sensing, found = self._sensing, self._sensing.inferred
        if not self._simulated:
            state = found.state[sensing.at]
        if not self._time:
            memory = self._first_memory(memory, state - found.state[sensing.at])
        reading = found.measure(state, forecast[:, 0], found.theta, options["constants"])
        reading += found.error[(sensing.at + self._time) % len(found.error)]
        return self._controller.observe(reading, forecast, memory, theta, **options)

    def _first_memory(self, memory: Memory, shift: Array) -> Memory:
        at, moments = self._sensing.at, self._sensing.inferred.moments
        # A simulation may start elsewhere than the log did, and then its readings do not fit.
        depth = 1 if self._simulated else len(moments.position)
        logged = np.nan if memory.previous is None else memory.previous
        previous = np.where(moments.position[at, None] > 0, moments.action[at - 1], logged)
        return Memory(previous, estimate=self._sensing.recall(self._controller, depth, shift))
