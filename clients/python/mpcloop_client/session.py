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

    def exchange(
        self, request: ControlRequest, backlog: Backlog, wait: float, insist: bool
    ) -> Reply:
        """Return the reply within `wait` seconds, after resending `backlog` if it reconnects.

        With `insist` it uses all that time to reach a replica; without, it tries each only once.
        """

    def close(self) -> None: ...


class Session:
    """It greets the service at once, so that a wrong name or token fails before the first step."""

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
        self._link, self._interface, self._closed = link, "", False
        try:
            self._interface = self.exchange(self.request(), timeout, insist=True).interface
        except BaseException:
            link.close()
            raise

    def request(self, step: Step | None = None, memory: bytes = b"") -> ControlRequest:
        return ControlRequest(*self._header, step, memory, interface=self._interface)

    def exchange(self, request: ControlRequest, wait: float, insist: bool) -> Reply:
        if self._closed:
            raise ValueError(f"plant {self.id!r} is closed")
        reply = self._link.exchange(request, self.backlog, wait, insist)
        self.backlog.confirm(reply)
        return reply

    def flush(self, step: Step | None = None, memory: bytes = b"") -> bool:
        """Return whether the store now has every step, this one included."""
        request = self.request(step, memory)
        request.flush, request.deadline = True, PATIENCE
        try:
            return self.exchange(request, PATIENCE, insist=False).flushed
        except InvalidInput:
            raise
        except ClientError:
            return False

    def close(self) -> None:
        if self._closed:
            return
        if self.backlog.steps and not self.flush():
            log.warning("%d steps of %r may not be stored", len(self.backlog.steps), self.id)
        self._closed = True
        self._link.close()
