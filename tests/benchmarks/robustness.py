"""How often the engine solves the hard problems from the cold guess, and how fast beside IPOPT.

python -m tests.benchmarks.robustness [--states 1000]
"""

import argparse
import contextlib
import io
import time

import numpy as np

from mpcloop import Solver
from tests.benchmarks.entrants import as_problem
from tests.benchmarks.hard_problems import HARD
from tests.benchmarks.oracle import Oracle

RACED = 40  # states on which IPOPT is timed too


def seconds(solve, state):
    start = time.thread_time()
    with contextlib.suppress(RuntimeError), contextlib.redirect_stderr(io.StringIO()):
        solve(state)
    return time.thread_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--states", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=7)
    args = parser.parse_args()
    for name, make in HARD.items():
        b, rng = make(), np.random.default_rng(args.seed)
        solver, oracle = Solver(as_problem(b)), Oracle(b, 1e-6)
        states = [b.sample_state(rng) for _ in range(args.states)]
        solved = np.mean([solver.solve(state).ok for state in states])
        times = [(seconds(solver.solve, x), seconds(oracle.solve, x)) for x in states[:RACED]]
        ours, theirs = np.median(times, axis=0) * 1e6
        print(f"{name:12} {solved:.1%} solved, {ours:.0f} µs, IPOPT {theirs / ours:.0f}× that")


if __name__ == "__main__":
    main()
