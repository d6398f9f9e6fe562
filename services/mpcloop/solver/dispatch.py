"""Where a request runs: on the network's thread if it is quick, on another if not, or not at all.

A thread for every plant would spend more on passing the GIL around than on small solves. But no
plant may wait long for another, so a step gets only `QUICK_SECONDS` there. Steps are pure until
they are logged, so one that runs out of that is simply done again on another thread.
"""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from time import perf_counter, thread_time
from typing import TypeVar

from mpcloop.solver import quotas
from mpcloop.solver.service import Service
from mpcloop.solver.steps import SOLVING_SHARE, Answer
from mpcloop_client.messages import ControlRequest

QUICK_SECONDS = 0.002
STEP_THREADS = 32

T = TypeVar("T")


class Dispatcher:
    def __init__(self, service: Service, max_streams: int) -> None:
        self.service = service
        self.streams = quotas.Slots(max_streams, "control streams")
        self._steps = _Pool(STEP_THREADS, max_streams + quotas.SOLVES, "steps at once")
        # These wait for the store, and must not keep solves from their threads if it hangs.
        self._waits = _Pool(STEP_THREADS, max_streams + quotas.SOLVES, "waits for the store")
        self.solves = _Pool(quotas.SOLVES, quotas.SOLVES, "solves at once")
        self.batches = quotas.Slots(quotas.BATCHES, "batches at once")
        self._slow: set[str] = set()

    def step(self, request: ControlRequest) -> Answer | Future[Answer]:
        due = perf_counter() + quotas.seconds(request.deadline, quotas.STEP_DEADLINE)
        if answer := self.at_once(request):
            return answer
        if self._needs_store(request):
            return self._waits.submit(self._answer_by, request, due)
        resends = request.resent or request.dropped
        return self._steps.submit(self._answer_by if resends else self._measure, request, due)

    def at_once(self, request: ControlRequest) -> Answer | None:
        """Answer on this thread, or return None and leave no trace."""
        slow = request.problem in self._slow or request.resent or request.dropped
        if slow or self._needs_store(request):
            return None
        started, deadline = perf_counter(), quotas.seconds(request.deadline)
        request.deadline = min(deadline, QUICK_SECONDS)
        answer = self.service.answer(request)
        if perf_counter() - started < SOLVING_SHARE * QUICK_SECONDS or deadline <= QUICK_SECONDS:
            return answer
        self._slow.add(request.problem)
        return None

    def close(self) -> None:
        for pool in (self._steps, self._waits, self.solves):
            pool.close()

    def _needs_store(self, request: ControlRequest) -> bool:
        return request.flush or not self.service.heads.has(request.problem, request.group)

    def _answer_by(self, request: ControlRequest, due: float) -> Answer:
        # Time in the queue counts, so an overloaded worker sheds load by falling back.
        request.deadline = max(due - perf_counter(), 1e-9)
        return self.service.answer(request)

    def _measure(self, request: ControlRequest, due: float) -> Answer:
        started = thread_time()
        answer = self._answer_by(request, due)
        quick = thread_time() - started < QUICK_SECONDS / 2
        (self._slow.discard if quick else self._slow.add)(request.problem)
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
