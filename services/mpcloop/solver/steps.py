"""The control stream's logic: read a step, decide, answer, and log it."""

import logging
from collections.abc import Callable
from functools import partial
from time import perf_counter

import numpy as np

from mpcloop.control import Decision, Memory, Source
from mpcloop.control.situation import Situation
from mpcloop.monitor import Meter
from mpcloop.problem import Array, InputError
from mpcloop.solver import quotas
from mpcloop.solver.episodes import Episode, Episodes
from mpcloop.solver.heads import Followed
from mpcloop.solver.memory import moves
from mpcloop.solver.readings import Reading
from mpcloop.solver.recorder import Recorder
from mpcloop.solver.served import Served, details
from mpcloop.store import Group, Version, check_name
from mpcloop_client.messages import ControlRequest, Reply

log = logging.getLogger(__name__)

SOLVING_SHARE = 0.7  # of a step's deadline; the rest is for the fallback and the network
SOURCE_NAMES = {source: source.name.lower() for source in Source}

# A reply, and the bookkeeping that must be called once the reply is on its way.
Answer = tuple[Reply, Callable[[], None]]


class Stepper:
    def __init__(self, recorder: Recorder, meter: Meter, seed: int | None) -> None:
        self._recorder, self._meter = recorder, meter
        self._random, self._episodes = np.random.default_rng(seed), Episodes()

    def answer(self, served: Served, followed: Followed, request: ControlRequest) -> Answer:
        if request.interface:
            served.codec.check_interface(request.interface)
        budget = SOLVING_SHARE * quotas.seconds(request.deadline)
        constants = served.reader.constants(request.constants)
        reading = served.reader.read(request.step, constants) if request.step else None
        if request.resent or request.dropped:
            self._log_resent(served, followed.group, request, constants)
        if reading:
            reply, finish = self._step(served, followed, request, reading, budget)
        else:
            check_name(request.plant, "plant")
            reply, finish = Reply(), _nothing
        if request.flush:
            finish()
            reply.flushed, finish = self._recorder.wait(budget), _nothing
        if not request.interface:
            reply.interface = served.codec.interface
        return reply, finish

    def _step(
        self,
        served: Served,
        followed: Followed,
        request: ControlRequest,
        reading: Reading,
        budget: float,
    ) -> Answer:
        started, step, head = perf_counter(), reading.step, followed.head
        version = head.version_for(request.plant)
        episode, memory = self._episodes.recall(
            followed.group, request.plant, step, request.memory, served.codec
        )
        if reading.previous is None:
            reading.previous = memory.previous
        served.reader.add_history(reading, memory)
        reply = Reply(theta_version=version.number, episode=step.episode, number=step.number)
        if step.end:
            episode.sent = None
            _estimate_last(served, reading, memory, version, budget)
            entry = served.reader.entry(episode, reading, None, "", version.number)
            return reply, partial(self._recorder.add, entry)
        controller, measured = served.controller, reading.measurement
        decision = (controller.step if measured is None else controller.observe)(
            reading.state if measured is None else measured,
            reading.forecast,
            memory,
            version.theta,
            self._random if request.explore and not head.paused else None,
            constants=reading.constants,
            applied=reading.previous,
            deadline=budget,
            gradients=request.gradients,
        )
        _report(reply, served, reading, version, decision)
        if estimate := decision.memory.estimate:
            reading.state, reply.estimate = estimate.state, estimate.state.copy()
            reply.estimated = estimate.ok
        elif served.schema.history:
            decision.memory.state = reading.state
        reply.memory = served.codec.encode(reply.plan, decision.memory, step.episode, step.number)
        reply.stored = episode.stored
        if request.gradients or request.trajectories:
            reply.having(details(decision, request.gradients, request.trajectories))
        seconds = perf_counter() - started
        return reply, partial(self._log, served, episode, reading, reply, decision, seconds)

    def _log(
        self,
        served: Served,
        episode: Episode,
        reading: Reading,
        reply: Reply,
        decision: Decision,
        seconds: float,
    ) -> None:
        episode.sent = reply.memory, decision.memory
        played = decision.action, reply.source, reply.theta_version
        self._recorder.add(served.reader.entry(episode, reading, *played))
        self._meter.step(
            episode.group,
            episode.plant,
            reply.episode,
            reply.number,
            reply.status,
            reply.fallback,
            seconds,
            decision.states if decision.source <= Source.RECOVERY else None,
            decision.plan,
        )
        if decision.source is Source.EXPLORATION:
            self._meter.explored(served.schema.name, decision.exploration_cost)
        if decision.solution.retried:
            self._meter.count("retried", served.schema.name)
        if reading.measurement is not None and not reply.estimated:
            self._meter.count("predicted", served.schema.name)

    def _log_resent(
        self, served: Served, group: Group, request: ControlRequest, constants: Array | None
    ) -> None:
        if len(request.resent) > quotas.RESENT_STEPS:
            raise InputError("resent", f"at most {quotas.RESENT_STEPS} steps fit in one request")
        faults: list[InputError] = []
        states: dict[tuple[int, int], Array] = {}
        unknown = np.full(served.schema.states.size, np.nan)  # the learner leaves such steps out
        for step in request.resent:
            episode = self._episodes.get(group, request.plant, step.episode)
            try:
                reading, action = served.reader.read(step, constants), served.reader.played(step)
            except InputError as error:
                faults.append(error)  # a refusal would leave the plant resending it for ever
            else:
                before = states.get((step.episode, step.number - 1), unknown)
                served.reader.add_history(reading, Memory(state=before if step.number else None))
                states[step.episode, step.number] = reading.state
                played = action, step.source, step.theta_version
                self._recorder.add(served.reader.entry(episode, reading, *played))
        if faults:
            log.warning(
                "%d resent steps of %r are dropped: %s", len(faults), request.plant, faults[0]
            )
        if lost := request.dropped + len(faults):
            self._meter.count("dropped", request.problem, lost)


def _estimate_last(
    served: Served, reading: Reading, memory: Memory, version: Version, budget: float
) -> None:
    """Give an episode's last record a state too. It comes with no forecast of its own."""
    if reading.measurement is not None and memory.estimate:
        forecast = served.controller.estimator.window.column(memory.estimate.window, "forecast")[
            -1:
        ]
        given = forecast, version.theta, reading.previous, reading.constants
        now = Situation(reading.measurement, *given, perf_counter() + budget, None)
        reading.state = served.controller.estimate(now, memory).state


def _report(
    reply: Reply, served: Served, reading: Reading, version: Version, decision: Decision
) -> None:
    solution = decision.solution
    reply.action, reply.plan = decision.action, moves(decision)
    reply.status, reply.value = str(solution.status), solution.value
    reply.source, reply.fallback = SOURCE_NAMES[decision.source], decision.fallback
    if decision.source is Source.RECOVERY:
        given = reading.previous, reading.forecast, version.theta, reading.constants
        reply.violated = served.controller.limits.broken(decision, *given)


def _nothing() -> None:
    pass
