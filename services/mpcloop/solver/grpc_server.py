"""The service over gRPC, with standard health checks and reflection."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from types import SimpleNamespace
from typing import Any, TypeAlias

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from mpcloop.problem import InputError
from mpcloop.solver.dispatch import Dispatcher
from mpcloop.solver.settings import Settings, Tokens
from mpcloop_client import mpcloop_pb2 as pb
from mpcloop_client import mpcloop_pb2_grpc as pb_grpc
from mpcloop_client.endpoint import MAX_MESSAGE
from mpcloop_client.errors import ClientError, InvalidInput, Overloaded
from mpcloop_client.wire import calls
from mpcloop_client.wire.control import decode_control, encode_reply

NAME = pb.DESCRIPTOR.services_by_name["Solver"].full_name
HEALTH_SECONDS = 0.05
LONGEST_DETAILS = 600  # characters; escaped, they must fit in 8 kB of metadata
Context: TypeAlias = grpc.aio.ServicerContext

OPTIONS = (
    ("grpc.max_receive_message_length", MAX_MESSAGE),
    # Pings free the stream of a plant that lost power, and so never hung up.
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    # By default, a client that pings more often than every five minutes is cut off.
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
    ("grpc.keepalive_permit_without_calls", 1),
)


class Servicer(pb_grpc.SolverServicer):
    def __init__(self, dispatcher: Dispatcher, tokens: Tokens) -> None:
        self._dispatcher, self._service, self._tokens = dispatcher, dispatcher.service, tokens
        self.stopping = False

    async def Describe(self, request: pb.DescribeRequest, context: Context) -> pb.DescribeReply:
        async with self._answering(context, request.problem):
            return await self._dispatcher.solves.run(self._describe, request)

    async def Solve(self, request: pb.SolveRequest, context: Context) -> Any:
        async with self._answering(context, request.problem):
            return await self._dispatcher.solves.run(self._solve, request, False)

    async def SolveBatch(self, request: pb.SolveRequest, context: Context) -> Any:
        async with self._answering(context, request.problem):
            return await self._dispatcher.batches.run(self._solve, request, True)

    async def Control(self, _: object, context: Context) -> None:
        async with self._answering(context) as call:
            with self._dispatcher.streams:
                while (message := await context.read()) is not grpc.aio.EOF:
                    call.problem = message.problem
                    reply, finish = await self._dispatcher.step(decode_control(message))
                    try:
                        await context.write(encode_reply(reply))
                    finally:
                        finish()
                    if self.stopping:
                        return

    def _describe(self, request: pb.DescribeRequest) -> pb.DescribeReply:
        names = [request.problem] if request.problem else self._service.problems
        found = [self._service.describe(name, request.group or "default") for name in names]
        return pb.DescribeReply(problems=map(calls.encode_description, found))

    def _solve(self, message: pb.SolveRequest, batch: bool) -> Any:
        solution = self._service.solve(calls.decode_solve(message), batch)
        return calls.encode_batch(solution) if batch else calls.encode_solution(solution)

    @asynccontextmanager
    async def _answering(self, context: Context, problem: str = "") -> AsyncIterator[Any]:
        """Check the token, and turn the service's errors into statuses."""
        call = SimpleNamespace(problem=problem)
        try:
            self._tokens.admit(dict(context.invocation_metadata()).get("authorization"))
            yield call
        except (InputError, InvalidInput) as error:
            self._service.count("invalid", call.problem)
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error)[:LONGEST_DETAILS])
        except ClientError as error:
            if isinstance(error, Overloaded):
                self._service.count("refused", call.problem)
            await context.abort(error.code, str(error)[:LONGEST_DETAILS])


class GrpcServer:
    def __init__(self, dispatcher: Dispatcher, settings: Settings) -> None:
        self._service, self._servicer = dispatcher.service, Servicer(dispatcher, settings.tokens)
        self._health = health.aio.HealthServicer()
        # grpcio's default would let a second server share the port without a word.
        options = [*OPTIONS, ("grpc.so_reuseport", int(settings.shared))]
        self._server = grpc.aio.server(options=options)
        pb_grpc.add_SolverServicer_to_server(self._servicer, self._server)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        names = (NAME, health.SERVICE_NAME, reflection.SERVICE_NAME)
        reflection.enable_server_reflection(names, self._server)
        self.address = settings.grpc._replace(port=self._listen(settings))

    async def start(self) -> None:
        self._reporter = asyncio.create_task(self._report_health())
        await asyncio.sleep(0)  # the first report must come before the first caller
        await self._server.start()

    async def stop(self, grace: float) -> None:
        """Stop listening. A busy stream ends after its next reply, an idle one after `grace`."""
        self._servicer.stopping = True
        await self._server.stop(grace)
        self._reporter.cancel()

    async def _report_health(self) -> None:
        statuses, reported = health_pb2.HealthCheckResponse, None
        while True:
            if (ready := self._service.ready) != reported:
                for name in ("", NAME):
                    await self._health.set(
                        name, statuses.SERVING if ready else statuses.NOT_SERVING
                    )
                reported = ready
            await asyncio.sleep(HEALTH_SECONDS)

    def _listen(self, settings: Settings) -> int:
        if not (settings.tls_key and settings.tls_cert):
            return self._server.add_insecure_port(str(settings.grpc))
        pair = (settings.tls_key.read_bytes(), settings.tls_cert.read_bytes())
        return self._server.add_secure_port(str(settings.grpc), grpc.ssl_server_credentials([pair]))
