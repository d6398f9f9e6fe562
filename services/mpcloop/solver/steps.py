"""The control stream's logic: read a step, decide, log it, and answer."""

import logging
import secrets
import threading
from collections import OrderedDict
from collections.abc import Callable
from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np

from mpcloop.control import Memory, Source
from mpcloop.problem import Array, InputError
from mpcloop.solver import quotas
from mpcloop.solver.heads import Followed
from mpcloop.solver.memory import moves
from mpcloop.solver.readings import Reading
from mpcloop.solver.recorder import Episode, Recorder
from mpcloop.solver.served import Served, details
from mpcloop.store import Group, check_name, plant_key
from mpcloop_client.messages import EPISODES, ControlRequest, Reply, Step

if TYPE_CHECKING:
    from mpcloop.monitor import Meter

log = logging.getLogger(__name__)

EPISODES_KEPT = 4_096
SOLVING_SHARE = 0.7  # of a step's deadline; the rest is for the fallback and the network
SOURCE_NAMES = {source: source.name.lower() for source in Source}


class Stepper:
    def __init__(
        self,
        recorder: Recorder,
        seed: int | None,
        meter: "Meter | None",
        count: Callable[[str, str, int], None],
    ) -> None:
        self._recorder, self._meter, self._count = recorder, meter, count
        self._random = np.random.default_rng(seed)
        self._episodes: OrderedDict[tuple[Group, str, int], Episode] = OrderedDict()
        self._lock = threading.Lock()

    def answer(self, served: Served, followed: Followed, request: ControlRequest) -> Reply:
        started = perf_counter()
        check_name(request.plant, "plant")
        if request.interface:
            served.codec.check_interface(request.interface)
        deadline = quotas.check_deadline(request.deadline)
        constants = served.reader.constants(request.constants)
        reading = request.step and served.reader.read(request.step, constants)
        if request.resent or request.dropped:
            self._log_resent(served, followed.group, request, constants)
        if reading:
            reply = self._step(served, followed, request, reading, deadline, started)
        else:
            reply = Reply(theta_version=followed.head.version_for(request.plant).number)
        if request.flush:
            reply.flushed = self._recorder.wait(SOLVING_SHARE * (deadline or quotas.STEP_DEADLINE))
        if not request.interface:
            reply.interface = served.codec.interface
        return reply

    def _step(
        self,
        served: Served,
        followed: Followed,
        request: ControlRequest,
        reading: Reading,
        deadline: float | None,
        started: float,
    ) -> Reply:
        step, head = reading.step, followed.head
        version = head.version_for(request.plant)
        episode, memory = self._recall(served, followed.group, request, step)
        previous = memory.previous if reading.applied is None else reading.applied
        if step.end:
            episode.tag, episode.memory = b"", None
            entry = served.reader.entry(episode, reading, previous, None, "", version.number)
            self._recorder.add(entry)
            return Reply(theta_version=version.number, episode=step.episode, number=step.number)

        decision = served.controller.step(
            reading.state,
            reading.forecast,
            memory,
            version.theta,
            self._random if request.explore and not head.paused else None,
            constants=reading.constants if len(reading.constants) else None,
            applied=reading.applied,
            deadline=deadline and SOLVING_SHARE * deadline,
            gradients=request.gradients,
        )
        violated: list[str] = []
        if decision.source is Source.RECOVERY:
            given = (previous, reading.forecast, version.theta, reading.constants)
            violated = served.controller.limits.broken(decision, *given)
        tag = served.codec.encode(decision, step.episode, step.number)
        episode.tag, episode.memory = tag, decision.memory
        solution, source = decision.solution, SOURCE_NAMES[decision.source]
        self._recorder.add(
            served.reader.entry(episode, reading, previous, decision.action, source, version.number)
        )
        reply = Reply(
            decision.action,
            str(solution.status),
            decision.fallback,
            source,
            violated,
            version.number,
            solution.value,
            moves(decision),
            tag,
            step.episode,
            step.number,
            episode.stored,
            **details(decision, request.gradients, request.trajectories),
        )
        if self._meter:
            shown = (
                (None, None)
                if decision.source > Source.RECOVERY
                else (decision.states, decision.plan)
            )
            seconds = perf_counter() - started
            self._meter.step(
                episode.group,
                episode.plant,
                step.episode,
                step.number,
                reply.status,
                reply.fallback,
                seconds,
                *shown,
            )
            if solution.retried:
                self._count("retried", request.problem, 1)
        return reply

    def _recall(
        self, served: Served, group: Group, request: ControlRequest, step: Step
    ) -> tuple[Episode, Memory]:
        """Find the step's episode and its memory, numbering the step if the plant did not."""
        made = served.codec.place(request.memory) if request.memory else None
        if not step.episode:
            fresh = (1 + secrets.randbelow(EPISODES - 1), 0)
            step.episode, step.number = (made.episode, made.number + 1) if made else fresh
        if step.number >= EPISODES or (
            made and (made.episode != step.episode or made.number >= step.number)
        ):
            raise InputError("memory", "does not come from an earlier step of this episode")
        episode = self._episode(group, request.plant, step.episode)
        if not made:
            return episode, Memory()
        missed, cached = step.number - made.number - 1, episode.memory
        if cached and not missed and episode.tag == request.memory:
            return episode, cached
        return episode, served.codec.decode(request.memory, missed)

    def _episode(self, group: Group, plant: str, number: int) -> Episode:
        key = group, plant, number
        with self._lock:
            if episode := self._episodes.get(key):
                self._episodes.move_to_end(key)
                return episode
            if len(self._episodes) >= EPISODES_KEPT:
                self._episodes.popitem(last=False)
            episode = self._episodes[key] = Episode(group, plant, plant_key(plant))
            return episode

    def _log_resent(
        self, served: Served, group: Group, request: ControlRequest, constants: Array
    ) -> None:
        if len(request.resent) > quotas.RESENT_STEPS:
            raise InputError("resent", f"at most {quotas.RESENT_STEPS} steps fit in one request")
        lost = request.dropped
        for step in request.resent:
            try:
                reading, action = served.reader.read(step, constants), served.reader.played(step)
            except InputError as error:
                # Refusing the request would leave the plant resending it for ever.
                lost, reason = lost + 1, error
                continue
            episode = self._episode(group, request.plant, step.episode)
            played = (reading.applied, action, step.source, step.theta_version)
            self._recorder.add(served.reader.entry(episode, reading, *played))
        if lost > request.dropped:
            log.warning("resent steps of %r are dropped: %s", request.plant, reason)
        if lost:
            self._count("dropped", request.problem, lost)
