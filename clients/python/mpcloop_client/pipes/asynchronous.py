"""The control stream on an event loop. Tasks write and read it, since a timeout would end it.

It waits on bare futures and keeps one timer, as asyncio's queues and timeouts slow every step.
"""

import asyncio
import math
import time
from collections import deque
from contextlib import suppress
from typing import TypeVar

import grpc

from mpcloop_client.endpoint import Endpoint
from mpcloop_client.errors import ClientError, translate
from mpcloop_client.pipes.pipe import CONTROL

T = TypeVar("T")


class AsyncioPipe:
    def __init__(self, endpoint: Endpoint) -> None:
        self._address, self._channel = endpoint.address, endpoint.channel(grpc.aio)
        self._loop = asyncio.get_running_loop()
        self._outbox: _Box[bytes] = _Box(self._loop)
        self._inbox: _Box[bytes | ClientError] = _Box(self._loop)
        self._call = self._channel.stream_stream(CONTROL)(metadata=endpoint.metadata)
        self._tasks = asyncio.create_task(self._write()), asyncio.create_task(self._read())
        self._rings_at = math.inf

    def put(self, request: bytes) -> None:
        self._outbox.put(request)

    async def get(self, due: float) -> bytes | ClientError | None:
        while not self._inbox:
            if due < self._rings_at:  # otherwise an earlier step's timer will wake us soon enough
                self._rings_at = due
                self._loop.call_later(due - time.monotonic(), self._ring)
            await self._inbox.news()
            if not self._inbox and time.monotonic() >= due:
                return None
        return self._inbox.popleft()

    async def close(self) -> None:
        self._inbox.put(translate(grpc.StatusCode.CANCELLED, "the plant hung up", self._address))
        for task in self._tasks:
            task.cancel()
        self._call.cancel()
        await self._channel.close()

    @staticmethod
    async def sleep(seconds: float) -> None:
        await asyncio.sleep(seconds)

    def _ring(self) -> None:
        self._rings_at = math.inf
        self._inbox.wake()

    async def _write(self) -> None:
        with suppress(grpc.RpcError, asyncio.InvalidStateError):  # the reader says why it ended
            while True:
                if not self._outbox:
                    await self._outbox.news()
                await self._call.write(self._outbox.popleft())

    async def _read(self) -> None:
        with suppress(grpc.RpcError):
            while (reply := await self._call.read()) is not grpc.aio.EOF:
                self._inbox.put(reply)
        status = await self._call.code(), await self._call.details()
        self._inbox.put(translate(*status, self._address))


class _Box(deque[T]):
    """A queue for one reader."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop, self._news = loop, loop.create_future()

    def put(self, item: T) -> None:
        self.append(item)
        self.wake()

    def wake(self) -> None:
        if not self._news.done():
            self._news.set_result(None)

    def news(self) -> asyncio.Future[None]:
        if self._news.done():
            self._news = self._loop.create_future()
        return self._news
