"""A short cut for `step` and `solve`: ASGI and FastAPI's routing take longer than a small solve.

It takes only plain requests that succeed at once. Any other goes the usual way, from the start.
"""

import re
from collections.abc import Callable
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from mpcloop.solver.http_control import HttpControl
from mpcloop.solver.http_guard import Guard

PATH = re.compile(rb"/v1/problems/([\w.-]+)/(solve|step)")
UNUSUAL = frozenset((b"expect", b"transfer-encoding", b"upgrade"))
RESPONSE = b"HTTP/1.1 200 OK\r\n%bcontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b"


class Lane(HttpToolsProtocol):
    """One connection."""

    def __init__(self, guard: Guard, control: HttpControl, **uvicorns: Any) -> None:
        super().__init__(**uvicorns)
        self._guard, self._control = guard, control
        self._call: tuple[str, str, str] | None = None  # route, problem and token, in the lane
        self._body, self._logging = bytearray(), False

    def on_headers_complete(self) -> None:
        path, headers = PATH.fullmatch(self.url), dict(self.headers)
        if path and self._free() and self._plain(headers) and not self._guard.refusal(headers):
            token = headers.get(b"authorization", b"").decode("latin-1")
            self._call = path[2].decode(), path[1].decode(), token
        else:
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if self._call:
            self._body += body
        else:
            super().on_body(body)

    def on_message_complete(self) -> None:
        call, body, self._call, self._body = self._call, self._body, None, bytearray()
        if call and (answer := self._control.at_once(*call, body)):
            return self._respond(*answer)
        if call:
            self._hand_over(body)
        return super().on_message_complete()

    def shutdown(self) -> None:
        if self._call:  # or uvicorn would take the connection for idle, and close it
            self._call = None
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
