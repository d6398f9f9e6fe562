"""How long `mpcloop import` and `export` take, as commands, in CPU seconds and peak memory.

python -m tests.benchmarks.logs [short|long|wide ...]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from mpcloop.cli.loading import load_problem
from mpcloop.logs.columns import logged_labels
from tests.logs import samples

WIDE = """
from mpcloop import Problem
problem = Problem("wide", horizon=24, dt=0.25)
x, u = problem.state("x", size=60), problem.action("u", size=10)
w = problem.forecast("w", size=30)
problem.step(x=0.9 * x + u[0] + w[0])
problem.cost(error=x.T @ x + u.T @ u)
"""
SIZES = {"short": 10_000, "long": 1_000_000, "wide": 100_000}


def measure(name, folder):
    file = samples.__file__
    if name == "wide":
        file = folder / "wide.py"
        file.write_text(WIDE)

    def run(label, verb, path, group="default"):
        command = [sys.executable, "-m", "mpcloop", verb, file, folder / path]
        command += ["--store", folder / "store.db", "--group", group]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
            said = child.stdout.read().splitlines()[-1]
            used = os.wait4(child.pid, 0)[2]
        cpu, memory = used.ru_utime + used.ru_stime, used.ru_maxrss / 1024
        print(f"{label:24}{cpu:8.1f}{memory:8.0f}  {said:.34}", flush=True)

    random, count = np.random.default_rng(0), SIZES[name]
    seconds = 900 * np.arange(count) + random.integers(-20, 20, count) + 10**9
    labels = [*logged_labels(load_problem(str(file)).build().schema), "cost"]
    columns = {label: random.uniform(0, 30, count).round(2) for label in labels}
    frame = pl.DataFrame({"time": pl.from_epoch(pl.Series(seconds)), **columns})
    frame.write_csv(folder / "clean.csv")
    german = {"separator": ";", "decimal_comma": True, "datetime_format": "%d.%m.%Y %H:%M:%S"}
    frame.write_csv(folder / "semicolons.csv", **german)
    print(f"{count:,} × {frame.width}".ljust(24) + f"{'CPU s':>8}{'MiB':>8}")
    run("import CSV", "import", "clean.csv")
    run("the same again", "import", "clean.csv")
    run("import decimal commas", "import", "semicolons.csv", "commas")
    for kind in ("csv", "parquet", "xlsx"):
        run(f"export {kind}", "export", f"out.{kind}")
        run(f"import that {kind}", "import", f"out.{kind}", kind)


if __name__ == "__main__":
    for size in sys.argv[1:] or SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            measure(size, Path(scratch))
