"""Small plants and helpers for the learning tests."""

from dataclasses import replace
from functools import cache

import numpy as np

from mpcloop import Problem, Solver
from mpcloop.control import Controller
from mpcloop.learning import Equations, Method, Proposal, Transitions


@cache
def tank():
    """A leaky tank that is cheapest at its lower limit, so that noise is what costs money."""
    problem = Problem("tank", horizon=5)
    level, inflow = problem.state("level"), problem.action("inflow", bounds=(0, 2), explore=0.05)
    keep = problem.learnable("keep", 0.85, bounds=(0.1, 1))
    problem.step(level=keep * level + inflow)
    problem.cost(pump=inflow + 0.1 * inflow**2)
    problem.prefer("enough", level >= 2, penalty=20)
    problem.learn_corrections()
    return problem


@cache
def strict_tank():
    problem = Problem("strict", horizon=5)
    level, inflow = problem.state("level"), problem.action("inflow", bounds=(0, 2))
    problem.step(level=0.8 * level + inflow)
    problem.cost(pump=inflow)
    problem.require("enough", level >= 2, level >= 2 + problem.learnable("margin", 0.3))
    return problem


class Tank:
    def __init__(self, seed, keep=0.8, noise=0.1, memory=0.0):
        self.rng, self.keep, self.noise, self.memory = (
            np.random.default_rng(seed),
            keep,
            noise,
            memory,
        )
        self.state, self.push, self.draw = np.array([2.2]), 0.0, 0.0

    def step(self, action):
        (level,), (inflow,) = self.state, action
        shock = self.noise * np.sqrt(1 - self.memory**2) * self.rng.standard_normal()
        self.push = self.memory * self.push + shock
        self.state = np.array([self.keep * level + inflow + self.push - self.draw])
        return inflow + 0.1 * inflow**2 + 20 * max(0, 2 - level)


def tank_theta(backoff, keep=0.8):
    schema = tank().build().schema
    (name,) = (name for name, learnable in schema.learnables.items() if learnable.limit)
    return schema.theta.vector({"keep": keep, name: [backoff]}, schema.theta_initial)


BEST_BACKOFF = 0.23  # 20·P(w < −b) = 0.2·(1 + 0.2·0.45), for w of deviation 0.1


@cache
def equations_of(problem):
    return Equations(Controller(problem))


def true_cost(problem, theta, make_plant, steps=300, plants=32):
    """Return the mean stage cost of a frozen θ on fresh plants."""
    solver, fleet, total = Solver(problem), [make_plant(1000 + i) for i in range(plants)], 0.0
    for step in range(20 + steps):
        solution = solver.solve_batch(np.array([plant.state for plant in fleet]), theta=theta)
        assert solution.ok.all()
        costs = [plant.step(action) for plant, action in zip(fleet, solution.action, strict=True)]
        total += sum(costs) * (step >= 20)
    return total / steps / plants


class Driver:
    """Steps a simulated plant through a link, and reports each cost with the next state."""

    def __init__(self, link, plant):
        self.link, self.plant, self.cost = link, plant, None

    def run(self, steps):
        for _ in range(steps):
            self.reply = self.link.step(self.plant.state, cost=self.cost)
            self.cost = self.plant.step(self.reply.action)


def proposing(theta, trial=False):
    class Fixed(Method):
        def propose(self, lesson):
            return Proposal(theta, lesson.fitted, trial=trial)

    return Fixed


def transitions(states, actions, costs=None, **columns):
    """Return one episode through these n + 1 states."""
    count = len(actions)
    states, actions = np.reshape(states, (count + 1, -1)), np.reshape(actions, (count, -1))
    data = Transitions(
        state=states[:-1],
        action=actions,
        previous_action=np.vstack([actions[:1] * np.nan, actions[:-1]]),
        forecast=np.zeros((count, 1, 0)),
        constants=np.zeros((count, 0)),
        next_state=states[1:],
        cost=np.full(count, np.nan) if costs is None else np.array(costs, float),
        terminal=np.zeros(count, bool),
        last=np.zeros(count, bool),
        episode=np.zeros(count, np.uint64),
        step=np.arange(count),
        time=np.arange(count, dtype=float),
        version=np.zeros(count, np.int32),
    )
    return replace(data, **columns)


def logged(plant, steps, level=2.2, explore=0.05, change=None):
    """Return a tank's transitions under a plain feedback law. `change(step)` may alter it."""
    rng, states, actions, costs = np.random.default_rng(99), [plant.state], [], []
    for step in range(steps):
        if change:
            change(step)
        actions.append(np.clip(level - 0.8 * plant.state + explore * rng.standard_normal(), 0, 2))
        costs.append(plant.step(actions[-1]))
        states.append(plant.state)
    return transitions(states, actions, costs)
