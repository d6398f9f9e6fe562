"""The calls of proto/mpcloop.proto."""

import logging
from abc import abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import grpc

from mpcloop.problem import InputError
from mpcloop.solver import grpc_stream
from mpcloop.solver.dispatch import Dispatcher
from mpcloop.solver.service import Solved
from mpcloop.solver.steps import Answer
from mpcloop_client import mpcloop_pb2 as pb
from mpcloop_client.errors import ClientError
from mpcloop_client.messages import Reply, Solution
from mpcloop_client.wire import calls
from mpcloop_client.wire.arrays import parse
from mpcloop_client.wire.control import decode_control, encode_reply

log = logging.getLogger(__name__)

LONGEST_DETAILS = 600  # characters; escaped, they must fit in 8 kB of metadata


class Servicer:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self.dispatcher, self._service = dispatcher, dispatcher.service
        self.stopping = False

    def handlers(self) -> dict[str, grpc.RpcMethodHandler]:
        return {
            "Describe": self._on_a_thread(self._describe, pb.DescribeRequest),
            "SolveBatch": self._on_a_thread(self._solve_batch, pb.SolveRequest),
            "Solve": grpc_stream.handler(lambda context: _Solve(self, context).receive()),
            "Control": grpc_stream.handler(self._control),
        }

    def status(self, error: Exception, problem: str) -> tuple[grpc.StatusCode, str]:
        """Count a failed call, and return what its caller is told."""
        self._service.count_failure(error, problem)
        if isinstance(error, InputError):
            return grpc.StatusCode.INVALID_ARGUMENT, str(error)[:LONGEST_DETAILS]
        if isinstance(error, ClientError):
            return error.code, str(error)[:LONGEST_DETAILS]
        log.error("a gRPC call failed", exc_info=error)
        return grpc.StatusCode.UNKNOWN, "the solver failed; its log says why"

    def _on_a_thread(self, method: Callable, kind: Any) -> grpc.RpcMethodHandler:
        def call(request: Any, context: grpc.ServicerContext) -> Any:
            try:
                return method(request).SerializeToString()
            except Exception as error:
                context.abort(*self.status(error, request.problem))

        return grpc.unary_unary_rpc_method_handler(call, kind.FromString)

    def _describe(self, request: pb.DescribeRequest) -> pb.DescribeReply:
        with self.dispatcher.solves:
            names = [request.problem] if request.problem else self._service.problems
            found = [self._service.describe(name, request.group or "default") for name in names]
            return pb.DescribeReply(problems=map(calls.encode_description, found))

    def _solve_batch(self, request: pb.SolveRequest) -> pb.SolveBatchReply:
        with self.dispatcher.batches:
            return calls.encode_batch(self._service.solve(calls.decode_solve(request), batch=True))

    def _control(self, context: grpc.ServicerContext) -> None:
        streams = self.dispatcher.streams
        try:
            streams.take()
        except ClientError as error:
            context.abort(*self.status(error, ""))
        if context.add_callback(streams.release):
            context.send_initial_metadata(())
            _Control(self, context).receive()
        else:  # the plant has hung up already
            streams.release()


class _Dispatched(grpc_stream.Stream):
    """A call whose requests are answered at once if they are quick, and else on a thread."""

    def __init__(self, servicer: Servicer, context: grpc.ServicerContext) -> None:
        super().__init__(context)
        self._servicer, self._problem = servicer, ""

    @abstractmethod
    def _dispatch(self, data: bytes) -> Any: ...

    @abstractmethod
    def _reply(self, result: Any) -> None: ...

    def answer(self, request: bytes) -> None:
        try:
            if isinstance(outcome := self._dispatch(request), Future):
                outcome.add_done_callback(self._answer_later)
            else:
                self._reply(outcome[0])
                outcome[1]()
        except Exception as error:
            self.fail(*self._servicer.status(error, self._problem))

    def _answer_later(self, job: Future) -> None:
        if job.cancelled():  # the server has stopped
            return
        try:
            result, finish = job.result()
            finish()  # first, or the polling thread might log the next step before this one
            self._reply(result)
        except Exception as error:
            self.fail(*self._servicer.status(error, self._problem))


class _Solve(_Dispatched):
    def _dispatch(self, data: bytes) -> Solved | Future[Solved]:
        message = parse(pb.SolveRequest, data)
        self._problem = message.problem
        return self._servicer.dispatcher.solve(calls.decode_solve(message))

    def _reply(self, result: Solution) -> None:
        self.end(calls.encode_solution(result).SerializeToString())


class _Control(_Dispatched):
    def _dispatch(self, data: bytes) -> Answer | Future[Answer]:
        request = decode_control(data)
        self._problem = request.problem
        return self._servicer.dispatcher.step(request)

    def _reply(self, result: Reply) -> None:
        (self.end if self._servicer.stopping else self.send)(encode_reply(result))
