"""mpcloop solver"""

from pathlib import Path
from typing import Any

import click

from mpcloop.cli import options
from mpcloop.cli.options import option

_PEM = click.Path(exists=True, dir_okay=False, path_type=Path)

flags = options.together(
    options.files,
    options.store,
    option("--grpc", metavar="HOST:PORT", default="127.0.0.1:50051", help="For plants."),
    option("--http", metavar="HOST:PORT", default="127.0.0.1:8000", help="For REST and the page."),
    option("--workers", type=click.IntRange(1, 256), default=1, help="Processes, one to a core."),
    option("--plant-token", metavar="TOKEN", help="Lets its holder control plants, and read."),
    option("--operator-token", metavar="TOKEN", help="Also lets its holder change θ."),
    option("--tls-cert", type=_PEM, help="The certificate chain for both ports, as PEM."),
    option("--tls-key", type=_PEM, help="Its private key."),
    option(
        "--retention",
        type=options.Size(),
        help="How much to keep of each group's steps: as it was last set, or else 1GiB.",
    ),
    option(
        "--max-streams",
        type=click.IntRange(1, 10_000),
        default=1000,
        help="Plants that one worker accepts over gRPC.",
    ),
    option(
        "--drain",
        metavar="SECONDS",
        type=click.FloatRange(0, 3600),
        default=0.0,
        help="When told to stop, report not ready and go on serving for this long.",
    ),
    options.log_format,
)


@click.command("solver")
@flags
@click.option("--as-worker", is_flag=True, hidden=True)
def command(**settings: Any) -> None:
    """Run the solver service and the monitor, with no learner.

    FILE is a Python file that defines `problem`, or example:NAME.
    """
    options.use_one_thread()
    from mpcloop.cli.serving import serve

    serve(settings)
