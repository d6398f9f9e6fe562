"""The solver, the store and the learner in one process, for simulations and notebooks."""

from typing import Self

import numpy as np

from mpcloop.learner import Learner
from mpcloop.learner.supervision import learned
from mpcloop.learning import Equations, Method
from mpcloop.problem import Array, Problem
from mpcloop.solver import Service
from mpcloop.store import Group, Store
from mpcloop_client.messages import Values
from mpcloop_client.plant import Plant


class Loop:
    """Nothing runs in the background: θ changes only in `learn()`, and a seed repeats a run.

    With a `store` URL, steps and versions outlive the loop, and a later one carries on from them.
    `discount` is that of the cost which learning minimises, if it is not the MPC's.
    """

    def __init__(
        self,
        problem: Problem,
        method: str | type[Method] = "twin",
        seed: int | None = 0,
        store: str = "memory:",
        approve: str = "auto",
        discount: float | None = None,
    ) -> None:
        self.schema = problem.build().schema
        self._store, self._settings = Store(store), (method, seed, approve)
        # A simulated plant often has the same seed. Exploration must not repeat its very noise.
        exploration = int(np.random.SeedSequence(seed).generate_state(1)[0])
        self._service = Service([problem], self._store, seed=exploration)
        self._equations = Equations(self._service.served(self.schema.name).controller, discount)
        self._learners: dict[str, Learner] = {}
        self._learner("default")
        self._equations.prepare()
        self._service.refresh()

    def plant(
        self,
        id: str = "plant",
        group: str = "default",
        constants: Values = None,
        explore: bool = True,
    ) -> Plant:
        """Connect a plant. It has the same `step` and `end` as one connected over gRPC."""
        return self._service.plant(self.schema.name, id, group, constants, explore)

    def learn(self, group: str = "default") -> str:
        """Run one round now, put its result in force, and return a line that says what it was."""
        self._service.flush()
        message = self._learner(group).learn()
        self._service.refresh()
        return message

    def group(self, name: str = "default") -> Group:
        """Return a group's steps, versions and decisions. Changes to θ act from `refresh()` on."""
        self._service.flush()
        return self._learner(name).group

    def refresh(self) -> None:
        """Put in force what was approved, set or rolled back through `group()`."""
        self._service.refresh()

    @property
    def theta(self) -> Array:
        """The default group's newest θ in force, on probation or not: flat, as declared."""
        return learned(self._learner("default").group.head()).theta.copy()

    def close(self) -> None:
        """Store the last steps, and release the store."""
        self._service.close()
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _learner(self, group: str) -> Learner:
        if group not in self._learners:
            stored = self._store.group(self.schema, group)
            self._learners[group] = Learner(stored, self._equations, *self._settings)
        return self._learners[group]
