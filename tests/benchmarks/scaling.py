"""How the solver scales: threads, horizon, batch size, and the time to compile and to load.

python -m tests.benchmarks.scaling
"""

import dataclasses
import os
import subprocess
import sys
import tempfile
import time
import timeit
import tracemalloc

import numpy as np

from mpcloop import Problem, Solver
from tests.benchmarks.entrants import as_problem
from tests.benchmarks.problems import BENCHMARKS

FIRST_ACTION = """
import numpy as np
from mpcloop import Problem, Solver
from tests.benchmarks.entrants import as_problem
from tests.benchmarks.problems import BENCHMARKS
b = BENCHMARKS["{name}"]()
assert Solver(as_problem(b)).solve(b.sample_state(np.random.default_rng(0))).ok
"""


def best(call, repeat=5):
    return min(timeit.repeat(call, number=1, repeat=repeat))


def states_of(b, count):
    rng = np.random.default_rng(0)
    return np.array([b.sample_state(rng) for _ in range(count)])


def peak_bytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def threads(name, count):
    b = BENCHMARKS[name]()
    solver, states = Solver(as_problem(b)), states_of(b, count)
    one, two = (
        best(lambda n=n: solver.solve_batch(states, gradients=True, threads=n), 9) for n in (1, 2)
    )
    print(f"{name}, batch of {count}: two threads give {one / two:.2f}×")


def horizon(length):
    b = dataclasses.replace(BENCHMARKS["cartpole"](), horizon=length)
    problem, state = as_problem(b), states_of(b, 1)[0]
    solver = Solver(problem)
    iterations, memory = solver.solve(state).iterations, peak_bytes(lambda: Solver(problem))
    each = best(lambda: solver.solve(state)) / length / iterations * 1e9
    print(f"horizon {length}: {each:.0f} ns a stage and iteration, {memory / length:.0f} B a stage")


def batch(count):
    b = BENCHMARKS["cartpole"]()
    solver, states = Solver(as_problem(b)), states_of(b, count)

    def call():
        solver.solve_batch(states, gradients=True, threads=1)

    seconds, memory = best(call, 2) / count, peak_bytes(call) / count
    print(f"batch {count}: {seconds * 1e6:.1f} µs and {memory:.0f} B a sample")


def start_up(name):
    with tempfile.TemporaryDirectory() as cache:
        times = []
        for _ in range(2):
            start, code = time.perf_counter(), FIRST_ACTION.format(name=name)
            environment = os.environ | {"MPCLOOP_CACHE": cache}
            subprocess.run([sys.executable, "-c", code], env=environment, check=True)
            times.append(time.perf_counter() - start)
    print(f"{name}: a new process acts after {times[0]:.1f} s, or {times[1]:.1f} s from the cache")


def network():
    from torch import nn

    from mpcloop.torch import Network

    problem = Problem("network", horizon=20)
    x, u = problem.state("x", size=4), problem.action("u", bounds=(-1, 1))
    layers = nn.Linear(5, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 4)
    problem.step(x=x + 0.1 * Network(problem, "drift", nn.Sequential(*layers))(x, u))
    problem.cost(stage=x.T @ x + u**2)
    with tempfile.TemporaryDirectory() as os.environ["MPCLOOP_CACHE"]:
        start = time.thread_time()
        solver = Solver(problem)
    compiling = time.thread_time() - start
    solving = best(lambda: solver.solve(np.ones(4), gradients=True)) * 1e6
    print(f"two hidden layers of 32: {compiling:.0f} s to compile, {solving:.0f} µs with gradients")


if __name__ == "__main__":
    for problem, size in (("cartpole", 4096), ("quadrotor", 256), ("chain", 256)):
        threads(problem, size)
    for size in (20, 200, 2000):
        horizon(size)
    for size in (1000, 100_000):
        batch(size)
    for problem in ("cartpole", "chain"):
        start_up(problem)
    network()
