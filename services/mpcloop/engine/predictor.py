"""Solving a multi-step predictor's problem on its chain of pending outputs.

The chain starts at Φ's free response, and each node reads its own columns of Φ as a forecast. Both
maps are linear, so they are made here, and the gradients are carried back through them.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from mpcloop.engine.inputs import NOTHING, Inputs
from mpcloop.engine.runner import Runner
from mpcloop.engine.solution import Index
from mpcloop.problem import Array, Model, Predictor, Schema
from mpcloop.problem.prediction import PENDING


class PredictorRunner:
    """A `Runner` whose results are the chain's, followed by the problem's own planned states."""

    def __init__(self, model: Model, predictor: Predictor) -> None:
        self._inner = inner = Runner(model.program)
        self.alone, self._predictor, schema = inner.alone, predictor, model.schema
        self._chain = chain = Index.of(predictor.chain, inner.topology, inner.result_offsets)
        (self._size,), self._nx = chain.shape, schema.states.size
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

    def entry(self, address: int, first: int, last: int, *arguments: Any) -> bool:
        """Solve one problem, with the arguments of the driver's own entry."""
        x, rows, _, theta, c, pinned, old, smoothing, seconds, seeds, result, flat, _ = arguments
        given = Inputs(x, rows, theta, c, pinned)
        start, stages, values, *_ = self._lifted(given)
        slopes = np.empty(self._gradient_shape(self.index.gradient_rows)) if len(flat) else NOTHING
        accepted = self._inner.entry(
            address, first, last, start, stages, len(stages), values, c, pinned, old[: self._size],
            smoothing, seconds, seeds, result[: self._size], slopes.ravel(), slopes.size,
        )  # fmt: skip
        self._fill(result, x)
        if accepted and len(flat):
            self._carry_back(slopes, given, flat.reshape(len(slopes), -1))
        return accepted and bool(np.isfinite(x).all() and np.isfinite(theta).all())

    def run(
        self, given: Inputs, old: Array, seeds: Array, shape: tuple[int, int] | None, *limits: Any
    ) -> tuple[Array, Array | None]:
        count, size = len(given.state), self._size
        old = old.reshape(-1, *self.index.shape)[:, :size]
        seeds = seeds.reshape(-1, *self.index.shape)
        later, nx = seeds[:, size:].reshape(len(seeds), *self._planned.shape)[:, 1:], self._nx
        moved = np.zeros((len(seeds), size + nx))  # onto what the planned states are copies of
        np.add.at(moved.T, self._planned[1:], np.moveaxis(later, 0, -1))
        inner_seeds = (seeds[:, :size] + moved[:, :size]).ravel()
        inner_shape = shape and self._gradient_shape(shape[0])
        solved, slopes = self._inner.run(
            self._lifted(given), old, inner_seeds, inner_shape, *limits
        )
        results = np.empty((count, *self.index.shape))
        results[:, :size] = solved
        self._fill(results, given.state)
        if slopes is None or shape is None:
            return results, None
        gradients = np.empty((count, *shape))
        self._carry_back(slopes, given, gradients)
        if len(seeds):
            gradients[:, 1, self.index.by_state] += moved[:, size:]
            gradients[:, 1, self.index.by_action] += moved[:, self._chain.action]
        return results, gradients

    def _gradient_shape(self, rows: int) -> tuple[int, int]:
        return rows, self._chain.gradient_columns(len(self._stages))

    def _planned_states(self, schema: Schema) -> np.ndarray:
        """Return where each planned state lies in (the chain's result, the present state)."""
        history, chain = schema.history, self._chain
        assert history
        places = np.tile(self._size + np.arange(self._nx), (len(chain.states), 1))
        for k in range(1, len(places)):
            places[k, history.places] = history.following(places[k - 1], chain.actions[k - 1])
            places[k, self._outside] = chain.states[k, self._inside]
        return places

    def _fill(self, result: Array, state: Array) -> None:
        result[..., self._size : self._size + self._nx] = state[..., : self._nx]
        result[..., self._size :] = result.take(self._planned.ravel(), axis=-1)

    def _lifted(self, given: Inputs) -> Inputs:
        predictor, (state, rows, theta, *_) = self._predictor, given
        phi, window = predictor.matrix(theta), state[..., predictor.window, None]
        size, carried = predictor.chain.schema.states.size, state[..., self._nx :]
        start = np.empty((*state.shape[:-1], size + carried.shape[-1]))
        start[..., self._inside] = state[..., self._outside]
        free = (phi[..., : len(predictor.window)] @ window)[..., 0] + phi[..., -1]
        start[..., self._pending], start[..., size:] = free, carried
        stages = theta.take(self._gains, axis=-1)
        if rows.size:
            rows = rows.take(self._stages, axis=-2, mode="clip")
            shape = np.broadcast_shapes(rows.shape[:-1], stages.shape[:-1])
            parts = [np.broadcast_to(part, (*shape, part.shape[-1])) for part in (rows, stages)]
            stages = np.concatenate(parts, axis=-1)
        own = np.ascontiguousarray(theta[..., : self._chain.by_theta.stop])
        return given._replace(state=start, forecast=stages, theta=own)

    def _gradient_sources(self, causal: np.ndarray) -> np.ndarray:
        """Return where each of the problem's gradients lies among the parts of `_carry_back`."""
        predictor, chain, index = self._predictor, self._chain, self.index
        outputs, width = predictor.shape[0], len(predictor.window)
        sizes = [self._gradient_shape(1)[1], outputs * width, self._nx, 1]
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

    def _carry_back(self, slopes: Array, given: Inputs, out: Array) -> None:
        """Turn gradients by the chain's inputs (..., R, columns) into those by the problem's."""
        predictor, chain, index = self._predictor, self._chain, self.index
        by_start, window = slopes[..., chain.by_state], given.state.take(predictor.window, axis=-1)
        by_free, phi = by_start[..., self._pending], predictor.matrix(given.theta)
        outer = np.einsum("...ri,...j->...rij", by_free, window)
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


def _gains(predictor: Predictor, horizon: int) -> tuple[np.ndarray, np.ndarray]:
    """Return where each stage's gains lie in θ, and which of them act within the horizon."""
    (size, columns), width = predictor.shape, len(predictor.window)
    ny, nv = size // horizon, (columns - width - 1) // horizon
    stage, row, entry = np.indices((horizon + 1, size, nv)).reshape(3, horizon + 1, -1)
    causal = stage * ny + row < size
    # The others reach no output. They read an entry that causality holds at zero.
    flat = np.where(causal, (stage * ny + row) * columns + width + stage * nv + entry, columns - 2)
    return predictor.place.start + flat, causal
