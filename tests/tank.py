"""A small problem with one of everything that a controller has to handle.

A level above 2.2 cannot be brought under the hard limit in time. A negative price makes the cost
NaN, so that even the least violation has no solution.
"""

import casadi as ca

from mpcloop import Problem

problem = Problem("tank", horizon=6)
level, target = problem.state("level"), problem.constant("target")
price, supply = problem.forecast("price"), problem.forecast("supply")
flow = problem.action("flow", bounds=(0, supply), max_change=0.5, explore=0.05, safe=0.25)
gain = problem.learnable("gain", 1.0, bounds=(0.1, 10))
weight = problem.learnable("weight", 1.0, bounds=(-1, 10))
problem.step(level=level + gain * flow - 0.2)
problem.cost(error=ca.sqrt(weight) * (level - target) ** 2, bill=ca.sqrt(price) * flow**2)
problem.require("overflow", level <= 2)

CALM, BROKEN = [[1.0, 1.0]], [[-1.0, 1.0]]
