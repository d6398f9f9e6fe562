"""A short cut for `POST step`, since ASGI and FastAPI's routing take longer than a small solve.

It takes only plain requests that succeed at once. Any other goes the usual way, from the start.
"""

import re
from collections.abc import Callable
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from mpcloop.solver.http_control import HttpControl
from mpcloop.solver.http_guard import Guard

STEP_PATH = re.compile(rb"/v1/problems/([\w.-]+)/step")
UNUSUAL = frozenset((b"expect", b"transfer-encoding", b"upgrade"))
RESPONSE = b"HTTP/1.1 200 OK\r\n%bcontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b"


class StepLane(HttpToolsProtocol):
    """One connection."""

    def __init__(self, guard: Guard, control: HttpControl, **uvicorns: Any) -> None:
        super().__init__(**uvicorns)
        self._guard, self._control = guard, control
        self._step: tuple[str, str] | None = None  # the problem and the token, while in the lane
        self._body, self._logging = bytearray(), False

    def on_headers_complete(self) -> None:
        path, headers = STEP_PATH.fullmatch(self.url), dict(self.headers)
        if path and self._free() and self._plain(headers) and not self._guard.refusal(headers):
            self._step = path[1].decode(), headers.get(b"authorization", b"").decode("latin-1")
        else:
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if self._step:
            self._body += body
        else:
            super().on_body(body)

    def on_message_complete(self) -> None:
        step, body, self._step, self._body = self._step, self._body, None, bytearray()
        if step and (answer := self._control.step_at_once(*step, body)):
            return self._respond(*answer)
        if step:
            self._hand_over(body)
        return super().on_message_complete()

    def shutdown(self) -> None:
        if self._step:  # or uvicorn would take the connection for idle, and close it
            self._step = None
            self._hand_over(self._body)
        super().shutdown()

    def _hand_over(self, body: bytearray) -> None:
        super().on_headers_complete()
        super().on_body(bytes(body))

    def _free(self) -> bool:
        """Pipelined requests must keep their order, and must take turns with other plants."""
        answered = self.cycle is None or self.cycle.response_complete
        return answered and not (self._logging or self.flow.write_paused)

    def _plain(self, headers: dict[bytes, bytes]) -> bool:
        parser = self.parser
        lasting = parser.get_http_version() == "1.1" and parser.should_keep_alive()
        return lasting and parser.get_method() == b"POST" and UNUSUAL.isdisjoint(headers)

    def _respond(self, json: bytes, finish: Callable[[], None]) -> None:
        headers = b"".join([b"%b: %b\r\n" % pair for pair in self.server_state.default_headers])
        self.transport.write(RESPONSE % (headers, len(json), json))
        self._logging = True
        self.loop.call_soon(self._log, finish)  # by then the response has left
        self.on_response_complete()

    def _log(self, finish: Callable[[], None]) -> None:
        self._logging = False
        finish()
