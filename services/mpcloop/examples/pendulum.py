"""Gymnasium's Pendulum-v1: swing up with too little torque, and balance.

The model's mass and length are both half of the true ones. The plant is the environment itself:

    mpcloop train example:pendulum --env Pendulum-v1
"""

import math

import casadi as ca

from mpcloop.problem import Array, Problem

GRAVITY, DT = 10.0, 0.05

problem = Problem("pendulum", horizon=40, dt=DT)
angle, speed = problem.state("angle", periodic=True), problem.state("speed")  # 0 is upright
torque = problem.action("torque", bounds=(-2, 2), explore=0.2)
mass = problem.learnable("mass", 0.5, bounds=(0.1, 10))
length = problem.learnable("length", 0.5, bounds=(0.1, 10))

faster = speed + DT * (1.5 * GRAVITY / length * ca.sin(angle) + 3 * torque / (mass * length**2))
problem.step(angle=angle + DT * faster, speed=faster)
# The environment charges the angle squared. The MPC's cost is like it, with a rounded ridge at the
# bottom; under a flat one, such as 1 − cos, hanging still would be a local minimum.
effort = 0.1 * speed**2 + 0.001 * torque**2
problem.cost(height=math.pi**2 * (1 - ca.sqrt(0.51 + ca.cos(angle) / 2)), effort=effort)
problem.objective(ca.atan2(ca.sin(angle), ca.cos(angle)) ** 2 + effort)


def observe(observation: Array) -> list[float]:
    cosine, sine, rate = observation
    return [math.atan2(sine, cosine), rate]
