"""A plant's control stream, and the search for another replica when it breaks."""

import math
import random
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from queue import Empty, SimpleQueue

import grpc

from mpcloop_client.backlog import Backlog
from mpcloop_client.endpoint import Endpoint
from mpcloop_client.errors import ClientError, InvalidInput, Late, Unavailable, translate
from mpcloop_client.messages import ControlRequest, Reply
from mpcloop_client.wire.control import decode_reply, encode_control

RESEND_BLOCK = 250
FIRST_PAUSE, LONGEST_PAUSE = 0.02, 1.0
# Seconds without any reply after which a late replica counts as lost.
SILENCE, FIRST_SILENCE = 0.25, 1.0


class Stream:
    """One call on a connection of its own. A reply that comes too late is skipped."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._address, self._channel = endpoint.address, endpoint.channel()
        self._outbox: SimpleQueue[bytes | None] = SimpleQueue()
        self._inbox: SimpleQueue[bytes | ClientError] = SimpleQueue()
        self.answered, self._owed, self._quiet_since = False, 0, time.monotonic()
        control = self._channel.stream_stream("/mpcloop.v1.Solver/Control")
        call = control(iter(self._outbox.get, None), metadata=endpoint.metadata)
        # A call has no timeout for a single reply, but a queue has.
        threading.Thread(target=self._read, args=(call,), daemon=True).start()

    @property
    def silent(self) -> bool:
        patience = SILENCE if self.answered else FIRST_SILENCE
        return time.monotonic() - self._quiet_since > patience

    def send(self, request: ControlRequest) -> None:
        if not self._owed:
            self._quiet_since = time.monotonic()
        self._outbox.put(encode_control(request))
        self._owed += 1

    def receive(self, due: float) -> Reply:
        """Return the reply to the last request."""
        while True:
            try:
                item = self._inbox.get(timeout=max(due - time.monotonic(), 0))
            except Empty:
                raise Late(f"the solver at {self._address} did not answer in time") from None
            if isinstance(item, ClientError):
                if isinstance(item, InvalidInput) and self._owed > 1 and self.answered:
                    raise Unavailable(f"an earlier step was refused: {item}")
                raise item
            self.answered, self._owed = True, self._owed - 1
            if not self._owed:
                return decode_reply(item)
            self._quiet_since = time.monotonic()

    def close(self) -> None:
        self._outbox.put(None)
        self._channel.close()

    def _read(self, call: Iterator[bytes]) -> None:
        try:
            for reply in call:
                self._inbox.put(reply)
            self._inbox.put(Unavailable(f"the solver at {self._address} is stopping"))
        except grpc.RpcError as error:
            self._inbox.put(translate(error, self._address))
        except ValueError:  # the channel was closed between two replies
            self._inbox.put(Unavailable("the connection is closed"))


class Backoff:
    """Pauses that double. Jitter keeps plants that lost one replica from returning together."""

    def __init__(self) -> None:
        self._pause, self.until = FIRST_PAUSE, -math.inf

    def fail(self) -> None:
        self.until = time.monotonic() + self._pause * _jitter.uniform(0.5, 1)
        self._pause = min(2 * self._pause, LONGEST_PAUSE)

    def wait(self, due: float) -> bool:
        """Sleep through the pause, unless it would end after `due`."""
        if self.until >= due:
            return False
        time.sleep(max(self.until - time.monotonic(), 0))
        return True


_jitter = random.Random()  # the global generator belongs to the user's simulation


class RemoteLink:
    def __init__(self, endpoints: Sequence[Endpoint], first: int) -> None:
        self._endpoints, self._next = endpoints, first
        self._stream: Stream | None = None
        self._backoff = Backoff()
        self._error: ClientError = Unavailable("not connected")

    def exchange(
        self, request: ControlRequest, backlog: Backlog, wait: float, insist: bool
    ) -> Reply:
        due = time.monotonic() + wait
        if self._stream and (reply := self._ask(self._stream, request, due)):
            return reply
        while self._backoff.wait(due if insist else time.monotonic()):
            for _ in self._endpoints:
                if reply := self._ask(self._open(request, backlog), request, due):
                    self._backoff = Backoff()
                    return reply
            if not isinstance(self._error, Unavailable):  # a refusal, which waiting won't change
                insist = False
            self._backoff.fail()
        raise self._error.with_traceback(None)

    def close(self) -> None:
        if self._stream:
            self._stream.close()
            self._stream = None

    def _open(self, request: ControlRequest, backlog: Backlog) -> Stream:
        stream = self._stream = Stream(self._endpoints[self._next % len(self._endpoints)])
        steps, dropped = backlog.resend()
        for start in range(0, len(steps), RESEND_BLOCK):
            block = steps[start : start + RESEND_BLOCK]
            stream.send(
                replace(
                    request, step=None, flush=False, resent=block, dropped=dropped * (not start)
                )
            )
        return stream

    def _ask(self, stream: Stream, request: ControlRequest, due: float) -> Reply | None:
        """Return None if this replica is lost, and there is time to try another."""
        stream.send(request)
        try:
            return stream.receive(due)
        except InvalidInput:
            self.close()
            raise
        except Late as error:
            if stream.silent:
                self._leave(error)
            raise
        except ClientError as error:
            self._leave(error)
            return None

    def _leave(self, error: ClientError) -> None:
        self.close()
        self._next, self._error = self._next + 1, error
