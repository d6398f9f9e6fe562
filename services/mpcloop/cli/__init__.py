"""The `mpcloop` command. A subcommand is imported only when it runs, so that help is instant."""

import atexit
import gc
from importlib import import_module
from keyword import iskeyword
from typing import Any

import click

# Each is the click command called `command` in the module of that name.
COMMANDS = {
    "demo": "Watch a simulated plant's cost fall, with real services.",
    "check": "Compile a problem, time it, and say what is wrong with it.",
    "up": "Run the solver, the learner and the monitor on this machine.",
    "solver": "Run the solver service and the monitor.",
    "learner": "Run the learner service.",
    "train": "Learn on a Gymnasium environment, and write θ and a learning curve.",
    "fit": "Fit the model to logs, and say how well and how surely it fits.",
    "import": "Add CSV, xlsx or Parquet logs to the store.",
    "export": "Write the stored steps as CSV, xlsx or Parquet.",
    "assess": "Report how good a controller is, and what learning could gain.",
    "theta": "List, compare, approve, roll back, export and import versions of θ.",
}
SERVICES = {"demo", "up", "solver", "learner"}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        if cmd_name not in SERVICES:  # which need short pauses more than a quick start
            _collect_seldom()
        return import_module(f"mpcloop.cli.{cmd_name}{'_' * iskeyword(cmd_name)}").command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        """Report a user's mistake in one line, and anything else with its traceback."""
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort):
            raise
        except Exception as error:
            from mpcloop.problem import InputError, ProblemError
            from mpcloop.store import StoreError

            if isinstance(error, InputError | ProblemError | StoreError):
                raise click.ClickException(str(error)) from None
            raise


def _collect_seldom() -> None:
    """Searching what was imported for garbage, then and at exit, can take a fifth of a run."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


@click.group(cls=LazyGroup, context_settings={"show_default": True, "max_content_width": 100})
@click.version_option(package_name="mpcloop")
def main() -> None:
    """Model predictive control that learns from the plant it controls.

    FILE is a Python file that defines `problem`, or example:NAME.
    """
