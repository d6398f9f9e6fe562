"""Earlier states and actions, kept as further states that shift by one place each step."""

from dataclasses import dataclass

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
        size = len(self.sent) + len(self.places)
        both = np.empty((*sent.shape[:-1], size + len(self.guess)))
        both[..., self.sent], both[..., size:] = sent, self.guess
        both[..., self.places] = both[..., self.origins] if history is None else history
        return np.ascontiguousarray(both[..., :size])

    def slopes(self) -> Array:
        """Return the whole state's derivative by what is sent, under the default history."""
        return (self.complete(np.eye(len(self.sent))) - self.complete(np.zeros(len(self.sent)))).T

    def following(self, state: Array, action: Array) -> Array:
        """Return the next step's history."""
        return np.concatenate([state, action], axis=-1)[..., self.sources]
