"""What both kinds of pipe offer. gRPC itself has no timeout for a single reply on a stream."""

from typing import Protocol

from mpcloop_client.endpoint import Endpoint
from mpcloop_client.errors import ClientError

CONTROL = "/mpcloop.v1.Solver/Control"


class Pipe(Protocol):
    """One call, on a connection of its own."""

    def __init__(self, endpoint: Endpoint) -> None: ...

    def put(self, request: bytes) -> None: ...

    async def get(self, due: float) -> bytes | ClientError | None:
        """Return the next reply, or why there will be no more, or None at `time.monotonic` due."""

    async def close(self) -> None: ...

    @staticmethod
    async def sleep(seconds: float) -> None: ...
