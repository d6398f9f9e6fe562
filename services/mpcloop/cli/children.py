"""Child processes that are restarted if they die, and that never outlive their parent.

Each is a fresh interpreter, since gRPC does not survive a fork. Its standard input is a socket to
the parent: it writes a byte there once it is ready, and stops when the other end closes.
"""

import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

log = logging.getLogger("mpcloop.cli")

FIRST_PAUSE, LONGEST_PAUSE = 1.0, 30.0
STOP_SECONDS = 20.0


class Child:
    """Runs `mpcloop ARGUMENTS`. Settings go by environment, to keep secrets out of `ps`."""

    def __init__(self, name: str, arguments: Sequence[str], environment: Mapping[str, str]) -> None:
        self.name = name
        self._argv = [sys.executable, "-P", "-m", __name__, *arguments]
        self._environment = os.environ | dict(environment)
        self._pause, self._restart_at = FIRST_PAUSE, 0.0
        self._start()

    @property
    def ended(self) -> bool:
        return self._process.poll() is not None

    def ready(self) -> bool:
        with suppress(BlockingIOError):
            return bool(self._line.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT))
        return False

    def keep_alive(self) -> None:
        now = time.monotonic()
        if not self.ended:
            return
        if not self._restart_at:
            if now - self._started > LONGEST_PAUSE:
                self._pause = FIRST_PAUSE
            code = self._process.returncode
            log.error("the %s ended with code %d; restarting in %g s", self.name, code, self._pause)
            self._restart_at, self._pause = now + self._pause, min(2 * self._pause, LONGEST_PAUSE)
        elif now >= self._restart_at:
            self._line.close()
            self._restart_at = 0.0
            self._start()

    def terminate(self) -> None:
        self._process.terminate()

    def join(self, extra: float = 0.0) -> None:
        try:
            self._process.wait(STOP_SECONDS + extra)
        except subprocess.TimeoutExpired:
            log.error("the %s did not stop, so it is killed", self.name)
            self._process.kill()
            self._process.wait()
        self._line.close()

    def _start(self) -> None:
        self._line, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                self._argv, stdin=theirs.fileno(), env=self._environment
            )
        self._started = time.monotonic()
        log.info("started the %s, process %d", self.name, self._process.pid)


def tell_parent_ready() -> None:
    os.write(0, b".")


def _follow_parent() -> None:
    with suppress(ConnectionResetError):
        os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    from mpcloop.cli import main

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to pass on
    threading.Thread(target=_follow_parent, daemon=True).start()
    main(prog_name="mpcloop")
