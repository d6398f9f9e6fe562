"""The control stream on an event loop. A task drives it, since a timeout would end the call.

grpcio's public `write` and `read` wake the loop once each. So this sends a request and receives its
reply as one batch of operations, although those are not public. It waits on bare futures and keeps
one timer, which saves a further 6% of a step over asyncio's queues and timeouts.
"""

import asyncio
import math
import time
from collections import deque
from contextlib import suppress
from typing import TypeVar

import grpc
from grpc._cython import cygrpc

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
        self._driver = asyncio.create_task(self._drive())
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
        self._end(grpc.StatusCode.CANCELLED, "the plant hung up")  # for a task that still waits
        self._driver.cancel()
        self._call.cancel()
        await self._channel.close()

    @staticmethod
    async def sleep(seconds: float) -> None:
        await asyncio.sleep(seconds)

    def _ring(self) -> None:
        self._rings_at = math.inf
        self._inbox.wake()

    async def _drive(self) -> None:
        with suppress(grpc.RpcError, cygrpc.ExecuteBatchError):  # the status says why
            await self._call.wait_for_connection()
            while (reply := await self._exchange()) is not None:
                self._inbox.put(reply)
        self._end(await self._call.code(), await self._call.details())

    async def _exchange(self) -> bytes | None:
        if not self._outbox:
            await self._outbox.news()
        request = self._outbox.popleft()
        batch = cygrpc.SendMessageOperation(request, 0), cygrpc.ReceiveMessageOperation(0)
        await cygrpc.execute_batch(self._call._cython_call, batch, self._loop)
        return batch[1].message()

    def _end(self, code: grpc.StatusCode, details: str) -> None:
        self._inbox.put(translate(code, details, self._address))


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
