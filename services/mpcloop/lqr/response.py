"""A controller given by its finite impulse responses Φx and Φu, of L steps.

It infers the disturbance v that has just arrived, and answers the last L of them:

    v_t = x_t − Σ_{k=1..L−1} Φx[k]·v_{t−k}        u_t = Σ_{k=0..L−1} Φu[k]·v_{t−k}
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from mpcloop.problem import Array, InputError
from mpcloop.problem.fields import numbers


@dataclass(frozen=True, eq=False)
class Response:
    """A linear controller with memory, given by how it answers a disturbance."""

    states: Array  # Φx (L, nx, nx); the first is I
    actions: Array  # Φu (L, nu, nx)
    tail: Array  # (nx, nx) what is left of a disturbance after L steps, on the model

    @classmethod
    def of(cls, a: Array, b: Array, actions: Array) -> Self:
        """Run the model, so that Φx follows from Φu exactly and not to a solver's tolerance."""
        states = [np.eye(len(a))]
        for action in actions:
            states.append(a @ states[-1] + b @ action)
        return cls(np.array(states[:-1]), actions, states[-1])

    def start(self) -> Callable[[ArrayLike], Array]:
        """Return a fresh controller: call it with each state (nx,), or with (B, nx), in turn."""
        gain, update = self.realization()
        size, memory = len(self.tail), np.zeros(len(update))

        def control(state: ArrayLike) -> Array:
            nonlocal memory
            state = np.atleast_1d(numbers(state, "state"))
            if state.shape[-1] != size or not np.isfinite(state).all():
                raise InputError("state", f"expected {size} finite numbers, got {state!r:.60}")
            known = np.concatenate(
                [state, np.broadcast_to(memory, (*state.shape[:-1], len(update)))], axis=-1
            )
            memory = known @ update.T
            return known @ gain.T

        return control

    def realization(self) -> tuple[Array, Array]:
        """Return the matrices that take (x_t, v_{t−1}, …, v_{t−L+1}) to u_t and the next memory."""
        length, size, _ = self.states.shape
        disturbances = np.eye(length * size)
        disturbances[:size, size:] = -np.hstack(list(self.states))[:, size:]
        return np.hstack(list(self.actions)) @ disturbances, disturbances[:-size]
