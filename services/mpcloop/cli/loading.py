"""Problem files. They are code, so they are only ever read from the operator's own disk."""

import pkgutil
import runpy
import sys
import traceback
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

from mpcloop import examples
from mpcloop.problem import Problem, ProblemError

# How common slips are reported to us, and what to write instead.
ADVICE = {
    "Cannot compute the truth value": (
        "a symbol has no value yet, so it cannot go into if, and, or, max, min or a <= x <= b. "
        "Use casadi.if_else, fmax or fmin, and give a range as two relations: x >= a, x <= b"
    ),
    "CasADi matrices are not iterable": (
        "a vector of symbols cannot be unpacked or looped over. "
        "Use x[i], casadi.vertsplit(x), casadi.sum1(x) or casadi.sumsqr(x)"
    ),
    "eval_sx": (
        "this CasADi function has no SX form, which the solver compiles. Build it from SX symbols; "
        "for a look-up, use mpcloop.table"
    ),
    "state() got an unexpected keyword argument 'bounds'": (
        "a state has no bounds; limit it with problem.prefer() or problem.require()"
    ),
}


def load_names(source: str) -> dict[str, Any]:
    """Run FILE or example:NAME, and return all that it defines."""
    if source.startswith("example:"):
        return _example(source.removeprefix("example:"))
    path = Path(source).absolute()
    if not path.is_file():
        raise ProblemError(f"{source}: no such file; give a Python file, or example:NAME")
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # for its neighbours; last, so that it hides no library
    try:
        return runpy.run_path(str(path), run_name="mpcloop_problem")
    except Exception as error:
        raise ProblemError(f"{source}{_line(error, path)}: {_reason(error)}") from error


def load_problem(source: str) -> Problem:
    return problem_in(load_names(source), source)


def problem_in(names: dict[str, Any], source: str) -> Problem:
    """Return a file's `problem`, built and so checked."""
    problem = names.get("problem")
    if not isinstance(problem, Problem):
        raise ProblemError(f"{source}: it must define `problem = mpcloop.Problem(...)`")
    try:
        problem.build()
    except ProblemError as error:
        raise ProblemError(f"{source}: {error}") from None
    return problem


def load_problems(sources: Iterable[str]) -> list[Problem]:
    problems: list[Problem] = []
    homes: dict[str, str] = {}
    for source in sources:
        problems.append(load_problem(source))
        name = problems[-1].name
        if name in homes:
            raise ProblemError(f"{homes[name]} and {source} both define a problem named {name!r}")
        homes[name] = source
    return problems


def _example(name: str) -> dict[str, Any]:
    modules = [module.name for module in pkgutil.iter_modules(examples.__path__)]
    if name in modules and "problem" in (names := _names_of(name)):
        return names
    known = ", ".join(module for module in modules if "problem" in _names_of(module))
    raise ProblemError(f"example:{name}: no such example; there is {known}")


def _names_of(example: str) -> dict[str, Any]:
    return vars(import_module(f"{examples.__name__}.{example}"))


def _line(error: Exception, path: Path) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(path)]
    return f", line {lines[-1]}" if lines else ""


def _reason(error: Exception) -> str:
    for words, advice in ADVICE.items():
        if words in str(error):
            return advice
    return str(error) if isinstance(error, ProblemError) else f"{type(error).__name__}: {error}"
