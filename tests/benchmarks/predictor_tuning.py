"""The kiln's mean stage cost under fitted predictors, and under one that the learner has tuned.

python -m tests.benchmarks.predictor_tuning [SEEDS]

All learn from the same 1,000 steps of random burner settings, and are scored on 2,000 other steps.
"""

import runpy
import sys
import time

import numpy as np

from mpcloop import Loop
from mpcloop.examples import kiln
from tests.predictor.plants import mean_cost, shadow

ROUNDS = 2


def learned(problem, method, rounds, seed):
    with Loop(problem, method, seed) as loop:
        shadow(loop, kiln.Plant(seed), np.random.default_rng(seed).uniform(0.1, 0.75, (1000, 2)))
        for _ in range(rounds):
            loop.learn()
            group = loop.group()
            if group.head().candidate:  # no plant is there to serve the probation
                group.promote(group.head(), "tuned on logs")
        return mean_cost(loop, kiln.Plant(1000 + seed), 2000)


def main(seeds):
    cautious = runpy.run_path(kiln.__file__)["problem"]
    cautious.predict(past=3, quantile=0.1)
    print(f"{'seed':>4}{'least squares':>15}{'quantile 0.1':>15}{'tuned':>10}{'CPU s':>8}")
    for seed in range(seeds):
        plain, quantile = (learned(problem, "fit", 1, seed) for problem in (kiln.problem, cautious))
        started = time.process_time()
        tuned = learned(kiln.problem, "twin", ROUNDS, seed)
        spent = time.process_time() - started
        print(f"{seed:4}{plain:15.3f}{quantile:15.3f}{tuned:10.3f}{spent:8.0f}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 3)
