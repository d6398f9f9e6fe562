"""The service over gRPC, with standard health checks and reflection."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2_grpc

from mpcloop.solver.dispatch import Dispatcher
from mpcloop.solver.grpc_calls import Servicer
from mpcloop.solver.settings import Settings, Tokens
from mpcloop_client import mpcloop_pb2 as pb
from mpcloop_client.endpoint import MAX_MESSAGE
from mpcloop_client.errors import Denied

NAME = pb.DESCRIPTOR.services_by_name["Solver"].full_name
HEALTH_SECONDS = 0.05
# Made only as needed, and far more than the quotas admit, so that a refusal never has to queue.
# A control stream and a solve hold none.
THREADS = 512
OPEN_THREADS = 16  # for each service that needs no token, and so must not hold up the others
# A connection with no call is closed after this. A grpcio client that gets Ctrl-C inside a call
# loses hold of it, and can then never close the connection itself.
IDLE_MS = 300_000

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


class _TokenCheck(grpc.ServerInterceptor):
    """Refuses before the request is read, since waiting for it takes a thread."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens

    def intercept_service(self, continuation: Callable, details: Any) -> Any:
        try:
            if details.method.startswith(f"/{NAME}/"):
                self._tokens.admit(dict(details.invocation_metadata).get("authorization"))
        except Denied as error:
            status = error.code, str(error)
            return grpc.stream_stream_rpc_method_handler(lambda _, context: context.abort(*status))
        return continuation(details)


class GrpcServer:
    def __init__(self, dispatcher: Dispatcher, settings: Settings) -> None:
        self._service, self._servicer = dispatcher.service, Servicer(dispatcher)
        probes = ThreadPoolExecutor(OPEN_THREADS)
        self._health = health.HealthServicer(experimental_thread_pool=probes)
        self._health.Check = _on(probes, self._health.Check)
        self._reported: bool | None = None
        options = [
            *OPTIONS,
            ("grpc.max_connection_idle_ms", IDLE_MS),
            # grpcio's default would let a second server share the port without a word.
            ("grpc.so_reuseport", int(settings.shared)),
        ]
        checks = [_TokenCheck(settings.tokens)] if settings.tokens else []
        self._server = grpc.server(ThreadPoolExecutor(THREADS), [], checks, options)
        self._server.add_registered_method_handlers(NAME, self._servicer.handlers())
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        mirror = reflection.ReflectionServicer((NAME, health.SERVICE_NAME, reflection.SERVICE_NAME))
        mirror.ServerReflectionInfo = _on(
            ThreadPoolExecutor(OPEN_THREADS), mirror.ServerReflectionInfo
        )
        reflection_pb2_grpc.add_ServerReflectionServicer_to_server(mirror, self._server)
        self.address = settings.grpc._replace(port=self._listen(settings))

    def start(self) -> None:
        self._report_health()
        self._server.start()
        threading.Thread(target=self._follow_health, name="health", daemon=True).start()

    def stop(self, grace: float) -> threading.Event:
        """Stop listening. A busy stream ends after its next reply, an idle one after `grace`."""
        self._servicer.stopping = True
        return self._server.stop(grace)

    def _follow_health(self) -> None:
        while self._server.wait_for_termination(HEALTH_SECONDS):
            self._report_health()

    def _report_health(self) -> None:
        statuses = health_pb2.HealthCheckResponse
        if (ready := self._service.ready) != self._reported:
            for name in ("", NAME):
                self._health.set(name, statuses.SERVING if ready else statuses.NOT_SERVING)
            self._reported = ready

    def _listen(self, settings: Settings) -> int:
        if not (settings.tls_key and settings.tls_cert):
            return self._server.add_insecure_port(str(settings.grpc))
        pair = (settings.tls_key.read_bytes(), settings.tls_cert.read_bytes())
        return self._server.add_secure_port(str(settings.grpc), grpc.ssl_server_credentials([pair]))


def _on(threads: ThreadPoolExecutor, method: Callable) -> Callable:
    handler: Any = partial(method)
    handler.experimental_thread_pool = threads
    return handler
