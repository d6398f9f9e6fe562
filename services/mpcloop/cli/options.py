"""Arguments and flags that commands share."""

from collections.abc import Callable
from typing import Any

import click

Decorator = Callable[[Any], Any]


def option(flag: str, *names: str, **settings: Any) -> Decorator:
    """Like `click.option`, and --some-flag may also be set as MPCLOOP_SOME_FLAG."""
    variable = "MPCLOOP_" + flag.split("/")[0].removeprefix("--").replace("-", "_").upper()
    return click.option(flag, *names, envvar=variable, show_envvar=True, **settings)


def together(*decorators: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _default_store() -> str:
    from mpcloop.store import default_url

    return default_url()


files = click.argument("files", metavar="FILE...", nargs=-1, required=True, envvar="MPCLOOP_FILES")
store = option(
    "--store",
    metavar="URL",
    default=_default_store,
    show_default="SQLite, in your data folder",
    help="redis://..., rediss://..., sqlite:///PATH or a path.",
)
group = option("--group", default="default", help="The plants that share one θ.")
log_format = option(
    "--log-format", type=click.Choice(["text", "json"]), default="text", help="How to write logs."
)
