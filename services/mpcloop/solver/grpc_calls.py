"""The calls of proto/mpcloop.proto."""

import logging
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, TypeAlias

import grpc
from google.protobuf.message import DecodeError

from mpcloop.problem import InputError
from mpcloop.solver.dispatch import Dispatcher
from mpcloop.solver.grpc_stream import Stream
from mpcloop.solver.steps import Answer
from mpcloop_client import mpcloop_pb2 as pb
from mpcloop_client import mpcloop_pb2_grpc as pb_grpc
from mpcloop_client.errors import ClientError, InvalidInput, Overloaded
from mpcloop_client.messages import Reply
from mpcloop_client.wire import calls
from mpcloop_client.wire.control import decode_control, encode_reply

log = logging.getLogger(__name__)

LONGEST_DETAILS = 600  # characters; escaped, they must fit in 8 kB of metadata
Context: TypeAlias = grpc.ServicerContext


class Servicer(pb_grpc.SolverServicer):
    def __init__(self, dispatcher: Dispatcher) -> None:
        self.dispatcher, self._service = dispatcher, dispatcher.service
        self.stopping = False

    def Describe(self, request: pb.DescribeRequest, context: Context) -> pb.DescribeReply:
        with self._answering(context, request.problem), self.dispatcher.solves:
            names = [request.problem] if request.problem else self._service.problems
            found = [self._service.describe(name, request.group or "default") for name in names]
            return pb.DescribeReply(problems=map(calls.encode_description, found))

    def Solve(self, request: pb.SolveRequest, context: Context) -> pb.SolveReply:
        with self._answering(context, request.problem), self.dispatcher.solves:
            return calls.encode_solution(self._service.solve(calls.decode_solve(request)))

    def SolveBatch(self, request: pb.SolveRequest, context: Context) -> pb.SolveBatchReply:
        with self._answering(context, request.problem), self.dispatcher.batches:
            return calls.encode_batch(self._service.solve(calls.decode_solve(request), batch=True))

    def Control(self, _: object, context: Context, respond: Any) -> None:  # type: ignore[override]
        with self._answering(context, ""):
            self.dispatcher.streams.take()
        if context.add_callback(self.dispatcher.streams.release):
            _Control(self, context, respond).open()
        else:  # the plant has hung up already
            self.dispatcher.streams.release()

    Control.experimental_non_blocking = True  # type: ignore[attr-defined]

    def status(self, error: Exception, problem: str) -> tuple[grpc.StatusCode, str]:
        """Count a failed call, and return what its caller is told."""
        if isinstance(error, InputError | InvalidInput | DecodeError):
            self._service.count("invalid", problem)
            return grpc.StatusCode.INVALID_ARGUMENT, str(error)[:LONGEST_DETAILS]
        if isinstance(error, Overloaded):
            self._service.count("refused", problem)
        if isinstance(error, ClientError):
            return error.code, str(error)[:LONGEST_DETAILS]
        log.error("a gRPC call failed", exc_info=error)
        return grpc.StatusCode.UNKNOWN, "the solver failed; its log says why"

    @contextmanager
    def _answering(self, context: Context, problem: str) -> Iterator[None]:
        """Turn the service's errors into statuses."""
        try:
            yield
        except Exception as error:
            context.abort(*self.status(error, problem))


class _Control(Stream):
    def __init__(self, servicer: Servicer, context: Context, respond: Any) -> None:
        super().__init__(context, respond)
        self._servicer, self._problem = servicer, ""

    def answer(self, request: bytes) -> None:
        try:
            decoded = decode_control(request)
            self._problem = decoded.problem
            if isinstance(outcome := self._servicer.dispatcher.step(decoded), Future):
                outcome.add_done_callback(self._answer_later)
            else:
                self._send(outcome[0])
                outcome[1]()
        except Exception as error:
            self.end(*self._servicer.status(error, self._problem))

    def _answer_later(self, job: Future[Answer]) -> None:
        if job.cancelled():  # the server has stopped
            return
        try:
            reply, finish = job.result()
            finish()  # first, or the polling thread might log the next step before this one
            self._send(reply)
        except Exception as error:
            self.end(*self._servicer.status(error, self._problem))

    def _send(self, reply: Reply) -> None:
        self.send(encode_reply(reply), last=self._servicer.stopping)
