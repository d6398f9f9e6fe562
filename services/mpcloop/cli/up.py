"""mpcloop up"""

import subprocess
import sys
from typing import Any

import click

from mpcloop.cli import learner, options, solver

FIND_METHOD = """
import sys
from mpcloop.learning.methods import find_method
from mpcloop.problem import InputError
try:
    find_method(sys.argv[1])
except InputError as error:
    print(error)
"""


@click.command("up")
@solver.flags
def command(**settings: Any) -> None:
    """Run the solver, the learner and the monitor on this machine, until Ctrl-C.

    FILE is a Python file that defines `problem`, or example:NAME.
    """
    options.use_one_thread()
    if settings["method"] != "twin":  # the default needs no extra
        _check_installed(settings["method"])
    from mpcloop.cli.serving import serve

    serve(settings, learner.command)


def _check_installed(method: str) -> None:
    """Or the learner would be restarted for ever. It is tried apart, to keep torch out of here."""
    probe = [sys.executable, "-P", "-c", FIND_METHOD, method]
    if missing := subprocess.run(probe, capture_output=True, text=True).stdout.strip():
        raise click.ClickException(missing)


_own = {parameter.name for parameter in command.params}
command.params += [p for p in learner.command.params if p.name not in _own]
