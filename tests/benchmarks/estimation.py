"""What estimation costs a step, and what learning gains on the Temperature Control Lab."""

import time

import numpy as np

from mpcloop import Loop
from mpcloop.control import Controller, Memory
from mpcloop.examples import heaters

STEPS, SEEDS = 240, 5
TRUE = {"gain": [200 / 5720, 100 / 5720], "loss": 0.05, "exchange": 0.01, "lag": 140}


def cost(controller, theta, seed):
    """Return the mean cost once the lab has warmed up, without exploration."""
    lab, memory, costs = heaters.Plant(seed), Memory(), []
    for _ in range(2 * STEPS):
        decision = controller.observe(lab.state, lab.forecast(15), memory, theta)
        memory = decision.memory
        costs.append(lab.step(decision.action))
    return np.mean(costs[heaters.HOLD :])


def learn(seed):
    with Loop(heaters.problem, seed=seed) as loop:
        lab, plant = heaters.Plant(seed), loop.plant()
        for _ in range(STEPS):
            lab.step(plant.step(measurement=lab.state, forecast=lab.forecast(15)).action)
        started = time.process_time()
        loop.learn()
        return loop.theta, time.process_time() - started


def time_steps(controller):
    lab, memory, spent = heaters.Plant(0), Memory(), []
    for _ in range(2000):
        rows, start = lab.forecast(15), time.process_time()
        decision = controller.observe(lab.state, rows, memory)
        middle = time.process_time()
        controller.step(decision.memory.estimate.state, rows, memory)
        spent.append((middle - start, time.process_time() - middle))
        memory = decision.memory
        lab.step(decision.action)
    medians = 1e6 * np.median(spent, axis=0)
    print("µs a step: {:.0f} from measurements, {:.0f} from a state".format(*medians))


if __name__ == "__main__":
    np.set_printoptions(suppress=True)
    controller = Controller(heaters.problem)
    initial = controller.schema.theta_initial
    true = controller.schema.theta.vector(TRUE, initial)
    time_steps(controller)
    for seed in range(SEEDS):
        theta, seconds = learn(seed)
        costs = [cost(controller, values, 100 + seed) for values in (initial, theta, true)]
        line = "guessed {:.3f}, learned {:.3f}, true model {:.3f}".format(*costs)
        print(f"seed {seed}: {line}; {seconds:.1f} CPU s; θ {theta.round(4)}")
