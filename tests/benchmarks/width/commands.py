"""Each command as a process, in seconds and as a multiple of its floor.

The floor is the import of the libraries that it needs, plus the same command in a warm process.
"""

import subprocess
import sys
import time
from itertools import count

import numpy as np
import polars as pl
from click.testing import CliRunner

from mpcloop.cli import main
from mpcloop.store import Store
from tests.benchmarks.width.problems import DT, SIZES, problem_with, write_problem
from tests.benchmarks.width.runs import run_of
from tests.benchmarks.width.tables import print_table, print_wide_gaps
from tests.servers import MPCLOOP

ROWS, VERSIONS = 10_000, 100  # of the small inputs
STATING, SOLVING, PLOTTING = "click, casadi", "click, casadi, numba", "matplotlib.figure"
# What numba does before it runs its first function, even one from its cache.
NUMBA_START = "numba.core.registry.cpu_target.target_context.refresh()"


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def run(*argv):
    subprocess.run(list(map(str, argv)), check=True, capture_output=True)


def run_here(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == 0, result.output


def importing(libraries):
    code = f"import {libraries}; {NUMBA_START if 'numba' in libraries else ''}"
    return min(seconds(lambda: run(sys.executable, "-c", code)) for _ in range(2))


def cases(folder, size):
    """Return each command's libraries, and a function that gives its arguments."""
    times, problem, fresh = 1 if size == "small" else 10, problem_with("plain", "small"), count()
    small, sized = write_problem(folder, "plain", "small"), write_problem(folder, "plain", size)
    log, store = folder / f"{size}.csv", ("--store", folder / f"{size}.db")
    states, actions = run_of(problem, ROWS * times)
    columns = {"x[0]": states[:, 0], "x[1]": states[:, 1], "u": actions[:, 0]}
    pl.DataFrame({"time": DT * np.arange(len(states)), **columns}).write_csv(log)
    run_here("import", small, log, *store)
    with Store(str(store[1])) as opened:
        group = opened.group(problem.build().schema)
        for gain in np.linspace(0.9, 1.1, VERSIONS * times):
            group.put({"gain": gain})

    def new(suffix):
        return folder / f"{size}-{next(fresh)}{suffix}"

    training = "example:pendulum", "--env", "Pendulum-v1", "--score", 0, "--episode-steps", 100
    return {
        "`check`": (SOLVING, lambda: ("check", sized)),
        "`import`": (f"{STATING}, polars", lambda: ("import", small, log, "--store", new(".db"))),
        "`export`": (f"{STATING}, polars", lambda: ("export", small, new(".csv"), *store)),
        "`theta list`": (STATING, lambda: ("theta", "list", small, *store)),
        "`fit`": (
            f"{SOLVING}, polars, scipy.optimize, {PLOTTING}",
            lambda: ("fit", small, log, "--plot", new(".png")),
        ),
        "`assess`": (
            f"{SOLVING}, polars, scipy.stats, {PLOTTING}",
            lambda: ("assess", small, log, "--out", new(".html")),
        ),
        "`train`": (
            f"{SOLVING}, gymnasium, scipy.optimize, {PLOTTING}",
            lambda: ("train", *training, "--episodes", times, "--out", new("")),
        ),
    }


def start_up(lab):
    """Return the seconds and the floor of the commands that take no input of any size."""

    def up():
        started.append(lab.solver("example:home", command="up"))

    started, ready = [], []
    for _ in range(3):
        ready.append(seconds(up))
        started.pop().kill()
    asked = min(seconds(lambda: run(*MPCLOOP, "--help")) for _ in range(3))
    return {
        "`--help`": ([asked], [importing("click")]),
        "`up example:home`, until ready": (
            [min(ready)],
            [importing(f"{SOLVING}, grpc, fastapi, uvicorn, redis")],
        ),
    }


def commands(lab):
    found, sized = start_up(lab), [cases(lab.folder, size) for size in SIZES]
    for name, (libraries, arguments) in sized[0].items():
        run_here(*arguments())  # loads and compiles all that it needs
        imports, pair = importing(libraries), [case[name][1] for case in sized]
        floors = [imports + seconds(lambda given=given: run_here(*given())) for given in pair]
        found[name] = (
            [seconds(lambda given=given: run(*MPCLOOP, *given())) for given in pair],
            floors,
        )
    rows = {
        name: {"seconds": times, "floor": floors, "gap": np.divide(times, floors)}
        for name, (times, floors) in found.items()
    }
    print_table("Command", rows, 2)
    print_wide_gaps({name: {"command": row["gap"]} for name, row in rows.items()})
