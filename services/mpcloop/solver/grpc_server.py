"""The service over gRPC, with standard health checks and reflection."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from mpcloop.problem import InputError
from mpcloop.solver import quotas
from mpcloop.solver.service import Service
from mpcloop.solver.settings import Settings
from mpcloop_client import mpcloop_pb2 as pb
from mpcloop_client import mpcloop_pb2_grpc as pb_grpc
from mpcloop_client.endpoint import MAX_MESSAGE
from mpcloop_client.errors import ClientError, InvalidInput, Overloaded
from mpcloop_client.messages import Solution
from mpcloop_client.wire import calls
from mpcloop_client.wire.control import decode_control, encode_reply

NAME = pb.DESCRIPTOR.services_by_name["Solver"].full_name
SPARE_THREADS = 64  # so that health checks and refusals find one when every slot is taken

OPTIONS = (
    ("grpc.max_receive_message_length", MAX_MESSAGE),
    # Pings free the thread of a plant that lost power, and so never hung up.
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    # By default, a client that pings more often than every five minutes is cut off.
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
    ("grpc.keepalive_permit_without_calls", 1),
)


class Servicer(pb_grpc.SolverServicer):
    def __init__(self, service: Service, settings: Settings) -> None:
        self._service, self._tokens = service, settings.tokens
        self.streams = quotas.Slots(settings.max_streams, "control streams")
        self.stopping = False

    def Describe(self, request: pb.DescribeRequest, context: grpc.ServicerContext) -> object:
        with self._answering(context, request.problem):
            names = [request.problem] if request.problem else self._service.problems
            found = [self._service.describe(name, request.group or "default") for name in names]
            return pb.DescribeReply(problems=map(calls.encode_description, found))

    def Solve(self, request: pb.SolveRequest, context: grpc.ServicerContext) -> object:
        return calls.encode_solution(self._solve(request, context, batch=False))

    def SolveBatch(self, request: pb.SolveRequest, context: grpc.ServicerContext) -> object:
        return calls.encode_batch(self._solve(request, context, batch=True))

    def Control(
        self, requests: Iterator[pb.ControlRequest], context: grpc.ServicerContext
    ) -> Iterator[pb.ControlReply]:
        with self._answering(context) as call, self.streams:
            for message in requests:
                call.problem = message.problem
                request = decode_control(message)
                if request.deadline is None:
                    request.deadline = quotas.STEP_DEADLINE
                reply, finish = self._service.answer(request)
                try:
                    yield encode_reply(reply)
                finally:
                    finish()
                if self.stopping:
                    return

    def _solve(
        self, message: pb.SolveRequest, context: grpc.ServicerContext, batch: bool
    ) -> Solution:
        with self._answering(context, message.problem):
            request = calls.decode_solve(message)
            if request.deadline is None:
                request.deadline = quotas.SOLVE_DEADLINE
            return self._service.solve(request, batch)

    @contextmanager
    def _answering(self, context: grpc.ServicerContext, problem: str = "") -> Iterator["_Call"]:
        """Check the token, and turn the service's errors into statuses."""
        call = _Call(problem)
        try:
            self._tokens.admit(dict(context.invocation_metadata()).get("authorization"))
            yield call
        except (InputError, InvalidInput) as error:
            self._service.count("invalid", call.problem)
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error)[:1000])
        except ClientError as error:
            if isinstance(error, Overloaded):
                self._service.count("refused", call.problem)
            context.abort(error.code, str(error))


class _Call:
    def __init__(self, problem: str) -> None:
        self.problem = problem


class GrpcServer:
    """Each stream has a thread. A solve releases the GIL, so a slow one delays no other plant."""

    def __init__(self, service: Service, settings: Settings) -> None:
        self.servicer, self._health = Servicer(service, settings), health.HealthServicer()
        most = settings.max_streams + quotas.SOLVES + quotas.BATCHES + SPARE_THREADS
        self._server = grpc.server(
            ThreadPoolExecutor(most, "grpc"),
            # grpcio's default would let a second server share the port without a word.
            options=[*OPTIONS, ("grpc.so_reuseport", int(settings.shared))],
            maximum_concurrent_rpcs=most,
        )
        pb_grpc.add_SolverServicer_to_server(self.servicer, self._server)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        names = (NAME, health.SERVICE_NAME, reflection.SERVICE_NAME)
        reflection.enable_server_reflection(names, self._server)
        self.address = settings.grpc._replace(port=self._listen(settings))
        self._ready: bool | None = None

    def start(self) -> None:
        self._server.start()

    def set_ready(self, ready: bool) -> None:
        if ready != self._ready:
            self._ready, statuses = ready, health_pb2.HealthCheckResponse
            for name in ("", NAME):
                self._health.set(name, statuses.SERVING if ready else statuses.NOT_SERVING)

    def stop(self, grace: float) -> None:
        """Stop listening. A busy stream ends after its next reply, an idle one after `grace`."""
        stopped = self._server.stop(grace)
        self.servicer.stopping = True
        stopped.wait()

    def _listen(self, settings: Settings) -> int:
        if not (settings.tls_key and settings.tls_cert):
            return self._server.add_insecure_port(str(settings.grpc))
        pair = (settings.tls_key.read_bytes(), settings.tls_cert.read_bytes())
        return self._server.add_secure_port(str(settings.grpc), grpc.ssl_server_credentials([pair]))
