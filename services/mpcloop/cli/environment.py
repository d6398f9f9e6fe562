"""A Gymnasium environment as a plant. The cost of a step is minus its reward."""

from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from mpcloop.problem import Array, Fields, InputError, Schema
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
        self._sent = schema.measurements if schema.measurements.size else schema.sent_states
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
            rewards.append(np.asarray(reward, float).item())
            cost, fallbacks = -rewards[-1], fallbacks + reply.fallback
        # Only termination ends the task. After a time limit the plant would have gone on paying.
        plant.end(**self._seen(observation), cost=cost, terminal=bool(terminated), applied=applied)
        return Episode(sum(rewards), len(rewards), fallbacks, reply.theta_version)

    def close(self) -> None:
        self._env.close()

    def _seen(self, observation: Any) -> dict[str, Any]:
        if self._observe:
            return {self._sent.kind: self._observe(observation)}
        space = self._env.observation_space
        if isinstance(space, spaces.Dict):  # its own order is alphabetical
            parts: list = [spaces.flatten(space[name], observation[name]) for name in self._sent]
            return {self._sent.kind: np.concatenate(parts)}
        return {self._sent.kind: spaces.flatten(space, observation)}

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
        sent, actions = self._sent, schema.actions.size
        if not (self._observe or _fits(seen, sent)):
            wanted = f"the problem's {sent.kind} has size {sent.size} ({', '.join(sent)})"
            reason = f"{self._id} observes {seen}, but {wanted}"
            raise InputError("--env", f"{reason}; define observe(observation) in the file")
        if not (self._act or np.size(_bounds(taken)) == 2 * actions):
            reason = f"{self._id} takes {taken}, but the problem's action has size {actions}"
            raise InputError("--env", f"{reason}; define act(action) in the file")
        if not self._act and (stray := self._stray_value()):
            reason = f"{self._id} takes {taken}, but the problem may choose {stray}"
            raise InputError("--env", f"{reason}; define act(action) in the file")
        if schema.forecasts.size and not self._forecast:
            reason = "the problem has forecasts; define forecast(observation, info) in the file"
            raise InputError("--env", reason)

    def _stray_value(self) -> str | None:
        """Name a value of a discrete action that would be played, and logged, as another."""
        schema = self._schema
        for i, values in enumerate(schema.values):
            for value in () if values is None else values:
                nearest = self._action(np.full(schema.actions.size, value))[1]
                if nearest is not None and not np.isclose(nearest[i], value):
                    return f"{schema.actions.labels[i]} = {value:g}"
        return None


def _fits(space: spaces.Space, fields: Fields) -> bool:
    """A `Dict` must have the problem's names, and any other space only its size."""
    if not space.is_np_flattenable:
        return False
    if not isinstance(space, spaces.Dict):
        return spaces.flatdim(space) == fields.size
    sizes = {name: place.stop - place.start for name, place in fields.slices.items()}
    return {name: spaces.flatdim(part) for name, part in space.items()} == sizes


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
