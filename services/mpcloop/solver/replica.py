"""One worker: the service, on its two ports."""

import threading
from collections.abc import Sequence
from typing import Self

import uvicorn

from mpcloop.problem import Model, Problem
from mpcloop.solver.grpc_server import GrpcServer
from mpcloop.solver.http_app import application
from mpcloop.solver.service import Service
from mpcloop.solver.settings import Settings
from mpcloop.store import Store

GRACE_SECONDS = 1
TICK_SECONDS = 0.05


class Replica:
    """It listens from when it is entered until it is left."""

    def __init__(self, problems: Sequence[Problem | Model], store: Store, settings: Settings):
        self.service = Service(problems, store)
        self._settings = settings
        self._app = application(self.service, store, settings.tokens)
        self._stop = threading.Event()

    def __enter__(self) -> Self:
        settings = self._settings
        self.service.start()
        listener = settings.http.bind("--http", settings.shared)
        self.http = settings.http._replace(port=listener.getsockname()[1])
        self._grpc = GrpcServer(self.service, settings)
        self.grpc = self._grpc.address
        self._uvicorn = uvicorn.Server(self._http_config())
        self.service.meter.gauge("streams", lambda: self._grpc.servicer.streams.used)
        self._grpc.set_ready(self.service.ready)
        self._grpc.start()
        listener.listen()  # at once, so that no early caller is turned away
        self._threads = [
            threading.Thread(target=self._uvicorn.run, args=([listener],), daemon=True),
            threading.Thread(target=self._report_health, daemon=True),
        ]
        for thread in self._threads:
            thread.start()
        return self

    def drain(self) -> None:
        """Fail the readiness probes, so that balancers send no one new, and go on serving."""
        self.service.draining = True

    def __exit__(self, *_: object) -> None:
        self.drain()
        self._uvicorn.should_exit = True
        self._grpc.stop(GRACE_SECONDS)
        self._stop.set()
        for thread in self._threads:
            thread.join()
        self.service.close()

    def _report_health(self) -> None:
        while not self._stop.wait(TICK_SECONDS):
            self._grpc.set_ready(self.service.ready)

    def _http_config(self) -> uvicorn.Config:
        return uvicorn.Config(
            self._app,
            interface="asgi3",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            log_config=None,
            log_level="warning",
            access_log=False,
            server_header=False,
            timeout_keep_alive=75,  # longer than a proxy's own, so that the proxy hangs up first
            timeout_graceful_shutdown=GRACE_SECONDS,
            ssl_certfile=self._settings.tls_cert,
            ssl_keyfile=self._settings.tls_key,
        )
