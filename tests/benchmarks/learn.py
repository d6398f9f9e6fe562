"""Learn on a benchmark plant through mpcloop's public API, then score the frozen θ.

python -m tests.benchmarks.learn [--plants Linear Home] [--method twin] [--seeds 0 1] [--steps N]

A round of learning follows each tenth of the steps. The scalar plants are scored exactly, by their
discounted cost on a grid. The others are scored by their mean stage cost on `Plant(1000)`, over
20,000 steps after 200 discarded ones, with no exploration.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass

import casadi as ca
import numpy as np

from mpcloop import Loop, Problem, Solver
from tests.benchmarks import plants, scalar_truth


def linear() -> Problem:
    problem = Problem("linear", horizon=10, discount=0.9)
    x, u = problem.state("x", size=2), problem.action("u", bounds=(-1, 1), explore=0.1)
    a, b = problem.learnable("A", [[1, 0.25], [0, 1]]), problem.learnable("B", [0.0312, 0.25])
    problem.step(x=a @ x + b * u)
    problem.cost(stage=ca.sumsqr(x) / 2 + u**2 / 4)
    problem.terminal_cost(end=ca.bilin(ca.DM([[3.38202, 1.43677], [1.43677, 2.49931]]), x, x))
    problem.prefer("box", x[0] >= 0, x[0] <= 1, x[1] >= -1, x[1] <= 1, penalty=50)
    return problem


def scalar(name: str) -> Problem:
    problem = Problem(name, horizon=10, discount=scalar_truth.PROBLEMS[name].gamma)
    s, a = problem.state("s"), problem.action("a", bounds=(-0.25, 0.25), explore=0.025)
    problem.step(s=s + a)
    if name == "quadratic":
        problem.cost(stage=a**2 + (s - 0.5) ** 2)
    elif name == "absolute":
        problem.cost(stage=ca.fabs(a) + ca.fabs(s - 0.5))
    else:
        problem.cost(bill=ca.fmax(a, 2 * a))
        problem.prefer("capacity", s >= 0, s <= 1, penalty=100)
    return problem


def positive(problem: Problem, **initial: float) -> list:
    return [problem.learnable(k, v, bounds=(v / 10, v * 10)) for k, v in initial.items()]


def home() -> Problem:
    problem = Problem("home", horizon=24, dt=0.5)
    room, wall, floor = (problem.state(name) for name in ("room", "wall", "floor"))
    power = problem.action("power", bounds=(0, 3), explore=0.15)
    outdoor, price = problem.forecast("outdoor"), problem.forecast("price")
    a, b, c, d, e = positive(problem, a=0.5, b=0.8, c=0.06, d=0.12, e=3.2)
    to_wall, from_floor = a * (room - wall), b * (floor - room)
    problem.ode(
        room=(from_floor - to_wall - c * (room - outdoor)) / 2,
        wall=(to_wall - d * (wall - outdoor)) / 12,
        floor=((e + 0.06 * outdoor) * power - from_floor) / 4,
    )
    problem.cost(bill=0.5 * price * power)
    problem.prefer("comfort", room >= 20, room <= 23, penalty=1)
    return problem


def evaporator() -> Problem:
    problem = Problem("evaporator", horizon=10, dt=1.0)
    x2, p2 = problem.state("X2"), problem.state("P2")
    p100, f200 = (problem.action(name, bounds=(100, 400), explore=15) for name in ("P100", "F200"))
    h, u, f1, x1 = positive(problem, h=0.16, U=6.84, F1=10, X1=5)
    t2 = 0.5616 * p2 + 0.3126 * x2 + 48.43
    q100 = h * (f1 + 50) * (0.1538 * p100 + 90 - t2)
    q200 = u * (0.507 * p2 + 30) / (1 + u / (0.14 * f200))
    f4 = (q100 - 0.07 * f1 * (t2 - 40)) / 38.5
    problem.ode(X2=(f1 * x1 - (f1 - f4) * x2) / 20, P2=(f4 - q200 / 38.5) / 4)
    problem.cost(running=10.09 * (f1 - f4 + 50) + 600 * q100 / 36.6 + 0.6 * f200)
    problem.prefer("limits", x2 >= 25, x2 <= 100, p2 >= 40, p2 <= 80, penalty=1000)
    return problem


@dataclass(frozen=True)
class Task:
    plant: type[plants.Plant]
    problem: Callable[[], Problem]
    horizon: int
    steps: int
    target: float

    def forecast(self, plant: plants.Plant) -> np.ndarray | None:
        rows = plant.forecast(self.horizon)
        return rows if rows.size else None


TASKS = {
    "Linear": Task(plants.Linear, linear, 10, 200, 0.030),
    "Quadratic": Task(plants.Quadratic, lambda: scalar("quadratic"), 10, 2000, 0.2655),
    "Absolute": Task(plants.Absolute, lambda: scalar("absolute"), 10, 2000, 1.63),
    "Battery": Task(plants.Battery, lambda: scalar("battery"), 10, 2000, 0.83),
    "Home": Task(plants.Home, home, 24, 2000, 0.0680),
    "Evaporator": Task(plants.Evaporator, evaporator, 10, 2000, 6390),
}


def score(task: Task, problem: Problem, theta=None, steps: int = 20_000) -> float:
    solver = Solver(problem)
    if truth := scalar_truth.PROBLEMS.get(task.plant.__name__.lower()):
        grid = scalar_truth.Grid(0.005)
        actions = [solver.solve([s], theta=theta).action[0] for s in grid.s]
        return scalar_truth.evaluate(truth, grid, np.array(actions))
    plant, costs = task.plant(1000), []
    for _ in range(200 + steps):
        solution = solver.solve(plant.state, forecast=task.forecast(plant), theta=theta)
        if not solution.ok:
            return np.inf
        costs.append(plant.step(solution.action))
    return float(np.mean(costs[200:]))


def learn(task: Task, seed: int, method: str = "twin", steps: int | None = None):
    """Return (the learned θ's score, CPU seconds spent learning)."""
    problem, plant, cost, steps = task.problem(), task.plant(seed), None, steps or task.steps
    problem.learn_corrections()
    with Loop(problem, method=method, seed=seed) as loop:
        link, start = loop.plant(id="bench"), time.process_time()
        for step in range(1, steps + 1):
            cost = plant.step(
                link.step(plant.state, forecast=task.forecast(plant), cost=cost).action
            )
            if step % (steps // 10) == 0:
                loop.learn()
        seconds, theta = time.process_time() - start, loop.theta
    return score(task, problem, theta), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plants", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--method", default="twin")
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--steps", type=int)
    args = parser.parse_args()
    for name in args.plants:
        costs, cpu = zip(
            *(learn(TASKS[name], s, args.method, args.steps) for s in args.seeds), strict=True
        )
        print(f"{name:11} target {TASKS[name].target:<7}", *(f"{c:.4g}" for c in costs), end=" ")
        print(f"(at most {max(cpu):.0f} CPU s)", flush=True)


if __name__ == "__main__":
    main()
