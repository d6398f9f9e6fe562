"""Write docs/reference.md from the code:  python -m tests.reference"""

import dataclasses
import inspect
import pkgutil
import re
from enum import Enum
from functools import cached_property
from importlib import import_module
from pathlib import Path

import click
import httpx

from mpcloop import examples
from mpcloop.cli import COMMANDS, main
from tests.replicas import replica

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "reference.md"
INTRODUCTION = """# Reference

Every command, flag, example, route and public name; the linked pages explain them.
`python -m tests.reference` writes this page from the code, and a test fails when it is stale.
"""

# The pages that explain each module, and its public names if they are not all of `__all__`.
MODULES = {
    "mpcloop": ("problems solver learning estimation discrete-actions", ""),
    "mpcloop_client": ("clients", ""),
    "mpcloop.problem": ("problems", "Fields Schema"),
    "mpcloop.control": ("serving estimation", "Controller Decision Estimate Memory Source"),
    "mpcloop.learning": (
        "learning",
        "Lesson Method Proposal Simulator Transitions Twin draw fit_model",
    ),
    "mpcloop.store": ("storage", "Group Head Steps Store Version"),
    "mpcloop.logs": ("logs", ""),
    "mpcloop.offline": ("fitting", ""),
    "mpcloop.assessment": ("assessing", ""),
    "mpcloop.dp": ("dynamic-programming", ""),
    "mpcloop.lqr": ("lqr", ""),
    "mpcloop.torch": ("torch", ""),
}
# Of these classes, only the methods named are for users. `()` stands for the constructor.
ONLY = {
    "Client": "plant problems describe solve solve_batch close",
    "Controller": "() step observe",
    "Estimate": "() covers",
    "Estimator": "() estimate",
    "Fields": "named vector",
    "Grid": "() value action",
    "Group": "head version history decisions put rollback approve pause resume",
    "Head": "",
    "MDP": "()",
    "Plant": "step end close",
    "Reply": "",
    "Response": "start realization",
    "Schema": "state_of forecast_rows check_theta project_theta",
    "Simulator": "() run",
    "Solution": "",
    "Steps": "unique",
    "Store": "() group groups close",
    "System": "() optimal_gain cost",
    "Twin": "() errors costs",
    "Version": "",
}
COMMAND_PAGES = {
    "demo": "tutorial",
    "check": "problems",
    "up": "serving",
    "solver": "serving",
    "learner": "learning",
    "train": "methods",
    "fit": "fitting",
    "import": "logs",
    "export": "logs",
    "assess": "assessing",
    "theta": "learning",
}


def page():
    return "\n".join([INTRODUCTION, *commands(), *ready_problems(), *routes(), *calls(), *python()])


def table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    cells = ([cell.replace("|", "\\|") for cell in line] for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)


def links(pages):
    return ", ".join(f"[{name.replace('-', ' ')}]({name}.md)" for name in pages.split())


def first_paragraph(text):
    return " ".join((text or "").strip().split("\n\n")[0].split())


def leaves():
    """Yield (the words that run a command, the command)."""
    for name in COMMANDS:
        found = main.get_command(click.Context(main), name)
        for word, leaf in getattr(found, "commands", {"": found}).items():
            yield f"{name} {word}".strip(), leaf


def commands():
    rows, takers = [], {}
    for words, command in leaves():
        context, name = click.Context(command, show_default=True), words.split()[0]
        usage = " ".join([words, *command.collect_usage_pieces(context)[1:]])
        rows.append([f"`{usage}`", first_paragraph(command.help), links(COMMAND_PAGES[name])])
        for option in command.params:
            if isinstance(option, click.Option) and not option.hidden:
                takers.setdefault(flag(option, context), []).append(words)
    yield "## Commands\n"
    yield "FILE is a Python file that defines `problem`, or `example:NAME`.\n"
    yield table(["`mpcloop ...`", "Does", "See"], rows)
    yield "## Flags\n"
    yield (
        "A flag marked * is also a variable: `--max-streams` is `MPCLOOP_MAX_STREAMS`.\n"
        "FILE... is `MPCLOOP_FILES`, and `MPCLOOP_CACHE` is the [cache](solver.md#the-cache).\n"
    )
    ordered = sorted(takers.items(), key=lambda item: item[0][0].partition("--")[2])
    yield table(["Flag", "Meaning", "Commands"], [[*row, grouped(of)] for row, of in ordered])


def flag(option, context):
    usage, meaning = option.get_help_record(context)
    usage = usage.replace("INTEGER RANGE", "N").replace("FLOAT RANGE", "NUMBER")
    meaning = re.sub(r"env var: \w+(; )?", "", meaning).replace("[]", "")
    return f"`{usage}`" + " *" * bool(option.envvar), " ".join(meaning.split())


def grouped(names):
    """A flag of all of a group's commands is the group's."""
    whole = {
        group: all(words in names for words, _ in leaves() if words.split()[0] == group)
        for group in {name.split()[0] for name in names}
    }
    return ", ".join(dict.fromkeys(n.split()[0] if whole[n.split()[0]] else n for n in names))


def ready_problems():
    names = [found.name for found in pkgutil.iter_modules(examples.__path__)]
    modules = {name: import_module(f"{examples.__name__}.{name}") for name in names}
    rows = [[f"`{n}`", summary(m)] for n, m in modules.items() if hasattr(m, "problem")]
    yield "## Examples\n"
    yield "Each is also the module `mpcloop.examples.NAME`, and most have a simulated `Plant`.\n"
    yield table(["`example:NAME`", "Is"], rows)


def routes():
    with replica() as running:
        paths = httpx.get(f"{running.url}/openapi.json", timeout=120).json()["paths"]
    rows = []
    for path, methods in paths.items():
        for method, route in methods.items():
            query = [f"`{p['name']}`" for p in route.get("parameters", []) if p["in"] == "query"]
            does = first_paragraph(route.get("description")) or route["summary"]
            rows.append([f"`{method.upper()} {path}`", ", ".join(query), does])
    yield "## HTTP\n"
    yield f"`/` is the dashboard; `/docs` has the bodies. See {links('clients monitoring')}.\n"
    yield table(["Route", "Query", "Does"], rows)


def calls():
    contract = (ROOT / "proto" / "mpcloop.proto").read_text()
    found = re.findall(r"((?:^ *//.*\n)*) *rpc (.*);", contract, re.MULTILINE)
    yield "## gRPC\n"
    yield "[proto/mpcloop.proto](../proto/mpcloop.proto) describes each message.\n"
    rows = [[f"`{call}`", first_paragraph(comment.replace("//", ""))] for comment, call in found]
    yield table(["`mpcloop.v1.Solver`", "Does"], rows)


def python():
    yield "## Python\n"
    yield "`help()` on a name gives its types. Names that are not listed here may change.\n"
    for name, (pages, chosen) in MODULES.items():
        module = import_module(name)
        names = chosen.split() or sorted(module.__all__)
        yield f"### {name}\n\nSee {links(pages)}.\n"
        yield table(["Name", "Is"], [row for n in names for row in entries(n, getattr(module, n))])


def entries(name, thing):
    if not inspect.isclass(thing):
        yield [f"`{name}{signature(thing)}`", summary(thing)]
        return
    ours = [base for base in reversed(thing.__mro__) if base.__module__.startswith("mpcloop")]
    members = {n: m for base in ours for n, m in vars(base).items() if not n.startswith("_")}
    fields = [field.name for field in dataclasses.fields(thing)] if is_record(thing) else []
    fields += getattr(thing, "_fields", [])
    fields += thing.__members__ if issubclass(thing, Enum) else []
    fields += [n for n, member in members.items() if isinstance(member, property | cached_property)]
    listed = ", ".join(f"`{field}`" for field in fields if not field.startswith("_"))
    wanted = ONLY[name].split() if name in ONLY else ["()", *members]
    made = "()" in wanted and not is_record(thing) and any("__init__" in vars(b) for b in ours)
    yield [
        f"`{name}{signature(thing) if made else ''}`",
        f"{summary(thing)} Has {listed}.".strip() if listed else summary(thing),
    ]
    for word in filter(members.__contains__, wanted):
        if inspect.isroutine(method := getattr(thing, word)) and word not in fields:
            yield [f"`{name}.{word}{signature(method)}`", summary(method)]


def is_record(thing):
    return dataclasses.is_dataclass(thing)


def summary(thing):
    """A dataclass with no docstring is given its signature for one, which says nothing."""
    text = first_paragraph(thing.__doc__ if inspect.isclass(thing) else inspect.getdoc(thing))
    return "" if text.startswith(f"{thing.__name__}(") else text


def signature(function):
    parameters = [
        p.replace(annotation=p.empty, default=... if inspect.isfunction(p.default) else p.default)
        for p in inspect.signature(function).parameters.values()
        if p.name != "self"
    ]
    return str(inspect.Signature(parameters)).replace("Ellipsis", "...")


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
