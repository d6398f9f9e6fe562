"""`mpcloop learner`."""

import os
import signal
from contextlib import suppress
from typing import Any

import click

from mpcloop.cli import options

# `mpcloop up` checks the name in the solver's process, which does not load `mpcloop.learning`.
METHODS = (
    "twin",
    "fit",
    "fit-multistep",
    "q-learning",
    "policy-gradient",
    "bayesian",
    "robust-lqr",
    "adaptive-lqr",
)

objective = options.together(
    options.option("--method", type=click.Choice(METHODS), default="twin", help="How to learn."),
    options.option(
        "--discount",
        type=click.FloatRange(0, 1, min_open=True),
        show_default="the MPC's own",
        help="Of the cost that learning minimises; 1 for its mean.",
    ),
)
flags = options.together(
    objective,
    options.option(
        "--approve",
        type=click.Choice(["auto", "manual"]),
        default="auto",
        help="With manual, a θ that passes the gate waits for `mpcloop theta approve`.",
    ),
    options.option("--seed", type=click.IntRange(0), help="Makes the learner's draws repeatable."),
)


@click.command()
@options.files
@options.store
@flags
@options.log_format
def command(files: tuple[str, ...], store: str, log_format: str, **learning: Any) -> None:
    """Run the learner service: read the plants' steps, improve θ, check it and publish it."""
    options.use_one_thread()
    from mpcloop.cli.loading import load_problems
    from mpcloop.learner import LearnerService
    from mpcloop.monitor import configure_logging
    from mpcloop.store import Store

    configure_logging(log_format == "json")
    _make_way()
    # A round is safe to abandon at any point, so there is no need to wait for its end.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), Store(store) as opened:
        LearnerService(load_problems(files), opened, **learning).run()


def _make_way() -> None:
    """A solver on the same machine has deadlines. Priority alone lets it wait for milliseconds."""
    if hasattr(os, "nice"):
        os.nice(10)
    if hasattr(os, "sched_setaffinity") and (others := sorted(os.sched_getaffinity(0))[1:]):
        os.sched_setaffinity(0, others)
