"""How long `mpcloop import` and `export` take, as commands, on a long log.

python -m tests.benchmarks.logs [ROWS]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from tests.logs import samples


def run(label, *words):
    started, before = time.perf_counter(), os.times()
    command = [sys.executable, "-m", "mpcloop", words[0], samples.__file__, *map(str, words[1:])]
    said = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    cpu = sum(os.times()[2:4]) - sum(before[2:4])
    print(f"{label:24}{time.perf_counter() - started:8.1f}{cpu:8.1f}  {said.splitlines()[-1]:.34}")


def main(count, folder):
    random = np.random.default_rng(0)
    seconds = 900 * np.arange(count) + random.integers(-20, 20, count) + 10**9
    columns = {name: random.uniform(0, 30, count).round(2) for name in samples.HEADER[1:]}
    frame = pl.DataFrame({"time": pl.from_epoch(pl.Series(seconds)), **columns})
    frame.write_csv(folder / "clean.csv")
    german = {"separator": ";", "decimal_comma": True, "datetime_format": "%d.%m.%Y %H:%M:%S"}
    frame.write_csv(folder / "semicolons.csv", **german)
    print(f"{count:,} rows".ljust(24) + f"{'seconds':>8}{'CPU':>8}")
    store = "--store", folder / "store.db"
    run("import CSV", "import", folder / "clean.csv", *store)
    run("the same again", "import", folder / "clean.csv", *store)
    run("import decimal commas", "import", folder / "semicolons.csv", *store, "--group", "commas")
    for kind in ("csv", "parquet", "xlsx"):
        run(f"export {kind}", "export", folder / f"out.{kind}", *store)
        run(f"import that {kind}", "import", folder / f"out.{kind}", *store, "--group", kind)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000, Path(scratch))
