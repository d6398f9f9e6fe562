"""Time solvers side by side: median microseconds a problem, called from Python, on one core.

    python -m tests.benchmarks.race mpcloop fatrop [acados] [corrections] [--problems linear]

cold: sampled states, each from the cold guess. warm: a noisy closed loop, each solve started from
the one before. sens: warm, plus dV/dθ and du0/dθ. batch: 256 cold problems with those gradients.
Entrants take turns, so that a busy machine slows them alike, and each keeps its best round. The
ratios are to the first entrant. `corrections` is mpcloop with `learn_corrections()`.
"""

import argparse
import time
from collections import defaultdict

import numpy as np

from tests.benchmarks.entrants import ENTRANTS
from tests.benchmarks.problems import BENCHMARKS

JOBS = ("cold", "warm", "sens", "batch")
BATCH = 256


def one_round(b, solve, job, seed):
    """Return (median microseconds, failures)."""
    rng, times, failures = np.random.default_rng(seed), [], 0
    if job == "batch":
        states = np.array([b.sample_state(rng) for _ in range(BATCH)])
        start = time.thread_time()
        failures = solve(states)
        return (time.thread_time() - start) * 1e6 / BATCH, failures
    episodes, steps = (100, 1) if job == "cold" else (5, 30)
    for _ in range(episodes):
        state, ok = b.sample_state(rng), False
        for t in range(steps):
            if ok and hasattr(solve, "untimed"):
                solve.untimed()
            start = time.perf_counter()
            action, ok = solve(state, t, ok)
            if t or job == "cold":
                times.append(time.perf_counter() - start)
            failures += not ok
            state = b.dynamics(state, action, b.forecast(t)[0], b.theta).full().ravel()
            state += b.noise * rng.standard_normal(len(state))
    return float(np.median(times)) * 1e6, failures


def race(b, job, entrants, seed, rounds):
    ways, results = {name: ENTRANTS[name](b, job) for name in entrants}, defaultdict(list)
    for _ in range(rounds):
        for name in entrants:
            for solve in ways[name]:
                results[name].append(one_round(b, solve, job, seed))
    return {name: min(own) for name, own in results.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("entrants", nargs="+", choices=ENTRANTS)
    parser.add_argument("--problems", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    ratios = defaultdict(list)
    for name in args.problems:
        b = BENCHMARKS[name]()
        for job in args.jobs:
            results, cells = race(b, job, args.entrants, args.seed, args.rounds), []
            for entrant, (us, failures) in results.items():
                ratios[entrant, job].append(us / results[args.entrants[0]][0])
                failed = f", {failures} failed" if failures else ""
                cells.append(f"{entrant} {us:7.1f} ({ratios[entrant, job][-1]:.2f}×{failed})")
            print(f"{name:10}{job:6}", *cells, sep="  ", flush=True)
    for (entrant, job), values in ratios.items():
        if entrant != args.entrants[0]:
            print(f"geometric mean, {entrant} {job}: {np.exp(np.mean(np.log(values))):.2f}×")


if __name__ == "__main__":
    main()
