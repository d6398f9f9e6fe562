"""The figures of docs/methods.md. Each θ is scored frozen, as in learn.py.

    python -m tests.benchmarks.methods FIGURE

steps      q-learning and policy-gradient on Linear and Battery, with CPU seconds
episodes   bayesian on Battery, for 60 episodes of 200 steps
pendulum   `mpcloop train` on Pendulum-v1, against the MPC with the true values
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from mpcloop import Loop
from mpcloop.cli.environment import Environment
from mpcloop.examples import pendulum
from tests.benchmarks.learn import TASKS, learn, score


def steps(args):
    for method in args.methods or ["fit", "q-learning", "policy-gradient"]:
        for name, count in (("Linear", 5000), ("Battery", 12_000)):
            runs = [learn(TASKS[name], seed, method, count) for seed in args.seeds]
            report(f"{method} on {name}, {count} steps", runs)


def episodes(args):
    for method in args.methods or ["bayesian"]:
        report(f"{method} on Battery", [episodic(method, seed) for seed in args.seeds])


def episodic(method, seed):
    task = TASKS["Battery"]
    problem = task.problem()
    problem.learn_corrections()
    with Loop(problem, method, seed) as loop:
        link, start = loop.plant(), time.process_time()
        for episode in range(60):
            plant, cost = task.plant(1000 * seed + episode), None
            for _ in range(200):
                cost = plant.step(link.step(plant.state, cost=cost).action)
            link.end(plant.state, cost=cost)
            loop.learn()
        seconds = time.process_time() - start
        return score(task, problem, loop.theta), seconds


def swing(args):
    print(f"true values: {mean_return({'mass': 1, 'length': 1}):.1f}")
    for method in args.methods or ["twin"]:
        for wrong in (0.5, 1.5):
            before = mean_return({"mass": wrong, "length": wrong})
            after = [mean_return(trained(wrong, method, seed)) for seed in args.seeds]
            print(
                f"{method} from {wrong}: {before:.1f} to", *(f"{r:.1f}" for r in after), flush=True
            )


def trained(wrong, method, seed):
    source = Path(pendulum.__file__).read_text("utf-8").replace('", 0.5, ', f'", {wrong}, ')
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "swing.py")
        file.write_text(source, "utf-8")
        flags = f"--env Pendulum-v1 --method {method} --seed {seed} --score 0".split()
        command = [sys.executable, "-m", "mpcloop", "train", file, *flags, "--out", folder]
        subprocess.run(command, check=True, capture_output=True)
        return json.loads(Path(folder, "theta.json").read_bytes())["theta"]


def mean_return(theta):
    """Over 100 episodes that training never meets."""
    with Loop(pendulum.problem) as loop:
        loop.group().put(theta)
        loop.refresh()
        environment = Environment("Pendulum-v1", loop.schema, vars(pendulum), None)
        plant = loop.plant(explore=False)
        return np.mean([environment.run(plant, 10**8 + i).total_reward for i in range(100)])


def report(title, runs):
    costs, seconds = zip(*runs, strict=True)
    print(
        f"{title}:", *(f"{c:.4g}" for c in costs), f"(at most {max(seconds):.1f} CPU s)", flush=True
    )


def main():
    figures = {"steps": steps, "episodes": episodes, "pendulum": swing}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figure", choices=figures)
    parser.add_argument("--methods", nargs="+")
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    args = parser.parse_args()
    figures[args.figure](args)


if __name__ == "__main__":
    main()
