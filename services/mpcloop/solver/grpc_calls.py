"""The calls of proto/mpcloop.proto."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias

import grpc
from google.protobuf.message import DecodeError

from mpcloop.problem import InputError
from mpcloop.solver.dispatch import Dispatcher
from mpcloop.solver.grpc_stream import Stream
from mpcloop.solver.settings import Tokens
from mpcloop.solver.steps import Answer
from mpcloop_client import mpcloop_pb2 as pb
from mpcloop_client import mpcloop_pb2_grpc as pb_grpc
from mpcloop_client.errors import ClientError, InvalidInput, Overloaded
from mpcloop_client.wire import calls
from mpcloop_client.wire.control import decode_control, encode_reply

log = logging.getLogger(__name__)

LONGEST_DETAILS = 600  # characters; escaped, they must fit in 8 kB of metadata
Context: TypeAlias = grpc.ServicerContext


class Servicer(pb_grpc.SolverServicer):
    def __init__(self, dispatcher: Dispatcher, tokens: Tokens) -> None:
        self.dispatcher, self._service, self._tokens = dispatcher, dispatcher.service, tokens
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
        """Check the token, and turn the service's errors into statuses."""
        try:
            self._tokens.admit(dict(context.invocation_metadata()).get("authorization"))
            yield
        except Exception as error:
            context.abort(*self.status(error, problem))


class _Control(Stream):
    def __init__(self, servicer: Servicer, context: Context, respond: Any) -> None:
        super().__init__(context, respond)
        self._servicer, self._problem = servicer, ""

    def answer(self, request: bytes) -> None:
        self._reply(partial(self._dispatch, request))

    def _dispatch(self, data: bytes) -> Answer | Future[Answer]:
        request = decode_control(data)
        self._problem = request.problem
        return self._servicer.dispatcher.step(request)

    def _reply(self, work: Callable[[], Answer | Future[Answer]]) -> None:
        try:
            if isinstance(outcome := work(), Future):
                outcome.add_done_callback(lambda done: self._reply(done.result))
            else:
                self.send(encode_reply(outcome[0]), last=self._servicer.stopping)
                outcome[1]()
        except Exception as error:
            self.end(*self._servicer.status(error, self._problem))
