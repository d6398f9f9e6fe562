"""Where a request runs: on the network's thread if it is quick, on another if not, or not at all.

A thread for every plant would spend more on passing the GIL around than on small solves. But no
plant may wait long for another, so a request gets only `QUICK_SECONDS` there. It is pure until it
is logged, so one that runs out of that is simply done again on another thread.
"""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from time import perf_counter, thread_time
from typing import TypeVar

from mpcloop.control.rollout import SEARCH_SHARE
from mpcloop.solver import quotas
from mpcloop.solver.service import Service, Solved
from mpcloop.solver.steps import SOLVING_SHARE, Answer
from mpcloop_client.messages import ControlRequest, SolveRequest

# A solve gets less: one caller may send many at once, and other threads can use other cores.
QUICK_SECONDS = {ControlRequest: 0.002, SolveRequest: 0.0005}
STEP_THREADS = 32

T = TypeVar("T")
Request = TypeVar("Request", ControlRequest, SolveRequest)


class Dispatcher:
    def __init__(self, service: Service, max_streams: int) -> None:
        self.service = service
        self.streams = quotas.Slots(max_streams, "control streams")
        self._steps = _Pool(STEP_THREADS, max_streams + quotas.SOLVES, "steps at once")
        # These wait for the store, and must not keep solves from their threads if it hangs.
        self._waits = _Pool(STEP_THREADS, max_streams + quotas.SOLVES, "waits for the store")
        self.solves = _Pool(quotas.SOLVES, quotas.SOLVES, "solves at once")
        self.batches = quotas.Slots(quotas.BATCHES, "batches at once")
        self._slow: set[tuple[type, str]] = set()  # kinds of request, with their problems

    def step(self, request: ControlRequest) -> Answer | Future[Answer]:
        due = perf_counter() + quotas.seconds(request.deadline, quotas.STEP_DEADLINE)
        if answer := self.step_at_once(request):
            return answer
        work = partial(self._answer_by, due)
        if request.flush or not self._knows_theta(request):
            return self._waits.submit(work, request)
        if request.resent or request.dropped:
            return self._steps.submit(work, request)
        return self._steps.submit(self._measure, work, request)

    def solve(self, request: SolveRequest) -> Solved | Future[Solved]:
        return self.solve_at_once(request) or self.solves.submit(
            self._measure, self.service.solution, request
        )

    def step_at_once(self, request: ControlRequest) -> Answer | None:
        """Answer on this thread, or return None and leave no trace."""
        if request.flush or request.resent or request.dropped:
            return None
        return self._at_once(self.service.answer, request)

    def solve_at_once(self, request: SolveRequest) -> Solved | None:
        return self._at_once(self.service.solution, request)

    def close(self) -> None:
        for pool in (self._steps, self._waits, self.solves):
            pool.close()

    def _knows_theta(self, request: Request) -> bool:
        return self.service.heads.has(request.problem, request.group)

    def _at_once(self, work: Callable[[Request], T], request: Request) -> T | None:
        kind = type(request), request.problem
        if kind in self._slow or not self._knows_theta(request):
            return None
        started, asked, quick = perf_counter(), request.deadline, QUICK_SECONDS[type(request)]
        # A rollout that is cut short still counts as solved, so its search must get all that time.
        searches = self.service.served(request.problem).searches
        deadline, allowed = quotas.seconds(asked), quick / (SEARCH_SHARE if searches else 1)
        request.deadline = min(deadline, allowed)
        answer = work(request)
        if perf_counter() - started < SOLVING_SHARE * quick or deadline <= allowed:
            return answer
        request.deadline = asked
        self._slow.add(kind)
        return None

    def _answer_by(self, due: float, request: ControlRequest) -> Answer:
        # Time in the queue counts, so an overloaded worker sheds load by falling back.
        request.deadline = max(due - perf_counter(), 1e-9)
        return self.service.answer(request)

    def _measure(self, work: Callable[[Request], T], request: Request) -> T:
        started = thread_time()
        answer = work(request)
        quick = thread_time() - started < QUICK_SECONDS[type(request)] / 2
        (self._slow.discard if quick else self._slow.add)((type(request), request.problem))
        return answer


class _Pool(quotas.Slots):
    """Slots, with threads for those who bring none of their own."""

    def __init__(self, threads: int, size: int, what: str) -> None:
        super().__init__(size, what)
        self._threads = ThreadPoolExecutor(threads)

    def submit(self, work: Callable[..., T], *arguments: object) -> Future[T]:
        self.take()
        job = self._threads.submit(work, *arguments)
        job.add_done_callback(self.release)  # the work goes on even if its caller hangs up
        return job

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
