"""`mpcloop demo`."""

import os
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from statistics import fmean
from typing import TYPE_CHECKING

import click

from mpcloop.cli import options
from mpcloop.cli.children import Child

if TYPE_CHECKING:
    from mpcloop_client.plant import Plant

BLOCK = 40  # steps to a line
STEP_SECONDS = 0.025
START_SECONDS = 300.0  # the first start compiles the solver
LEARN_SECONDS = 120.0


@click.command()
@options.option("--steps", type=click.IntRange(4 * BLOCK), default=600, help="How long to run.")
def command(steps: int) -> None:
    """Watch a simulated plant's cost fall, with real services.

    The solver, the learner and the dashboard start on free local ports, with a store of their own.
    """
    options.use_one_thread()
    click.echo("Starting the services. The first time, this compiles the controller.")
    with _services("example:linear") as address:
        from mpcloop_client import connect

        with (
            connect(address, timeout=START_SECONDS) as client,
            client.plant("linear", id="demo") as plant,
        ):
            click.echo("\nThe model is wrong, and noise pushes the plant across a costly limit.")
            costs, versions = _drive(plant, steps)
    before = fmean(cost for cost, version in zip(costs, versions, strict=True) if version == 0)
    after = fmean(costs[-3 * BLOCK :])
    click.echo(f"\nMean cost a step before learning: {before:.4f}")
    click.echo(f"Mean cost a step after learning:  {after:.4f} (θ version {versions[-1]})")
    if not (versions[-1] and after < before):
        raise click.ClickException("the cost did not fall")


def _drive(plant: "Plant", steps: int) -> tuple[list[float], list[int]]:
    """Run the plant, for longer than asked if the learner is slow to start."""
    from mpcloop.examples.linear import Plant as Simulated

    simulated, patience = Simulated(seed=0), time.monotonic() + LEARN_SECONDS
    costs: list[float] = []
    versions: list[int] = []
    click.echo(f"\n{'steps':>6} {'θ':>3} {'mean cost':>10}")
    while len(costs) < steps or (not versions[-3 * BLOCK] and time.monotonic() < patience):
        for _ in range(BLOCK):
            reply = plant.step(simulated.state, cost=costs[-1] if costs else None)
            costs.append(simulated.step(reply.action))
            versions.append(reply.theta_version)
            time.sleep(STEP_SECONDS)
        mean = fmean(costs[-BLOCK:])
        bar = "#" * max(1, round(40 * min(mean / fmean(costs[:BLOCK]), 1.4)))
        click.echo(f"{len(costs):6} {versions[-1]:3} {mean:10.4f} {bar}")
    plant.end(simulated.state, cost=costs[-1])
    return costs, versions


@contextmanager
def _services(file: str) -> Iterator[str]:
    """Run `mpcloop up`, and give the address at which plants connect."""
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as two,
    ):
        grpc, http = one.getsockname(), two.getsockname()
    # The user's own settings, such as a store or a token, must not reach the demo's services.
    settings = {name: "" for name in os.environ if name.startswith("MPCLOOP_")}
    settings.pop("MPCLOOP_CACHE", None)
    with tempfile.TemporaryDirectory(prefix="mpcloop-demo-") as folder:
        settings |= {
            "MPCLOOP_STORE": os.path.join(folder, "store.db"),
            "MPCLOOP_GRPC": f"127.0.0.1:{grpc[1]}",
            "MPCLOOP_HTTP": f"127.0.0.1:{http[1]}",
            "XDG_STATE_HOME": folder,
        }
        services = Child("services", ["up", file], settings)
        try:
            _wait_for(services, http)
            yield settings["MPCLOOP_GRPC"]
        finally:
            services.terminate()
            services.join()


def _wait_for(services: Child, address: tuple[str, int]) -> None:
    deadline = time.monotonic() + START_SECONDS
    while not services.ended and time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection(address):
            return
        time.sleep(0.1)
    raise click.ClickException("the services did not start")
