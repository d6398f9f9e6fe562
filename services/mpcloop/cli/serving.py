"""What `solver` and `up` do once their flags are parsed."""

import gc
import logging
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import click

from mpcloop.cli.children import Child, tell_parent_ready
from mpcloop.cli.loading import load_problems
from mpcloop.control import Controller
from mpcloop.monitor import configure_logging
from mpcloop.problem import InputError, Problem
from mpcloop.solver.replica import Replica
from mpcloop.solver.settings import Address, Settings, Tokens
from mpcloop.store import Store, StoreUnavailable

log = logging.getLogger("mpcloop.cli")

TICK_SECONDS = 0.05
SWITCH_SECONDS = 0.001  # by default, one busy thread would hold up every plant for 5 ms at a time
SPARE_FILES = 8192  # beside the plants' streams: for HTTP, the store, and plants that are refused


class Stop:
    """Turns the first Ctrl-C or SIGTERM into a flag. Another Ctrl-C ends the process at once."""

    def __init__(self, worker: bool) -> None:
        self.asked = False
        signal.signal(signal.SIGTERM, self._ask)
        if not worker:  # its parent passes Ctrl-C on
            signal.signal(signal.SIGINT, self._ask)

    def _ask(self, number: int, _: object) -> None:
        self.asked = True
        if number == signal.SIGINT:
            signal.signal(signal.SIGINT, signal.SIG_DFL)


def serve(flags: dict[str, Any], learner: click.Command | None = None) -> None:
    configure_logging(json=flags["log_format"] == "json")
    worker = flags.get("as_worker", False)
    settings = _settings(flags, worker)
    problems = load_problems(flags["files"])
    children: list[Child] = []
    with Store(flags["store"], flags["retention"]) as store, ExitStack() as running:
        with suppress(StoreUnavailable):  # that is waited for; any other fault is final
            store.epoch()
        if flags["store"] == "memory:" and (learner or flags["workers"] > 1):
            raise InputError("--store", "several processes cannot share memory:")
        if not worker:
            log.info("loading %s; a new problem is compiled first", ", ".join(flags["files"]))
        if worker or flags["workers"] == 1:
            running.enter_context(_replica(problems, store, settings, flags["drain"]))
            stop = Stop(worker)
        else:
            for problem in problems:  # compile once, into the cache that the workers read
                Controller(problem).prepare()
            stop = Stop(worker)
            children += running.enter_context(_workers(flags, settings, stop))
        if learner and not stop.asked:
            children.append(running.enter_context(_learner(learner, flags)))
        if worker:
            tell_parent_ready()
        elif not stop.asked:
            _announce(settings)
        while not stop.asked:
            for child in children:
                child.keep_alive()
            time.sleep(TICK_SECONDS)


def _settings(flags: dict[str, Any], worker: bool) -> Settings:
    settings = Settings(
        Address.parse(flags["grpc"], "--grpc"),
        Address.parse(flags["http"], "--http"),
        Tokens(flags["plant_token"], flags["operator_token"]),
        flags["tls_cert"],
        flags["tls_key"],
        flags["max_streams"],
        shared=worker,
    )
    return settings if worker else settings.claimed()


@contextmanager
def _replica(
    problems: list[Problem], store: Store, settings: Settings, drain: float
) -> Iterator[None]:
    sys.setswitchinterval(SWITCH_SECONDS)
    _allow_files(settings.max_streams + SPARE_FILES)
    with Replica(problems, store, settings) as replica:
        gc.freeze()  # a full collection would otherwise walk all of numba while plants wait
        yield
        replica.drain()
        time.sleep(drain)


def _allow_files(wanted: int) -> None:
    """Each plant has a connection. At the usual limit of 1024, the probes would get none."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(wanted, hard)), hard))


@contextmanager
def _workers(flags: dict[str, Any], settings: Settings, stop: Stop) -> Iterator[list[Child]]:
    ports = {"grpc": settings.grpc, "http": settings.http}
    environment = _environment(click.get_current_context().command, flags | ports)
    arguments = ["solver", "--as-worker", "--", *flags["files"]]
    workers = [Child("solver worker", arguments, environment) for _ in range(flags["workers"])]
    try:
        while not (stop.asked or all(worker.ready() for worker in workers)):
            if any(worker.ended for worker in workers):
                raise click.ClickException("a solver worker failed to start")
            time.sleep(TICK_SECONDS)
        yield workers
    finally:
        for worker in workers:
            worker.terminate()
        for worker in workers:
            worker.join(flags["drain"])


@contextmanager
def _learner(command: click.Command, flags: dict[str, Any]) -> Iterator[Child]:
    learner = Child("learner", ["learner", "--", *flags["files"]], _environment(command, flags))
    try:
        yield learner
    finally:
        learner.terminate()
        learner.join()


def _environment(command: click.Command, flags: dict[str, Any]) -> dict[str, str]:
    """Return the variables that give a command the same flags as ours."""
    return {
        parameter.envvar: " ".join(map(str, value)) if parameter.multiple else str(value)
        for parameter in command.params
        if isinstance(parameter, click.Option) and isinstance(parameter.envvar, str)
        if (value := flags[parameter.name or ""]) is not None
    }


def _announce(settings: Settings) -> None:
    scheme = "https" if settings.tls_cert else "http"
    click.echo(f"gRPC  {settings.grpc}\nHTTP  {scheme}://{settings.http}")
    if settings.exposed and not settings.tls_cert:
        log.warning("tokens cross the network unencrypted, unless a proxy in front adds TLS")
