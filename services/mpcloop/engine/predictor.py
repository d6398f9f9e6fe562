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
        self._copies = np.equal.outer(states.labels, labels).astype(float)
        self._inside, self._outside = np.nonzero(self._copies)  # the states that both have
        self._windowed = np.eye(self._nx)[predictor.window]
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
        solved, slopes = self._inner.run(
            self._lifted(given), old[..., :size], gradient_rows, smoothing, seconds, threads, seeds
        )
        results = np.empty((*state.shape[:-1], *self.index.shape))
        results[..., :size], results[..., size : size + self._nx] = solved, state[..., : self._nx]
        results[..., size:] = results.take(self._planned.ravel(), axis=-1)
        if slopes is None:
            return results, None
        gradients = self._carried_back(slopes, given)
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

    def _lifted(self, given: Inputs) -> Inputs:
        predictor, state, rows, theta = self._predictor, given.state, given.forecast, given.theta
        phi, window = predictor.matrix(theta), state[..., predictor.window, None]
        size, carried = predictor.chain.schema.states.size, state[..., self._nx :]
        start = np.empty((*state.shape[:-1], size + carried.shape[-1]))
        start[..., self._inside] = state.take(self._outside, -1)
        free = (phi[..., : len(predictor.window)] @ window)[..., 0] + phi[..., -1]
        start[..., self._pending], start[..., size:] = free, carried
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

    def _carried_back(self, slopes: Array, given: Inputs) -> Array:
        """Turn gradients by the chain's inputs (..., R, columns) into those by the problem's."""
        predictor, chain, index = self._predictor, self._chain, self.index
        out = np.empty((*slopes.shape[:-1], index.gradient_columns(given.forecast.shape[-2])))
        by_start, window = slopes[..., chain.by_state], given.state.take(predictor.window, axis=-1)
        by_free, phi = by_start[..., self._pending], predictor.matrix(given.theta)
        outer = by_free[..., None] * window[..., None, None, :]
        by_state = by_start @ self._copies + by_free @ phi[..., : window.shape[-1]] @ self._windowed
        zero = 0 * by_start[..., :1]  # NaN after a failure
        parts = [slopes, outer.reshape(*out.shape[:-1], -1), by_state, zero]
        own = out[..., : index.by_action.stop]
        np.concatenate(parts, axis=-1).take(self._sources, axis=-1, out=own, mode="clip")
        if index.forecasts:
            by_rows = slopes[..., chain.by_action.stop :].reshape(
                *out.shape[:-1], -1, chain.columns
            )
            repeats = np.eye(given.forecast.shape[-2]).take(self._stages, axis=1, mode="clip")
            by_forecast = repeats @ by_rows[..., : index.forecasts]
            out[..., index.by_action.stop :] = by_forecast.reshape(*out.shape[:-1], -1)
        return out


def _gains(predictor: Predictor, horizon: int) -> tuple[np.ndarray, np.ndarray]:
    """Return where each stage's gains lie in θ, and which of them act within the horizon."""
    (size, columns), width = predictor.shape, len(predictor.window)
    ny, nv = size // horizon, (columns - width - 1) // horizon
    stage, row, entry = np.indices((horizon + 1, size, nv)).reshape(3, horizon + 1, -1)
    causal = stage * ny + row < size
    # The others reach no output. They read an entry that causality holds at zero.
    flat = np.where(causal, (stage * ny + row) * columns + width + stage * nv + entry, columns - 2)
    return predictor.place.start + flat, causal
