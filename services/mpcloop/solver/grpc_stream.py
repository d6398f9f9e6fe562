"""The server's end of calls that are answered on grpcio's own polling thread.

grpcio's public servers hand every message to another thread and back, which takes longer than a
small solve. So this starts the batches of operations itself, although they are not public.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import grpc
from grpc._cython import cygrpc
from grpc._server import _status

NO_CALL_ENDED = None, ()  # what the polling thread expects back from a completed batch


class Stream(ABC):
    """One call. To the transport, a unary call is a stream of one message each way."""

    def __init__(self, context: Any) -> None:
        self._context = context
        self._start = context._rpc_event.call.start_server_batch

    @abstractmethod
    def answer(self, request: bytes) -> None:
        """Call `send` or `end`, now or later. An exception would stop the whole server."""

    def receive(self) -> None:
        self._start((cygrpc.ReceiveMessageOperation(0),), self._received)

    def send(self, reply: bytes) -> None:
        """Reply, and receive the next request. The initial metadata must have been sent."""
        operations = cygrpc.SendMessageOperation(reply, 0), cygrpc.ReceiveMessageOperation(0)
        self._start(operations, self._received)

    def end(self, reply: bytes | None = None) -> None:
        if self._context.is_active():  # grpcio would wait for ever on a second status
            _status(self._context._rpc_event, self._context._state, reply)

    def fail(self, code: grpc.StatusCode, details: str) -> None:
        self._context.set_code(code)
        self._context.set_details(details)
        self.end()

    def _received(self, event: Any) -> tuple:
        if (request := event.batch_operations[-1].message()) is None:
            self.end()
        else:
            self.answer(request)
        return NO_CALL_ENDED


def handler(begin: Callable[[grpc.ServicerContext], None]) -> grpc.RpcMethodHandler:
    """`begin` makes a `Stream` for each call, and must not wait."""

    def behaviour(_: object, context: grpc.ServicerContext, __: object) -> None:
        begin(context)

    vars(behaviour).update(experimental_non_blocking=True, experimental_thread_pool=_NoThreads())
    return grpc.stream_stream_rpc_method_handler(behaviour)


class _NoThreads(ThreadPoolExecutor):
    def submit(self, work: Callable, /, *arguments: Any, **named: Any) -> Future:
        done: Future = Future()
        done.set_result(work(*arguments, **named))
        return done
