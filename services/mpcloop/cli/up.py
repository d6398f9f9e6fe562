"""mpcloop up"""

from typing import Any

import click

from mpcloop.cli import learner, options, solver


@click.command("up")
@solver.flags
def command(**settings: Any) -> None:
    """Run the solver, the learner and the monitor on this machine, until Ctrl-C.

    FILE is a Python file that defines `problem`, or example:NAME.
    """
    options.use_one_thread()
    from mpcloop.cli.serving import serve

    serve(settings, learner.command)


_own = {parameter.name for parameter in command.params}
command.params += [p for p in learner.command.params if p.name not in _own]
