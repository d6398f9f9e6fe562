"""A control stream as bytes in and bytes out: one kind for threads, and one for asyncio."""

from mpcloop_client.pipes.asynchronous import AsyncioPipe
from mpcloop_client.pipes.pipe import Pipe
from mpcloop_client.pipes.synchronous import BlockingPipe

__all__ = ["AsyncioPipe", "BlockingPipe", "Pipe"]
