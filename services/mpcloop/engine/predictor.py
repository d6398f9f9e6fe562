"""Solving a multi-step predictor's problem on its chain of pending outputs.

The chain starts at Φ's free response, and each node reads its own columns of Φ as a forecast. Both
maps are linear, so they are made here, and the gradients are carried back through them.
"""

from dataclasses import replace

import numpy as np

from mpcloop.engine.arrays import NOTHING, finite, side_by_side
from mpcloop.engine.inputs import Inputs
from mpcloop.engine.runner import Refused, Results, Runner
from mpcloop.engine.solution import Index
from mpcloop.problem import Array, Model, Predictor, Schema
from mpcloop.problem.prediction import PENDING


class PredictorRunner:
    """A `Runner` whose results are the chain's, followed by the problem's own planned states."""

    def __init__(self, model: Model, predictor: Predictor) -> None:
        self._inner = inner = Runner(replace(predictor.chain, program=model.program))
        self._predictor, self._chain, schema = predictor, inner.index, model.schema
        (self._size,), self._nx = inner.index.shape, schema.states.size
        self._stages = np.arange(schema.horizon + 1)

        labels, states = schema.states.labels, predictor.chain.schema.states
        self._pending = states.slices[PENDING]
        copies = np.equal.outer(states.labels, labels).astype(float)
        self._inside, self._outside = np.nonzero(copies)  # the states that both have
        # A last column of zeros gives the gradients that are zero, or NaN after a failure.
        self._copies = np.c_[copies, np.zeros(states.size)]
        self._weights = self._weight_places()
        self._weighted = self._weights >= 0
        self._start = self._start_sources(len(model.program.periods))
        self._planned = self._planned_states(schema)
        self._gains, causal = _gains(predictor, schema.horizon)

        own = Index.of(model, inner.topology, inner.result_offsets)
        self.index = replace(
            own,
            shape=(self._size + self._planned.size,),
            states=self._size + np.arange(self._planned.size).reshape(-1, self._nx),
            by_action=slice(own.by_carried.stop, own.by_carried.stop + schema.actions.size),
            columns=schema.forecasts.size,
        )
        self._sources = self._gradient_sources(causal)

    def run(
        self,
        given: Inputs,
        old: Array,
        gradient_rows: int,
        smoothing: float,
        seconds: float,
        threads: int | None = None,
        seeds: Array = NOTHING,
    ) -> Results:
        size, state = self._size, given.state
        if state.ndim == 1 and not (finite(state) and finite(given.theta)):
            raise Refused  # the chain does not read every entry
        if seeded := len(seeds):
            moved = self._moved_seeds(seeds)
            seeds = seeds[..., :size] + moved[..., :size]
        window = state.take(self._predictor.window, axis=-1)
        lifted = self._lifted(given, window)
        solved, slopes = self._inner.run(
            lifted, old[..., :size], gradient_rows, smoothing, seconds, threads, seeds
        )
        results = np.empty((*state.shape[:-1], *self.index.shape))
        results[..., :size], results[..., size : size + self._nx] = solved, state[..., : self._nx]
        results[..., size:] = results.take(self._planned.ravel(), axis=-1)
        if slopes is None:
            return results, None
        gradients = self._carried_back(slopes, given, window)
        if seeded:
            gradients[..., 1, self.index.by_state] += moved[..., size:]
            gradients[..., 1, self.index.by_action] += moved[..., self._chain.action]
        return results, gradients

    def _moved_seeds(self, seeds: Array) -> Array:
        """Move the planned states' seeds onto what those states are copies of."""
        leading = seeds.shape[:-1]
        later = seeds[..., self._size :].reshape(leading + self._planned.shape)[..., 1:, :]
        moved = np.zeros((*leading, self._size + self._nx))
        np.add.at(moved.T, self._planned[1:], np.moveaxis(later, 0, -1) if leading else later)
        return moved

    def _planned_states(self, schema: Schema) -> np.ndarray:
        """Return where each planned state lies in (the chain's result, the present state)."""
        history, chain = schema.history, self._chain
        assert history
        places = np.tile(self._size + np.arange(self._nx), (len(chain.states), 1))
        for k in range(1, len(places)):
            places[k, history.places] = history.following(places[k - 1], chain.actions[k - 1])
            places[k, self._outside] = chain.states[k, self._inside]
        return places

    def _start_sources(self, size: int) -> np.ndarray:
        """Return where the chain's state lies in (Φ's free response, the engine's state)."""
        outputs, own = self._predictor.shape[0], len(self._copies)
        sources = np.empty(size, np.intp)
        sources[own:] = outputs + self._nx + np.arange(size - own)  # what the engine carries
        sources[self._inside], sources[self._pending] = outputs + self._outside, np.arange(outputs)
        return sources

    def _weight_places(self) -> np.ndarray:
        """Return where θ holds each slope of the chain's state by the problem's, or else −1."""
        predictor, places = self._predictor, np.full(self._copies.shape, -1)
        phi = np.r_[predictor.place].reshape(predictor.shape)
        places[self._pending, predictor.window] = phi[:, : len(predictor.window)]
        return places

    def _lifted(self, given: Inputs, window: Array) -> Inputs:
        rows, theta, phi = given.forecast, given.theta, self._predictor.matrix(given.theta)
        free = (phi[..., : window.shape[-1]] @ window[..., None])[..., 0] + phi[..., -1]
        start = np.concatenate((free, given.state), axis=-1).take(self._start, axis=-1)
        stages = theta.take(self._gains, axis=-1)
        if rows.size:
            stages = side_by_side(rows.take(self._stages, axis=-2, mode="clip"), stages)
        own = np.ascontiguousarray(theta[..., : self._chain.by_theta.stop])
        return Inputs(start, stages, own, given.constants, given.action)

    def _gradient_sources(self, causal: np.ndarray) -> np.ndarray:
        """Return where each of the problem's gradients lies among the parts of `_carried_back`."""
        predictor, chain, index = self._predictor, self._chain, self.index
        outputs, width = predictor.shape[0], len(predictor.window)
        sizes = [chain.gradient_columns(len(self._stages)), outputs * width, self._nx, 1]
        inner, outer, by_state, zero = np.split(np.arange(sum(sizes)), np.cumsum(sizes[:-1]))
        sources = np.full(index.by_action.stop, zero[0])
        sources[chain.by_theta], sources[index.by_state] = inner[chain.by_theta], by_state
        sources[index.by_carried] = inner[chain.by_carried]
        sources[index.by_action] = inner[chain.by_action]
        predictor.matrix(sources)[:, :width] = outer.reshape(outputs, width)
        predictor.matrix(sources)[:, -1] = inner[chain.by_state][self._pending]
        by_gains = inner[chain.by_action.stop :].reshape(len(causal), -1)[:, index.forecasts :]
        sources[self._gains[causal]] = by_gains[causal]
        return sources

    def _carried_back(self, slopes: Array, given: Inputs, window: Array) -> Array:
        """Turn gradients by the chain's inputs (..., R, columns) into those by the problem's."""
        chain, forecasts, leading = self._chain, self.index.forecasts, slopes.shape[:-1]
        by_start = slopes[..., chain.by_state]
        outer = by_start[..., self._pending, None] * window[..., None, None, :]
        lift = np.where(self._weighted, given.theta.take(self._weights, axis=-1), self._copies)
        parts = slopes, outer.reshape(*leading, -1), by_start @ lift
        own = np.concatenate(parts, axis=-1).take(self._sources, axis=-1)
        if not forecasts:
            return own
        by_rows = slopes[..., chain.by_action.stop :].reshape(*leading, -1, chain.columns)
        repeats = np.eye(given.forecast.shape[-2]).take(self._stages, axis=1, mode="clip")
        by_forecast = (repeats @ by_rows[..., :forecasts]).reshape(*leading, -1)
        return np.concatenate((own, by_forecast), axis=-1)


def _gains(predictor: Predictor, horizon: int) -> tuple[np.ndarray, np.ndarray]:
    """Return where each stage's gains lie in θ, and which of them act within the horizon."""
    (size, columns), width = predictor.shape, len(predictor.window)
    ny, nv = size // horizon, (columns - width - 1) // horizon
    stage, row, entry = np.indices((horizon + 1, size, nv)).reshape(3, horizon + 1, -1)
    causal = stage * ny + row < size
    # The others reach no output. They read an entry that causality holds at zero.
    flat = np.where(causal, (stage * ny + row) * columns + width + stage * nv + entry, columns - 2)
    return predictor.place.start + flat, causal
