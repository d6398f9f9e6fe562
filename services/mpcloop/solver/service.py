"""The solver service without a transport. gRPC, HTTP and `Loop` all call this."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Self

from mpcloop.monitor import Meter
from mpcloop.problem import InputError, Model, Problem, ProblemError
from mpcloop.solver.heads import Heads
from mpcloop.solver.recorder import Recorder
from mpcloop.solver.served import Served
from mpcloop.solver.steps import Answer, Stepper
from mpcloop.store import Store, StoreUnavailable
from mpcloop_client.backlog import Backlog
from mpcloop_client.errors import InvalidInput, Overloaded, UnknownProblem
from mpcloop_client.messages import (
    ControlRequest,
    Description,
    Reply,
    Solution,
    SolveRequest,
    Values,
)
from mpcloop_client.plant import Plant
from mpcloop_client.session import Session

Solved = tuple[Solution, Callable[[], None]]  # as an `Answer` is for a step


class Service:
    """Threads may share one. It has none of its own until `start()`.

    Without them, steps are stored on `flush()` and in blocks, and θ changes only on `refresh()`.
    """

    def __init__(
        self,
        problems: Sequence[Problem | Model],
        store: Store,
        seed: int | None = None,
    ) -> None:
        self.problems: dict[str, Served] = {}
        for served in map(Served, problems):
            if self.problems.setdefault(served.schema.name, served) is not served:
                raise ProblemError(f"two problems are named {served.schema.name!r}")
        self.heads = Heads(store, [served.schema for served in self.problems.values()])
        self.recorder = Recorder(lambda problem: self._count("dropped", problem))
        self.draining = False
        self.meter, self._stop = Meter(store), threading.Event()
        self._stepper = Stepper(self.recorder, self.meter, seed)
        self._follower = threading.Thread(
            target=self.heads.follow, args=(self._stop,), name="heads", daemon=True
        )

    @property
    def ready(self) -> bool:
        return self.heads.ready and not self.draining

    def served(self, problem: str) -> Served:
        if served := self.problems.get(problem):
            return served
        known = ", ".join(self.problems)
        raise UnknownProblem(f"problem: {problem!r:.60} is not served here; there is {known}")

    def describe(self, problem: str, group: str = "default") -> Description:
        served = self.served(problem)
        return served.describe(self.heads.get(served.schema, group).head.stable)

    def solve(self, request: SolveRequest, batch: bool = False) -> Solution:
        solution, finish = self.solution(request, batch)
        finish()
        return solution

    def solution(self, request: SolveRequest, batch: bool = False) -> Solved:
        """Like `solve`, but leave the counting until the solution is known to be wanted."""
        served = self.served(request.problem)
        version = self.heads.get(served.schema, request.group).head.stable
        solution = served.solve(request, version, batch)
        solves = len(solution.action) if batch else 1
        return solution, partial(self._count, "solves", request.problem, solves)

    def step(self, request: ControlRequest) -> Reply:
        reply, finish = self.answer(request)
        finish()
        return reply

    def answer(self, request: ControlRequest) -> Answer:
        """Like `step`, but leave the logging until the reply has been sent."""
        served = self.served(request.problem)
        return self._stepper.answer(served, self.heads.get(served.schema, request.group), request)

    def plant(
        self,
        problem: str,
        id: str,
        group: str = "default",
        constants: Values = None,
        explore: bool = True,
        deadline: float | None = None,
    ) -> Plant:
        """Connect a plant in this process. With no deadline, its run does not depend on timing."""
        return Plant(Session(_LocalLink(self), problem, id, group, constants), explore, deadline)

    def count_failure(self, error: Exception, problem: str) -> None:
        """A transport calls this once for each error that it passes on to a caller."""
        if isinstance(error, InputError | InvalidInput):
            self._count("invalid", problem)
        elif isinstance(error, Overloaded):
            self._count("refused", problem)

    def flush(self) -> None:
        """Store every step so far."""
        self.recorder.write()

    def refresh(self) -> None:
        """Put the store's current θ in force."""
        self.heads.refresh()

    def start(self) -> None:
        """Compile the fallbacks, then store steps and follow θ in the background."""
        for served in self.problems.values():
            served.controller.prepare()
        with suppress(StoreUnavailable):  # not ready, then, until the follower gets through
            self.heads.load_all()
        self.meter.gauge("buffered", lambda: len(self.recorder))
        self.meter.start()
        self.recorder.start()
        self._follower.start()

    def close(self) -> None:
        self._stop.set()
        self.recorder.close()
        self.meter.close()
        if self._follower.is_alive():
            self._follower.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _count(self, event: str, problem: str, n: int = 1) -> None:
        # A caller's own text never becomes a label.
        self.meter.count(event, problem if problem in self.problems else "", n)


class _LocalLink:
    def __init__(self, service: Service) -> None:
        self._service = service

    async def exchange(
        self, request: ControlRequest, backlog: Backlog, wait: float, insist: bool
    ) -> Reply:
        reply = self._service.step(request)
        # The controller's memory holds these arrays, and the caller is free to change its own.
        reply.action, reply.plan = reply.action.copy(), reply.plan.copy()
        if reply.states is not None and reply.actions is not None:
            reply.states, reply.actions = reply.states.copy(), reply.actions.copy()
        return reply

    async def close(self) -> None:
        pass
