"""Arguments and flags that commands share."""

import os
import re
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


class Size(click.ParamType):
    name = "size"

    def convert(self, value: Any, param: Any, ctx: Any) -> int:
        parts = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([KMGT])(I?))?B?", str(value).upper())
        if not parts:
            self.fail(f"expected bytes, as in 500MB or 2GiB, got {value!r}", param, ctx)
        power = " KMGT".index(parts[2] or " ")
        return int(float(parts[1]) * (1024 if parts[3] else 1000) ** power)


def use_one_thread() -> None:
    """Keep BLAS from starting threads that spin beside the plants'. Call it before numpy loads."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")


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
