"""One worker: the service, on its two ports."""

import asyncio
import threading
from collections.abc import Coroutine, Sequence
from functools import cache
from typing import Self

import uvicorn
from uvicorn.loops.auto import auto_loop_factory

from mpcloop.problem import Model, Problem
from mpcloop.solver.dispatch import Dispatcher
from mpcloop.solver.grpc_server import GrpcServer
from mpcloop.solver.http_app import application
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
        self._http = uvicorn.Server(
            uvicorn.Config(
                application(self._dispatcher, store, settings.tokens),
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
            _run(self._listen())
        except BaseException:
            self.service.close()
            raise
        return self

    def drain(self) -> None:
        """Fail the readiness probes, so that balancers send no one new, and go on serving."""
        self.service.draining = True

    def __exit__(self, *_: object) -> None:
        self.drain()
        _run(self._hang_up())
        self._dispatcher.close()
        self.service.close()

    async def _listen(self) -> None:
        settings = self._settings
        self._grpc = GrpcServer(self._dispatcher, settings)
        listener = settings.http.bind("--http", settings.shared)
        listener.listen()
        self.grpc = self._grpc.address
        self.http = settings.http._replace(port=listener.getsockname()[1])
        await self._grpc.start()
        self._serving = asyncio.create_task(self._http.serve([listener]))

    async def _hang_up(self) -> None:
        self._http.should_exit = True
        await asyncio.gather(self._grpc.stop(GRACE_SECONDS), self._serving)


def _run(work: Coroutine) -> None:
    asyncio.run_coroutine_threadsafe(work, _loop()).result()


@cache
def _loop() -> asyncio.AbstractEventLoop:
    """gRPC's asyncio layer supports only one loop in a process."""
    loop = auto_loop_factory()()
    threading.Thread(target=loop.run_forever, name="network", daemon=True).start()
    return loop
