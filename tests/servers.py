"""Real programs for tests to talk to, all on loopback."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import pytest
import redis

MPCLOOP = [sys.executable, "-c", "from mpcloop.cli import main; main(prog_name='mpcloop')"]
PATIENCE = 120  # seconds; only a failing test waits this long


def require(program):
    """Return the program's path. Where it is missing, skip the test, or fail it in CI."""
    path = shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin")
    if path is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{program} is missing")
    return path


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition, timeout=PATIENCE, ignoring=()):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        with suppress(*ignoring):
            if value := condition():
                return value
        time.sleep(0.02)
    pytest.fail(f"still not true after {timeout} s: {condition()!r}")


class Program:
    """A child process in a process group of its own, with its output in a file."""

    def __init__(self, argv, log, env=None, **options):
        self.log = log
        with open(log, "wb") as output:
            self.process = subprocess.Popen(
                [str(argument) for argument in argv],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                env=os.environ | {"PYTHONUNBUFFERED": "1"} | (env or {}),
                start_new_session=True,
                **options,
            )

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def wait_for(self, condition, **options):
        """Like `wait_until`, but fail at once if the program ends first."""

        def checked():
            ended = self.process.poll() is not None
            value = condition()
            if ended and not value:
                pytest.fail(f"{self.process.args} ended:\n{self.output}")
            return value

        return wait_until(checked, **options)

    def wait_for_output(self, pattern, **options):
        return self.wait_for(lambda: re.search(pattern, self.output), **options)

    def stop(self, how=signal.SIGTERM):
        """Ask the program to end, and return its exit code."""
        self.process.send_signal(how)
        return self.process.wait(PATIENCE)

    def kill(self):
        """kill -9, of its children too."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


class RedisServer:
    """A redis-server that keeps what it has acknowledged, and that restarts on the same port."""

    def __init__(self, folder, *options):
        self.folder, self.port = folder, free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url)
        self.argv = [require("redis-server"), "--port", self.port, "--bind", "127.0.0.1"]
        self.argv += ["--dir", folder, "--save", "", "--appendonly", "yes"]
        self.argv += ["--appendfsync", "always", *options]
        self.start()

    def start(self):
        self.program = Program(self.argv, self.folder / "redis.log")
        self.program.wait_for_output("Ready to accept connections")

    def kill(self):
        self.client.close()
        self.program.kill()
