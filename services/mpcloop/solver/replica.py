"""One worker: the service, on its two ports."""

import threading
from collections.abc import Sequence
from functools import partial
from typing import Self

import uvicorn

from mpcloop.problem import Model, Problem
from mpcloop.solver.dispatch import Dispatcher
from mpcloop.solver.grpc_server import GrpcServer
from mpcloop.solver.http_app import application
from mpcloop.solver.http_control import HttpControl
from mpcloop.solver.http_lane import Lane
from mpcloop.solver.service import Service
from mpcloop.solver.settings import Settings
from mpcloop.store import Store

GRACE_SECONDS = 1


class Replica:
    """It listens from when it is entered until it is left."""

    def __init__(self, problems: Sequence[Problem | Model], store: Store, settings: Settings):
        self.service, self._settings = Service(problems, store), settings
        self._dispatcher = Dispatcher(self.service, settings.max_streams)
        self.service.meter.gauge("streams", lambda: self._dispatcher.streams.used)
        control = HttpControl(self._dispatcher, settings.tokens)
        app = application(self.service, control, store, settings.tokens)
        self._http = uvicorn.Server(
            uvicorn.Config(
                app,
                http=partial(Lane, app, control),  # type: ignore[arg-type]
                interface="asgi3",
                lifespan="off",
                ws="none",
                proxy_headers=False,
                log_config=None,
                log_level="warning",
                access_log=False,
                server_header=False,
                timeout_keep_alive=75,  # longer than a proxy's, so that the proxy hangs up first
                timeout_graceful_shutdown=GRACE_SECONDS,
                ssl_certfile=settings.tls_cert,
                ssl_keyfile=settings.tls_key,
            )
        )

    def __enter__(self) -> Self:
        self.service.start()
        try:
            self._listen()
        except BaseException:
            self.service.close()
            raise
        return self

    def drain(self) -> None:
        """Fail the readiness probes, so that balancers send no one new, and go on serving."""
        self.service.draining = True

    def __exit__(self, *_: object) -> None:
        self.drain()
        self._http.should_exit = True
        self._grpc.stop(GRACE_SECONDS).wait()
        self._serving.join()
        self._dispatcher.close()
        self.service.close()

    def _listen(self) -> None:
        settings = self._settings
        self._grpc = GrpcServer(self._dispatcher, settings)
        listener = settings.http.bind("--http", settings.shared)
        listener.listen()
        self.grpc = self._grpc.address
        self.http = settings.http._replace(port=listener.getsockname()[1])
        self._grpc.start()
        self._serving = threading.Thread(
            target=self._http.run, args=([listener],), name="http", daemon=True
        )
        self._serving.start()
