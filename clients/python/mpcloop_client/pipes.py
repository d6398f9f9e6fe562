"""A control stream as bytes in and bytes out: one kind for threads, and one for asyncio.

gRPC has no timeout for a single reply on a stream, so each kind reads replies into a queue.
"""

import asyncio
import queue
import threading
import time
from collections.abc import AsyncIterator, Iterator
from typing import Protocol

import grpc

from mpcloop_client.endpoint import Endpoint
from mpcloop_client.errors import ClientError, Unavailable, translate

CONTROL = "/mpcloop.v1.Solver/Control"


class Pipe(Protocol):
    """One call, on a connection of its own."""

    def __init__(self, endpoint: Endpoint) -> None: ...

    def put(self, request: bytes) -> None: ...

    async def get(self, seconds: float) -> bytes | ClientError | None:
        """Return the next reply, or why there will be no more, or None after so many seconds."""

    async def close(self) -> None: ...

    @staticmethod
    async def sleep(seconds: float) -> None: ...


class BlockingPipe:
    def __init__(self, endpoint: Endpoint) -> None:
        self._address, self._channel = endpoint.address, endpoint.channel()
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._inbox: queue.SimpleQueue[bytes | ClientError] = queue.SimpleQueue()
        requests = iter(self._outbox.get, None)
        call = self._channel.stream_stream(CONTROL)(requests, metadata=endpoint.metadata)
        threading.Thread(target=self._read, args=(call,), daemon=True).start()

    def put(self, request: bytes) -> None:
        self._outbox.put(request)

    async def get(self, seconds: float) -> bytes | ClientError | None:
        try:
            return self._inbox.get(timeout=seconds)
        except queue.Empty:
            return None

    async def close(self) -> None:
        self._outbox.put(None)
        self._channel.close()

    @staticmethod
    async def sleep(seconds: float) -> None:
        time.sleep(seconds)

    def _read(self, call: Iterator[bytes]) -> None:
        end = _stopping(self._address)
        try:
            for reply in call:
                self._inbox.put(reply)
        except grpc.RpcError as error:
            end = translate(error, self._address)
        except ValueError:  # we closed the channel between two replies
            pass
        self._inbox.put(end)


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

    async def get(self, seconds: float) -> bytes | ClientError | None:
        try:
            async with asyncio.timeout(seconds):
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
        end = _stopping(self._address)
        try:
            async for reply in self._call:
                self._inbox.put_nowait(reply)
        except grpc.RpcError as error:
            end = translate(error, self._address)
        self._inbox.put_nowait(end)


def _stopping(address: str) -> ClientError:
    return Unavailable(f"the solver at {address} is stopping")
