"""A Gymnasium environment as a plant. The cost of a step is minus its reward."""

from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from mpcloop.problem import Array, InputError, Schema
from mpcloop_client.plant import Plant

LONGEST = 1000  # steps, in an environment that has no time limit of its own


@dataclass(frozen=True)
class Episode:
    total_reward: float
    steps: int
    fallbacks: int
    version: int  # of θ


class Environment:
    """`names` are what the problem's file defines: it may have `observe`, `forecast` and `act`."""

    def __init__(self, id: str, schema: Schema, names: dict[str, Any], longest: int | None) -> None:
        try:
            self._env = gymnasium.make(id, max_episode_steps=longest)
        except (gymnasium.error.Error, ModuleNotFoundError) as error:
            raise InputError("--env", str(error)) from None
        if not (self._env.spec and self._env.spec.max_episode_steps):
            self._env = gymnasium.wrappers.TimeLimit(self._env, LONGEST)
        self._id, self._schema = id, schema
        self._sent = "measurement" if schema.measurements.size else "state"
        self._observe, self._forecast, self._act = (
            names[name] if callable(names.get(name)) else None
            for name in ("observe", "forecast", "act")
        )
        self._check()

    def run(self, plant: Plant, seed: int) -> Episode:
        observation, info = self._env.reset(seed=seed)
        rewards, fallbacks, cost, applied = [], 0, None, None
        terminated = truncated = False
        while not (terminated or truncated):
            rows = self._forecast(observation, info) if self._forecast else None
            reply = plant.step(**self._seen(observation), forecast=rows, cost=cost, applied=applied)
            action, applied = self._action(reply.action)
            observation, reward, terminated, truncated, info = self._env.step(action)
            rewards.append(float(reward))
            cost, fallbacks = -rewards[-1], fallbacks + reply.fallback
        # Only termination ends the task. After a time limit the plant would have gone on paying.
        plant.end(**self._seen(observation), cost=cost, terminal=bool(terminated), applied=applied)
        return Episode(sum(rewards), len(rewards), fallbacks, reply.theta_version)

    def close(self) -> None:
        self._env.close()

    def _seen(self, observation: Any) -> dict[str, Any]:
        if self._observe:
            return {self._sent: self._observe(observation)}
        return {self._sent: spaces.flatten(self._env.observation_space, observation)}

    def _action(self, action: Array) -> tuple[Any, Array | None]:
        """Return the nearest action that the environment takes, and the same for the log."""
        if self._act:
            return self._act(action), None
        space = self._env.action_space
        whole = np.issubdtype(space.dtype, np.integer)
        nearest = np.clip(np.round(action) if whole else action, *map(np.ravel, _bounds(space)))
        return nearest.astype(space.dtype).reshape(space.shape or ())[()], nearest

    def _check(self) -> None:
        schema, seen, taken = self._schema, self._env.observation_space, self._env.action_space
        size, actions = schema.measurements.size or schema.states.size, schema.actions.size
        if not (self._observe or (seen.is_np_flattenable and spaces.flatdim(seen) == size)):
            reason = f"{self._id} observes {seen}, but the problem's {self._sent} has size {size}"
            raise InputError("--env", f"{reason}; define observe(observation) in the file")
        if not (self._act or np.size(_bounds(taken)) == 2 * actions):
            reason = f"{self._id} takes {taken}, but the problem's action has size {actions}"
            raise InputError("--env", f"{reason}; define act(action) in the file")
        if schema.forecasts.size and not self._forecast:
            reason = "the problem has forecasts; define forecast(observation, info) in the file"
            raise InputError("--env", reason)


def _bounds(space: spaces.Space) -> tuple[Any, ...]:
    """Return the least and the greatest action, or nothing if the space is not an array."""
    match space:
        case spaces.Box():
            return space.low, space.high
        case spaces.Discrete():
            return space.start, space.start + space.n - 1
        case spaces.MultiDiscrete():
            return space.start, space.start + space.nvec - 1
        case spaces.MultiBinary():
            return np.zeros(space.shape), np.ones(space.shape)
    return ()
