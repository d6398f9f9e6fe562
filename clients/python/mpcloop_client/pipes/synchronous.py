"""The control stream, driven by the plant's own thread.

grpcio's public streams pass each message through two more threads, and a timeout needs a third.
That takes longer than the rest of a step. So this uses the batches of operations on which grpcio
builds its own blocking calls. They are not public.
"""

import threading
import time
from collections import deque
from functools import partial

import grpc
from grpc._cython import cygrpc

from mpcloop_client.endpoint import Endpoint
from mpcloop_client.errors import ClientError, Unavailable, translate
from mpcloop_client.pipes.alarm import Alarm
from mpcloop_client.pipes.pipe import CONTROL

OPENED, SENT, RECEIVED, ENDED, WOKEN = range(5)
CODES = {code.value[0]: code for code in grpc.StatusCode}


class BlockingPipe:
    def __init__(self, endpoint: Endpoint) -> None:
        self._address, self._channel = endpoint.address, endpoint.channel()
        batches = (
            ([cygrpc.SendInitialMetadataOperation(endpoint.metadata, 0)], OPENED),
            ([cygrpc.ReceiveInitialMetadataOperation(0)], OPENED),
            ([cygrpc.ReceiveStatusOnClientOperation(0)], ENDED),
        )
        self._call = self._channel._channel.segregated_call(
            0, CONTROL.encode(), None, None, endpoint.metadata, None, batches
        )
        self._alarm = Alarm(partial(self._call.operate, (), WOKEN))  # an empty batch ends at once
        self._outbox: deque[bytes] = deque()  # the first is being sent
        self._receiving = self._closed = self._interrupted = False
        self._end: ClientError | None = None
        # The call's queue is freed with its last event, so only one frame at a time may read it.
        self._reading = threading.Lock()

    def put(self, request: bytes) -> None:
        self._outbox.append(request)
        if len(self._outbox) == 1:
            self._send()

    async def get(self, due: float) -> bytes | ClientError | None:
        if not self._reading.acquire(blocking=False):  # by another thread, or a signal's handler
            return Unavailable("another call of this plant is in progress")
        try:
            return self._next(due)
        except BaseException:  # Ctrl-C may have cost an event, or the whole queue
            self._interrupted, self._receiving = True, False
            self._end = Unavailable("a step was interrupted")
            raise
        finally:
            self._reading.release()
            if self._closed:
                self._free()

    async def close(self) -> None:
        self._closed = True
        self._alarm.close()
        self._call.cancel(cygrpc.StatusCode.cancelled, "the plant hung up")
        self._free()

    @staticmethod
    async def sleep(seconds: float) -> None:
        time.sleep(seconds)

    def _free(self) -> None:
        """Take the last events, unless a reader is at work: that will come here when it ends."""
        if self._reading.acquire(blocking=False):  # for good
            # After Ctrl-C they cannot be, and the service closes the idle connection for us.
            # A batch is accepted only while another is unfinished, so each one proves two events.
            while not self._interrupted and self._call.operate((), WOKEN):
                self._call.next_event(), self._call.next_event()
            self._channel.close()

    def _send(self) -> None:
        self._call.operate((cygrpc.SendMessageOperation(self._outbox[0], 0),), SENT)

    def _next(self, due: float) -> bytes | ClientError | None:
        if not (self._receiving or self._end):
            self._receiving = self._call.operate((cygrpc.ReceiveMessageOperation(0),), RECEIVED)
        self._alarm.set(due)
        while self._receiving or not self._end:
            event = self._call.next_event()
            if event.tag == SENT:
                self._outbox.popleft()
                if self._outbox:
                    self._send()
            elif event.tag == RECEIVED:
                self._receiving = False
                if (reply := event.batch_operations[0].message()) is not None:
                    return reply
            elif event.tag == ENDED:
                status = event.batch_operations[0]
                self._end = translate(CODES[status.code()], status.details(), self._address)
            elif event.tag == WOKEN and time.monotonic() >= due:
                return None
        return self._end
