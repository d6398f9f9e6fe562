"""A torch network for the cost-to-go of the current policy.

Its last layer is solved exactly, by least-squares temporal differences, so it is never stale and a
discount near 1 does not slow it. The hidden layer follows the gradient of the same error.
"""

import numpy as np
import torch

from mpcloop.learning.equations import previous_or_same
from mpcloop.learning.methods.replay import Batch, Luck, Result, cleared
from mpcloop.problem import Array, Schema

WIDTH = 48
RATE = 0.004
RIDGE = 1e-3


class Critic:
    def __init__(self, schema: Schema, batch: Batch, rng: np.random.Generator) -> None:
        self._schema = schema
        size = self._inputs(batch).shape[1]
        self._weights, self._biases = (
            torch.tensor(values, requires_grad=True)
            for values in (rng.normal(0, size**-0.5, (size, WIDTH)), rng.normal(0, 1, WIDTH))
        )
        self._output = torch.zeros(WIDTH + size, dtype=torch.float64)
        self._mean, self._scale, self._level = np.zeros(size), np.ones(size), 0.0

    def __call__(self, batch: Batch) -> Array:
        with torch.no_grad():
            return (self._features(batch) @ self._output).numpy() + self._level

    def learn(self, batch: Batch, result: Result) -> None:
        """Fit the values to these situations and to what the policy made of them."""
        inputs = self._inputs(batch)
        self._mean, self._scale = inputs.mean(axis=0), inputs.std(axis=0)
        self._scale[self._scale <= 1e-9 * np.abs(self._mean)] = np.inf
        now = self._features(batch)
        features, discount = now.detach().numpy(), result.discount[:, None]
        with torch.no_grad():
            ahead = self._features(result.after, result.luck).numpy()
        fall = features - discount * np.einsum("bp,pbf->bf", result.luck.odds, ahead)
        centred = features - features.mean(axis=0)
        table = cleared(np.c_[fall, result.cost], result.nuisance)
        system = centred.T @ table / len(table)
        output = np.linalg.solve(system[:, :-1] + RIDGE * np.eye(len(system)), system[:, -1])
        self._output = torch.from_numpy(output)
        self._level = np.mean(result.cost - fall @ output) / (np.mean(1 - discount) or np.inf)

        errors = torch.from_numpy(table[:, -1] - table[:, :-1] @ output)
        hidden = self._weights, self._biases
        slopes = torch.autograd.grad(errors @ (now @ self._output), hidden)
        for values, slope in zip(hidden, slopes, strict=True):
            values.data += (
                RATE * slope.sign()
            )  # by its sign, so that the cost's units do not matter

    def _features(self, batch: Batch, luck: Luck | None = None) -> torch.Tensor:
        inputs = torch.from_numpy((self._inputs(batch, luck) - self._mean) / self._scale)
        return torch.cat([torch.tanh(inputs @ self._weights + self._biases), inputs], dim=-1)

    def _inputs(self, batch: Batch, luck: Luck | None = None) -> Array:
        """Angles have no seam here, and a forecast is its first row and the means of its thirds."""
        schema, data, state, lasting = self._schema, batch.data, batch.data.state, batch.lasting
        if luck:
            offsets = luck.offsets.swapaxes(0, 1)
            state, lasting = state + offsets, lasting + luck.memory * offsets
        angles = state[..., schema.periodic]
        rows = np.arange(max(schema.horizon, 3)).clip(max=data.forecast.shape[1] - 1)
        parts = [state[..., ~schema.periodic], np.cos(angles), np.sin(angles)]
        parts += [lasting, data.constants, data.present]
        parts += [data.forecast[:, third].mean(axis=1) for third in np.array_split(rows, 3)]
        if schema.uses_previous_action:
            parts.append(previous_or_same(data.previous_action, data.action))
        leading = state.shape[:-1]
        return np.concatenate([np.broadcast_to(p, (*leading, p.shape[-1])) for p in parts], -1)
