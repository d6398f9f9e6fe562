"""What a plant's requests have in common, and the steps that it still owes the store."""

import logging
from typing import Protocol

from mpcloop_client.backlog import Backlog
from mpcloop_client.errors import ClientError, InvalidInput
from mpcloop_client.messages import ControlRequest, Reply, Step, Values, snapshot

log = logging.getLogger("mpcloop_client")

PATIENCE = 2.0  # seconds to wait for an answer when there is no plan to play instead


class Link(Protocol):
    """The way to a service, in this process or over the network."""

    async def exchange(
        self, request: ControlRequest, backlog: Backlog, wait: float, insist: bool
    ) -> Reply:
        """Return the reply within `wait` seconds, after resending `backlog` if it reconnects.

        With `insist` it uses all that time to reach a replica; without, it tries each only once.
        """

    async def close(self) -> None: ...


class Session:
    def __init__(
        self,
        link: Link,
        problem: str,
        id: str,
        group: str,
        constants: Values,
        timeout: float = PATIENCE,
    ) -> None:
        for name, text in (("problem", problem), ("id", id), ("group", group)):
            if not (isinstance(text, str) and text.isprintable()):
                raise InvalidInput(f"{name}: expected printable text, got {text!r:.60}")
        self.id, self.backlog = id, Backlog()
        self._header = problem, group, id, snapshot(constants, "constants")
        self._link, self._timeout, self._interface, self.closed = link, timeout, "", False

    async def greet(self) -> None:
        """Connect now, so that a wrong name or token fails before the first step."""
        try:
            reply = await self.exchange(self.request(), self._timeout, insist=True)
        except BaseException:
            await self.close()
            raise
        self._interface = reply.interface

    def request(self, step: Step | None = None, memory: bytes = b"") -> ControlRequest:
        return ControlRequest(*self._header, step, memory, interface=self._interface)

    async def exchange(self, request: ControlRequest, wait: float, insist: bool) -> Reply:
        if self.closed:
            raise ValueError(f"plant {self.id!r} is closed")
        reply = await self._link.exchange(request, self.backlog, wait, insist)
        self.backlog.confirm(reply)
        return reply

    async def flush(self, step: Step | None = None, memory: bytes = b"") -> bool:
        """Return whether the store now has every step, this one included."""
        request = self.request(step, memory)
        request.flush, request.deadline = True, PATIENCE
        try:
            return (await self.exchange(request, PATIENCE, insist=False)).flushed
        except InvalidInput:
            raise
        except ClientError:
            return False

    async def close(self) -> None:
        if self.closed:
            return
        if self.backlog.steps and not await self.flush():
            log.warning("%d steps of %r may not be stored", len(self.backlog.steps), self.id)
        self.closed = True
        await self._link.close()
