"""The quadrotor benchmark as a problem file, for service.py to serve."""

import numpy as np

from mpcloop import Problem
from tests.benchmarks.problems import quadrotor

b, none = quadrotor(), np.zeros(0)
problem = Problem(b.name, horizon=b.horizon)
x, theta = problem.state("x", size=12), problem.learnable("theta", b.theta)
u = problem.action("u", size=4, bounds=(b.u_min, b.u_max), guess=b.u_guess)
problem.step(x=b.dynamics(x, u, none, theta))
problem.cost(stage=b.stage_cost(x, u, none, theta))
problem.terminal_cost(end=b.terminal_cost(x, theta))


def states(count):
    rng = np.random.default_rng(0)
    return np.array([b.sample_state(rng) for _ in range(count)])
