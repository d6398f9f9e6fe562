"""The control stream on an event loop, which a task reads into a queue."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress

import grpc

from mpcloop_client.endpoint import Endpoint
from mpcloop_client.errors import ClientError, translate
from mpcloop_client.pipes.pipe import CONTROL


class AsyncioPipe:
    def __init__(self, endpoint: Endpoint) -> None:
        self._address, self._channel = endpoint.address, endpoint.channel(grpc.aio)
        self._outbox: asyncio.Queue[bytes] = asyncio.Queue()
        self._inbox: asyncio.Queue[bytes | ClientError] = asyncio.Queue()
        control = self._channel.stream_stream(CONTROL)
        self._call = control(self._requests(), metadata=endpoint.metadata)
        self._reader = asyncio.create_task(self._read())

    def put(self, request: bytes) -> None:
        self._outbox.put_nowait(request)

    async def get(self, due: float) -> bytes | ClientError | None:
        try:
            async with asyncio.timeout(due - time.monotonic()):
                return await self._inbox.get()
        except TimeoutError:
            return None

    async def close(self) -> None:
        self._outbox.put_nowait(b"")
        self._reader.cancel()
        self._call.cancel()
        await self._channel.close()

    @staticmethod
    async def sleep(seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def _requests(self) -> AsyncIterator[bytes]:
        while request := await self._outbox.get():
            yield request

    async def _read(self) -> None:
        with suppress(grpc.RpcError):
            async for reply in self._call:
                self._inbox.put_nowait(reply)
        status = await self._call.code(), await self._call.details()
        self._inbox.put_nowait(translate(*status, self._address))
