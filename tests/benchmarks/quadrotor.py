"""The quadrotor benchmark as a problem file, for service.py to serve."""

import numpy as np

from tests.benchmarks.entrants import as_problem
from tests.benchmarks.problems import quadrotor

b = quadrotor()
problem = as_problem(b)


def states(count):
    rng = np.random.default_rng(0)
    return np.array([b.sample_state(rng) for _ in range(count)])
