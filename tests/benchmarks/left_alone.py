"""Can learning be left alone with a plant? Every θ is scored as in learn.py.

    python -m tests.benchmarks.left_alone FIGURE

long      50,000 steps: how far above its best does each method end?
optimum   started at the optimum: is a worse θ ever promoted?
weather   is a good θ rolled back when the weather changes?
"""

import argparse
from itertools import product

import numpy as np

from mpcloop import Loop
from mpcloop.store import Outcome
from tests.benchmarks import plants
from tests.benchmarks.learn import TASKS, score

METHODS = ["twin", "fit", "q-learning", "policy-gradient", "bayesian"]
RUNS = 20


class Run:
    def __init__(self, name, seed, method, plant=None):
        self.task = TASKS[name]
        self.problem = self.task.problem()
        self.problem.learn_corrections()
        self.loop = Loop(self.problem, method=method, seed=seed)
        self.link, self.plant, self.cost = self.loop.plant(), plant or self.task.plant(seed), None

    def drive(self, steps):
        for _ in range(steps):
            forecast = self.task.forecast(self.plant)
            reply = self.link.step(self.plant.state, forecast=forecast, cost=self.cost)
            self.cost = self.plant.step(reply.action)

    def learn(self, rounds, steps):
        for _ in range(rounds):
            self.drive(steps)
            self.loop.learn()

    def start_at(self, theta):
        self.loop.group().put(theta)
        self.loop.refresh()

    def scores(self):
        """Score every version, oldest first."""
        versions = self.loop.group().history(1000)[::-1]
        return np.array([score(self.task, self.problem, v.theta) for v in versions])


def long(args):
    for method in args.methods or METHODS:
        for name in args.plants or ["Linear", "Battery"]:
            scores = [left_running(Run(name, seed, method)) for seed in range(args.runs or 3)]
            ends = (
                f"{last:.4g} ({last / min([*earlier, last]) - 1:+.1%})" for *earlier, last in scores
            )
            print(f"{method} on {name} ends at", *ends, "against its best", flush=True)


def left_running(run):
    """Return the score of each θ that was learned, in order. A trial is not one."""
    thetas = [run.loop.theta]
    for _ in range(25):
        run.learn(rounds=1, steps=2000)
        if not np.array_equal(thetas[-1], run.loop.theta):
            thetas.append(run.loop.theta)
    return [score(run.task, run.problem, theta) for theta in thetas]


def optimum(args):
    best = {
        "Quadratic": {},
        "Battery": {
            "correction.backoff.capacity": [0.243, 0.243],
            "correction.terminal_gradient": [-1.6],
        },
    }
    for method, name in product(args.methods or ["twin"], args.plants or best):
        worst = []
        for seed in range(args.runs or RUNS):
            run = Run(name, seed, method)
            run.start_at(best[name])
            run.learn(rounds=5, steps=400)
            scores = run.scores()[1:]
            worst.append(scores.max() / scores[0] - 1)
        harmed = sum(excess > 0.02 for excess in worst)
        print(
            f"{method} on {name}: {harmed} of {len(worst)} runs promoted a θ over 2% worse", end=" "
        )
        print(f"than {scores[0]:.4g} (the worst by {max(worst):.1%})", flush=True)


class ColdSpell(plants.Home):
    """From `cold` on, it is 8 degrees colder and power costs half as much again."""

    cold = False

    def forecast(self, horizon):
        rows = super().forecast(horizon)
        return rows * [1, 1.5] - [8, 0] if self.cold else rows


def weather(args):
    teacher = Run("Home", 100, "twin")
    teacher.learn(rounds=4, steps=500)
    head = teacher.loop.group().head()
    good = head.candidate or head.stable
    rolled_back = 0
    for seed in range(runs := args.runs or RUNS):
        run = Run("Home", seed, "fit", ColdSpell(seed))
        run.start_at(good.fitted)
        run.drive(500)
        group = run.loop.group()
        group.publish(group.head(), good.theta, good.fitted, "tuned", share=1.0)
        run.loop.refresh()
        run.plant.cold = True
        while (trial := run.loop.group().head().candidate) and trial.number == 2:
            run.learn(rounds=1, steps=50)
        rolled_back += any(d.outcome == Outcome.ROLLED_BACK for d in group.decisions())
    scores = (score(run.task, run.problem, theta) for theta in (good.theta, good.fitted))
    print("Home: a θ of {:.4g}, in place of {:.4g},".format(*scores), end=" ")
    print(f"was rolled back in {rolled_back} of {runs} runs")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", choices=["long", "optimum", "weather"])
    parser.add_argument("--plants", nargs="+", choices=TASKS)
    parser.add_argument("--methods", nargs="+", choices=METHODS)
    parser.add_argument("--runs", type=int, help="Seeds, from 0: 3 long runs, or 20 others")
    args = parser.parse_args()
    {"long": long, "optimum": optimum, "weather": weather}[args.trial](args)


if __name__ == "__main__":
    main()
