"""A plant's side of the control loop: its episode, its memory and its plan."""

import math
import secrets
import time
from typing import Self

from mpcloop_client.blocking import blocking, complete
from mpcloop_client.errors import ClientError, InvalidInput, Late, Unavailable
from mpcloop_client.messages import (
    EPISODES,
    NOTHING,
    TERMINAL,
    TRUNCATED,
    Array,
    Reply,
    Step,
    Values,
    number,
    readings,
    snapshot,
)
from mpcloop_client.session import PATIENCE, Session, log

WARNING_SECONDS = 60  # between one plant's warnings


class AsyncPlant:
    """One plant's connection to its controller. It takes one call at a time."""

    _memory: bytes
    _plan: Array  # from the last reply, whose step was number `_planned_at`
    _planned_at: int

    def __init__(self, session: Session, explore: bool, deadline: float | None) -> None:
        self.id, self._explore, self._deadline = session.id, explore, _seconds(deadline)
        self._session, self._version = session, 0
        self._quiet_until = -math.inf
        self._start_episode()

    @property
    def dropped(self) -> int:
        """How many steps could not be kept for resending, and so may never be stored."""
        return self._session.backlog.dropped

    @property
    def closed(self) -> bool:
        return self._session.closed

    async def connect(self) -> Self:
        await self._session.greet()
        return self

    async def step(
        self,
        state: Values = None,
        forecast: Values = None,
        cost: float | None = None,
        applied: Values = None,
        *,
        measurement: Values = None,
        deadline: float | None = None,
        gradients: bool = False,
        trajectories: bool = False,
    ) -> Reply:
        """Return the action to apply now. `cost` and `applied` describe the step before.

        A problem with sensors takes a `measurement` instead of the state; any part may be missing.
        If no reply comes in time, this is the next move of the last plan, marked as a fallback.
        Once that plan is used up it raises `Unavailable`; a later call may succeed again.
        """
        step = self._next_step(state, measurement, forecast, cost, applied)
        request = self._session.request(step, self._memory)
        request.deadline = self._deadline if deadline is None else _seconds(deadline)
        request.explore = self._explore
        request.gradients, request.trajectories = gradients, trajectories
        move = step.number - self._planned_at
        covered = move < len(self._plan)
        wait = max(request.deadline or math.inf, 0 if covered else PATIENCE)
        try:
            reply = await self._session.exchange(request, wait, insist=not covered)
        except InvalidInput:
            raise
        except ClientError as error:
            if not covered:
                if isinstance(error, Unavailable) and len(self._plan):
                    raise Unavailable(f"the plan of {self.id!r} is used up, and {error}") from None
                raise
            reply = self._play(step, move, error)
        else:
            self._memory, self._version, self._alone = reply.memory, reply.theta_version, False
            self._plan, self._planned_at = reply.plan.copy(), step.number
        step.source, step.theta_version = reply.source, self._version
        self._keep(step, self._plan[step.number - self._planned_at])
        return reply

    async def end(
        self,
        state: Values = None,
        cost: float | None = None,
        terminal: bool = False,
        applied: Values = None,
        *,
        measurement: Values = None,
    ) -> None:
        """Log the episode's last state. The next `step` starts another episode.

        `terminal` says that nothing follows this state, as when a goal is reached.
        """
        step = self._next_step(state, measurement, None, cost, applied)
        step.end = TERMINAL if terminal else TRUNCATED
        try:
            if not await self._session.flush(step, self._memory):
                self._keep(step, None)
        finally:  # even if the state is refused: the next one belongs to another episode
            self._start_episode()

    async def close(self) -> None:
        """Wait briefly for the store to take the last steps, and hang up."""
        await self._session.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _start_episode(self) -> None:
        self._episode, self._number = 1 + secrets.randbelow(EPISODES - 1), 0
        self._memory, self._plan, self._planned_at = b"", NOTHING, 0
        self._played: Array | None = None
        self._alone = False  # the last move was played without the service

    def _next_step(
        self, state: Values, measurement: Values, forecast: Values, cost: Values, applied: Values
    ) -> Step:
        # A step that fails still uses up its number: time has passed, and the learner must not
        # join the steps on either side of it into one transition.
        self._number += 1
        if applied is None and self._alone:
            applied = self._played
        return Step(
            snapshot(state, "state"),
            snapshot(forecast, "forecast"),
            number(cost, "cost"),
            snapshot(applied, "applied"),
            0,
            self._episode,
            self._number - 1,
            time.time(),
            measurement=None if measurement is None else readings(measurement),
        )

    def _play(self, step: Step, move: int, error: ClientError) -> Reply:
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + WARNING_SECONDS
            log.warning("%r plays its last plan: %s", self.id, error)
        self._alone, plan = True, self._plan[move:].copy()
        status = "late" if isinstance(error, Late) else "unreachable"
        reply = Reply(plan[0], status, True, "plan", theta_version=self._version, plan=plan)
        reply.episode, reply.number = step.episode, step.number
        return reply

    def _keep(self, step: Step, action: Array | None) -> None:
        if step.applied is None:
            step.applied = self._played
        step.action = self._played = action
        self._session.backlog.add(step)


class Plant:
    """One plant's connection to its controller, with calls that wait for their answers."""

    def __init__(self, session: Session, explore: bool, deadline: float | None) -> None:
        self._inner, self.id = (
            complete(AsyncPlant(session, explore, deadline).connect()),
            session.id,
        )

    step = blocking(AsyncPlant.step)
    end = blocking(AsyncPlant.end)
    close = blocking(AsyncPlant.close)

    @property
    def dropped(self) -> int:
        return self._inner.dropped

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _seconds(deadline: float | None) -> float | None:
    seconds = number(deadline, "deadline")
    if seconds is not None and not 0 < seconds < math.inf:
        raise InvalidInput(f"deadline: expected a positive number of seconds, got {deadline}")
    return seconds
