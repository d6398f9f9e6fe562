"""Real processes for the benchmarks to measure."""

import argparse
import logging
import os
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from tests.servers import MPCLOOP, Program, RedisServer, free_port, listening


class Lab(ExitStack):
    """Starts programs, and kills them at the end."""

    def __enter__(self):
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.redis = RedisServer(self.folder)
        self.callback(lambda: self.redis.kill())
        return self

    def start(self, *argv):
        program = Program(argv, self.folder / f"{time.monotonic()}.log")
        self.callback(program.kill)
        return program

    def solver(self, *arguments, command="solver"):
        ports = ["--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0"]
        program = self.start(*MPCLOOP, command, *arguments, "--store", self.redis.url, *ports)
        found = program.wait_for_output(r"gRPC  (\S+)\nHTTP  \S+:(\d+)")
        program.address, program.port = found[1], int(found[2])
        return program

    def echo(self):
        ports = free_port(), free_port()
        program = self.start(sys.executable, "-m", "tests.benchmarks.echo", *ports)
        program.wait_for(lambda: listening(ports[1]))
        return ports


def run_parts(description, parts):
    """Run those that the command line names, or all, each in a lab of its own."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", default=list(parts))
    logging.getLogger("mpcloop_client").setLevel(logging.ERROR)
    for part in parser.parse_args().parts:
        with Lab() as lab:
            parts[part](lab)


def cpu_seconds(program):
    """Return those of a process, and of each of its children."""
    pid = program.process.pid
    pids = [pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    stats = [Path(f"/proc/{pid}/stat").read_text().split() for pid in pids]
    return np.array([int(stat[13]) + int(stat[14]) for stat in stats]) / os.sysconf("SC_CLK_TCK")
