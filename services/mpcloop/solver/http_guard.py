"""What stands between the network and the HTTP routes."""

import ipaddress
import re
from functools import lru_cache

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mpcloop.solver import quotas

TOO_LARGE = f"a body may have at most {quotas.HTTP_BODY_BYTES} bytes"
HOST = re.compile(rb"(?:\[(?P<ip6>[^\]]*)\]|(?P<name>[^:]*))(?::\d+)?")


class Guard:
    """Keeps other web pages out, and refuses large bodies before they are read.

    A page can make a browser call any address. The browser then names the page in `Origin`, unless
    the page's own host name was pointed at this machine, in which case `Host` gives it away.
    """

    def __init__(self, app: ASGIApp, any_host: bool) -> None:
        self._app, self._any_host = app, any_host

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        if refusal := self.refusal(headers):
            await JSONResponse({"detail": refusal[1]}, refusal[0])(scope, receive, send)
        elif b"transfer-encoding" in headers:
            await self._app(scope, _counting(receive), send)
        else:
            await self._app(scope, receive, send)

    def refusal(self, headers: dict[bytes, bytes]) -> tuple[int, str] | None:
        host, origin = headers.get(b"host", b""), headers.get(b"origin")
        if not self._any_host and not _is_local(host):
            return 403, "without tokens, this service answers only as localhost"
        # A proxy may rewrite Host, so the browser's own verdict counts too. Pages cannot forge it.
        same = headers.get(b"sec-fetch-site") == b"same-origin"
        if origin is not None and origin.partition(b"://")[2] != host and not same:
            return 403, "pages from other origins may not call this service"
        if int(headers.get(b"content-length", 0)) > quotas.HTTP_BODY_BYTES:
            return 413, TOO_LARGE
        return None


@lru_cache(64)
def _is_local(host: bytes) -> bool:
    parts = HOST.fullmatch(host.lower())
    name = (parts["ip6"] or parts["name"] or b"").decode("latin-1") if parts else ""
    try:
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


def _counting(receive: Receive) -> Receive:
    """Limit a body whose length was not announced."""
    size = 0

    async def counted() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > quotas.HTTP_BODY_BYTES:
            raise HTTPException(413, TOO_LARGE)
        return message

    return counted
