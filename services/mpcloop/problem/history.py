"""Earlier states and actions, kept as further states that shift by one place each step."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mpcloop.problem.fields import Array, Indices


@dataclass(frozen=True, eq=False)
class History:
    """`sources` and `origins` index the state and the action, laid end to end."""

    sent: Indices  # the entries of the state that a plant sends
    places: Indices  # the others
    sources: Indices  # what each of those becomes after a step
    origins: Indices  # what it is an earlier value of
    guess: Array

    def complete(self, sent: Array, history: Array | None = None) -> Array:
        """Return the whole state. By default past states are the present, and actions the guess."""
        rest, order = (self.guess, self._by_default) if history is None else (history, self._given)
        if sent.ndim > 1:
            rest = np.broadcast_to(rest, (*sent.shape[:-1], np.shape(rest)[-1]))
        return np.concatenate((sent, rest), axis=-1).take(order, axis=-1)

    def slopes(self) -> Array:
        """Return the whole state's derivative by what is sent, under the default history."""
        return (self.complete(np.eye(len(self.sent))) - self.complete(np.zeros(len(self.sent)))).T

    def following(self, state: Array, action: Array) -> Array:
        """Return the next step's history."""
        return np.concatenate([state, action], axis=-1)[..., self.sources]

    @cached_property
    def _given(self) -> Indices:
        """Where each entry of the state lies in what is sent and the history, laid end to end."""
        return np.argsort(np.r_[self.sent, self.places])

    @cached_property
    def _by_default(self) -> Indices:
        """The same, in what is sent and the guess."""
        order = np.r_[self._given, len(self.sent) + np.arange(len(self.guess))]
        order[self.places] = order[self.origins]
        return order[: len(self._given)]
