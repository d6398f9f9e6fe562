"""The server's end of a stream that answers each message, on grpcio's own polling thread.

grpcio's public servers hand every message to another thread and back, which takes longer than a
small solve. So this starts the batches of operations itself, although they are not public.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import grpc
from grpc._cython import cygrpc

NO_CALL_ENDED = None, ()  # what the polling thread expects back from a completed batch


class Stream(ABC):
    """`respond` is what a handler gets if it is marked `experimental_non_blocking`."""

    def __init__(self, context: Any, respond: Callable[[None], None]) -> None:
        self._context, self._respond = context, respond
        self._start = context._rpc_event.call.start_server_batch

    @abstractmethod
    def answer(self, request: bytes) -> None:
        """Call `send` or `end`, now or later. An exception would stop the whole server."""

    def open(self) -> None:
        self._context.send_initial_metadata(())
        self._start((cygrpc.ReceiveMessageOperation(0),), self._received)

    def send(self, reply: bytes, last: bool) -> None:
        sending = cygrpc.SendMessageOperation(reply, 0)
        if last:
            self._start((sending,), self._sent_last)
        else:
            self._start((sending, cygrpc.ReceiveMessageOperation(0)), self._received)

    def end(self, code: grpc.StatusCode = grpc.StatusCode.OK, details: str = "") -> None:
        if self._context.is_active():  # grpcio would wait for ever on a second status
            self._context.set_code(code)
            self._context.set_details(details)
            self._respond(None)

    def _received(self, event: Any) -> tuple:
        if (request := event.batch_operations[-1].message()) is None:
            self.end()
        else:
            self.answer(request)
        return NO_CALL_ENDED

    def _sent_last(self, _: object) -> tuple:
        self.end()
        return NO_CALL_ENDED
