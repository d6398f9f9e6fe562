"""A task that ends at a goal. Each step costs 1 + 4·speed², so the way costs least at speed 0.5.

A learner that overlooked the goal would minimise the cost of a step instead, and crawl.
"""

from functools import cache

import numpy as np

from mpcloop import Loop, Problem, Solver

GOAL = 5.0


@cache
def errand():
    problem = Problem("errand", horizon=3)
    place, speed = problem.state("place"), problem.action("speed", bounds=(0.1, 1), explore=0.05)
    problem.step(place=place + speed)
    problem.cost(time=1 + 4 * speed**2)
    problem.learn_corrections()
    return problem


def travel(policy, rng):
    """Run one episode of `policy(state, last cost)`. Return the last state and all the costs."""
    place, costs = rng.uniform(0, 1, 1), []
    while place[0] < GOAL:
        (speed,) = policy(place, costs[-1] if costs else None)
        costs.append(1 + 4 * speed**2)
        place = place + speed + rng.normal(0, 0.02)
    return place, costs


def mean_total(policy):
    rng = np.random.default_rng(1000)
    return np.mean([sum(travel(policy, rng)[1]) for _ in range(50)])


def excess_after_learning(method, rounds, episodes):
    """Return how many times dearer the learned θ's errands are than those at speed 0.5."""
    rng, solver = np.random.default_rng(0), Solver(errand())
    with Loop(errand(), method) as loop:
        link = loop.plant()
        for _ in range(rounds):
            for _ in range(episodes):
                place, costs = travel(lambda x, cost: link.step(x, cost=cost).action, rng)
                link.end(place, cost=costs[-1], terminal=True)
            loop.learn()
        theta = loop.theta
    learned = mean_total(lambda x, _: solver.solve(x, theta=theta).action)
    return learned / mean_total(lambda x, _: [0.5])
