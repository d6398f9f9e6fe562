"""A plant's side of the control loop: its episode, its memory, its plan and its unstored steps."""

import logging
import math
import secrets
import time
from typing import Protocol, Self

from mpcloop_client.backlog import Backlog
from mpcloop_client.errors import ClientError, InvalidInput, Late, Unavailable
from mpcloop_client.messages import (
    EPISODES,
    NOTHING,
    TERMINAL,
    TRUNCATED,
    Array,
    ControlRequest,
    Reply,
    Step,
    Values,
    number,
    snapshot,
)

log = logging.getLogger("mpcloop_client")

PATIENCE = 2.0  # seconds to wait for an answer when there is no plan to play instead


class Link(Protocol):
    """The way to a service, in this process or over the network."""

    def exchange(
        self, request: ControlRequest, backlog: Backlog, wait: float, insist: bool
    ) -> Reply:
        """Return the reply within `wait` seconds, after resending `backlog` if it reconnects.

        With `insist` it uses all that time to reach a replica; without, it tries each only once.
        """

    def close(self) -> None: ...


class Plant:
    """One plant's connection to its controller. Use it from one thread at a time."""

    _plan: Array  # from the last reply, whose step was number `_planned_at`
    _planned_at: int

    def __init__(
        self,
        link: Link,
        problem: str,
        id: str,
        group: str = "default",
        constants: Values = None,
        explore: bool = True,
        deadline: float | None = None,
        timeout: float = PATIENCE,
    ) -> None:
        self.problem, self.id, self.group = problem, id, group
        self.explore, self.deadline = explore, _seconds(deadline)
        self._link, self._constants = link, snapshot(constants, "constants")
        self._backlog = Backlog()
        self._interface, self._version, self._closed = "", 0, False
        self._start_episode()
        for name, text in (("problem", problem), ("id", id), ("group", group)):
            if not (isinstance(text, str) and text.isprintable()):
                raise InvalidInput(f"{name}: expected printable text, got {text!r:.60}")
        self._interface = self._exchange(self._request(), timeout, insist=True).interface

    @property
    def dropped(self) -> int:
        """How many steps could not be kept for resending, and so may never be stored."""
        return self._backlog.dropped

    def step(
        self,
        state: Values,
        forecast: Values = None,
        cost: float | None = None,
        applied: Values = None,
        *,
        deadline: float | None = None,
        gradients: bool = False,
        trajectories: bool = False,
    ) -> Reply:
        """Return the action to apply now. `cost` and `applied` describe the step before.

        If no reply comes in time, this is the next move of the last plan, marked as a fallback.
        Once that plan is used up it raises `Unavailable`; a later call may succeed again.
        """
        step = self._next_step(state, forecast, cost, applied)
        request = self._request(step)
        request.gradients, request.trajectories = gradients, trajectories
        if deadline is not None:
            request.deadline = _seconds(deadline)
        move = step.number - self._planned_at
        covered, wait = move < len(self._plan), request.deadline or math.inf
        try:
            reply = self._exchange(request, wait if covered else max(wait, PATIENCE), not covered)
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

    def end(
        self,
        state: Values,
        cost: float | None = None,
        terminal: bool = False,
        applied: Values = None,
    ) -> None:
        """Log the episode's last state. The next `step` starts another episode.

        `terminal` says that nothing follows this state, as when a goal is reached.
        """
        step = self._next_step(state, None, cost, applied)
        step.end = TERMINAL if terminal else TRUNCATED
        try:
            if not self._flush(step):
                self._keep(step, None)
        finally:  # even if the state is refused: the next one belongs to another episode
            self._start_episode()

    def close(self) -> None:
        """Wait briefly for the store to take the last steps, and hang up."""
        if self._closed:
            return
        if self._backlog.steps and not self._flush():
            log.warning("%d steps of %r may not be stored", len(self._backlog.steps), self.id)
        self._closed = True
        self._link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start_episode(self) -> None:
        self._episode, self._number = 1 + secrets.randbelow(EPISODES - 1), 0
        self._memory, self._plan, self._planned_at = b"", NOTHING, 0
        self._played: Array | None = None
        self._alone = False  # the last move was played without the service

    def _next_step(self, state: Values, forecast: Values, cost: Values, applied: Values) -> Step:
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
        )

    def _request(self, step: Step | None = None) -> ControlRequest:
        return ControlRequest(
            self.problem,
            self.group,
            self.id,
            self._constants,
            step,
            self._memory,
            self.deadline,
            self.explore,
            interface=self._interface,
        )

    def _exchange(self, request: ControlRequest, wait: float, insist: bool) -> Reply:
        if self._closed:
            raise ValueError(f"plant {self.id!r} is closed")
        reply = self._link.exchange(request, self._backlog, wait, insist)
        self._backlog.confirm(reply, self._episode)
        return reply

    def _flush(self, step: Step | None = None) -> bool:
        request = self._request(step)
        request.flush, request.deadline = True, PATIENCE
        try:
            return self._exchange(request, PATIENCE, insist=False).flushed
        except InvalidInput:
            raise
        except ClientError:
            return False

    def _play(self, step: Step, move: int, error: ClientError) -> Reply:
        if not self._alone:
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
        self._backlog.add(step)


def _seconds(deadline: float | None) -> float | None:
    seconds = number(deadline, "deadline")
    if seconds is not None and not 0 < seconds < math.inf:
        raise InvalidInput(f"deadline: expected a positive number of seconds, got {deadline}")
    return seconds
