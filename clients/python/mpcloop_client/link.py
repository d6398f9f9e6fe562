"""A plant's control stream, and the search for another replica when it breaks."""

import math
import random
import time
from collections.abc import Sequence
from dataclasses import replace

from mpcloop_client.backlog import Backlog
from mpcloop_client.endpoint import Endpoint
from mpcloop_client.errors import ClientError, InvalidInput, Late, Unavailable
from mpcloop_client.messages import ControlRequest, Reply
from mpcloop_client.pipes import Pipe
from mpcloop_client.wire.control import decode_reply, encode_control

RESEND_STEPS, RESEND_BYTES = 250, 4 * 2**20  # in one message; the second is approximate
FIRST_PAUSE, LONGEST_PAUSE = 0.02, 1.0
# Seconds without any reply after which a late replica counts as lost.
SILENCE, FIRST_SILENCE = 0.25, 1.0

_jitter = random.Random()  # the global generator belongs to the user's simulation


class Stream:
    """Matches replies to requests. A reply that comes too late is skipped."""

    def __init__(self, pipe: Pipe, address: str) -> None:
        self.pipe, self._address = pipe, address
        self._answered, self._owed, self._quiet_since = False, 0, time.monotonic()

    @property
    def silent(self) -> bool:
        patience = SILENCE if self._answered else FIRST_SILENCE
        return time.monotonic() - self._quiet_since > patience

    def send(self, request: ControlRequest) -> None:
        if not self._owed:
            self._quiet_since = time.monotonic()
        data = encode_control(request)
        self._owed += 1
        self.pipe.put(data)

    async def receive(self, due: float) -> Reply:
        """Return the reply to the last request."""
        while type(item := await self.pipe.get(due)) is bytes:
            self._answered, self._owed = True, self._owed - 1
            if not self._owed:
                return decode_reply(item)
            self._quiet_since = time.monotonic()
        if not isinstance(item, ClientError):
            raise Late(f"the solver at {self._address} did not answer in time")
        if isinstance(item, InvalidInput) and self._owed > 1 and self._answered:
            raise Unavailable(f"an earlier step was refused: {item}")
        raise item


class Backoff:
    """Pauses that double. Jitter keeps plants that lost one replica from returning together."""

    def __init__(self) -> None:
        self._pause, self.until = FIRST_PAUSE, -math.inf

    @property
    def left(self) -> float:
        return max(self.until - time.monotonic(), 0)

    def fail(self) -> None:
        self.until = time.monotonic() + self._pause * _jitter.uniform(0.5, 1)
        self._pause = min(2 * self._pause, LONGEST_PAUSE)


class RemoteLink:
    def __init__(self, kind: type[Pipe], endpoints: Sequence[Endpoint], first: int) -> None:
        self._kind, self._endpoints, self._next = kind, endpoints, first
        self._stream: Stream | None = None
        self._backoff = Backoff()
        self._error: ClientError = Unavailable("not connected")
        self._closed = False

    async def exchange(
        self, request: ControlRequest, backlog: Backlog, wait: float, insist: bool
    ) -> Reply:
        now = time.monotonic()
        due = now + wait
        if self._stream and (reply := await self._ask(self._stream, request, due)):
            return reply
        while self._backoff.until < (due if insist else now):
            await self._kind.sleep(self._backoff.left)
            for _ in self._endpoints:
                if reply := await self._ask(self._open(request, backlog), request, due):
                    return reply
            insist &= isinstance(self._error, Unavailable)  # waiting will not change a refusal
            self._backoff.fail()
        raise self._error.with_traceback(None)

    async def close(self) -> None:
        self._closed = True
        await self._hang_up()

    async def _hang_up(self) -> None:
        stream, self._stream = self._stream, None
        if stream:
            await stream.pipe.close()

    def _open(self, request: ControlRequest, backlog: Backlog) -> Stream:
        if self._closed:  # by another thread or task, during this call
            raise ValueError(f"plant {request.plant!r} is closed")
        endpoint = self._endpoints[self._next % len(self._endpoints)]
        stream = self._stream = Stream(self._kind(endpoint), endpoint.address)
        steps, dropped = backlog.resend()
        # A message that is too large would be refused on every new connection, for ever.
        typical = len(encode_control(replace(request, resent=steps[:1] + steps[-1:])))
        size = min(RESEND_STEPS, 1 + RESEND_BYTES // typical)
        for start in range(0, len(steps), size):
            block = steps[start : start + size]
            stream.send(replace(request, step=None, flush=False, resent=block, dropped=dropped))
            dropped = 0
        return stream

    async def _ask(self, stream: Stream, request: ControlRequest, due: float) -> Reply | None:
        """Return None if this replica is lost, and there is time to try another."""
        try:
            stream.send(request)
            reply = await stream.receive(due)
        except InvalidInput:
            await self._hang_up()
            raise
        except Late as error:
            if stream.silent:
                await self._leave(error)
            raise
        except ClientError as error:
            await self._leave(error)
            return None
        except BaseException:  # Ctrl-C, say: replies can no longer be matched to requests
            await self._hang_up()
            raise
        if self._backoff.until > 0:
            self._backoff = Backoff()
        return reply

    async def _leave(self, error: ClientError) -> None:
        self._next, self._error = self._next + 1, error
        await self._hang_up()
