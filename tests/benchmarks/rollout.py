"""Rollout: its time against one relaxed solve, its cost against mixed-integer MPC, and spiders.

python -m tests.benchmarks.rollout [time] [cost] [spiders]
"""

import sys
import time

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

from mpcloop import Rollout, Solver, engine
from mpcloop.examples import heat_pumps, spiders


def exact_plan(state, forecast, leak=heat_pumps.LEAK):
    """Solve the heat pumps' mixed-integer program with HiGHS. Return its plan and its value."""
    houses, horizon = len(state), len(forecast)
    power, lag = heat_pumps.powers(houses), np.subtract.outer(range(horizon), range(horizon))
    decay = np.tril((1 - leak) ** lag)
    unheated = np.outer((1 - leak) * decay[:, 0], state) + (decay @ forecast[:, :1]) * leak
    heating, size = np.kron(decay, np.diag(heat_pumps.HEAT * power)), houses * horizon
    feeder = np.c_[np.kron(np.eye(horizon), power), np.zeros((horizon, size))]
    result = milp(
        np.r_[0.25 * np.kron(forecast[:, 1], power), np.ones(size)],
        integrality=np.repeat([1, 0], size),
        bounds=Bounds(0, np.repeat([1, np.inf], size)),
        constraints=[
            LinearConstraint(np.c_[heating, np.eye(size)], lb=20 - unheated.ravel()),
            LinearConstraint(np.c_[heating, -np.eye(size)], ub=23 - unheated.ravel()),
            LinearConstraint(feeder, ub=heat_pumps.feeder(houses) + 1e-9),
        ],
        options={"mip_rel_gap": 0},
    )
    return result.x[:size].round().reshape(horizon, houses), result.fun


def closed_loop(decide, seed, houses, horizon, steps):
    plant = heat_pumps.Plant(seed, houses)
    return sum(plant.step(decide(plant.state, plant.forecast(horizon))) for _ in range(steps))


def cost(horizon=6, steps=96, seeds=5):
    solver = Solver(heat_pumps.build(3, horizon))
    deciders = {
        "exact": lambda state, rows: exact_plan(state, rows)[0][0],
        "rollout": lambda state, rows: solver.solve(state, forecast=rows).action,
    }
    exact, rollout = (
        np.array([closed_loop(decide, seed, 3, horizon, steps) for seed in range(seeds)])
        for decide in deciders.values()
    )
    excess = 100 * (rollout / exact - 1)
    print(
        f"3 pumps, horizon {horizon}: {100 * (rollout.sum() / exact.sum() - 1):+.2f}% on the exact"
    )
    print(f"  mixed-integer MPC's closed-loop cost; by seed {excess.round(2)}")


def timing(steps=96):
    solvers = {"relaxed": engine.Solver(heat_pumps.problem), "rollout": Solver(heat_pumps.problem)}
    for start in ("cold", "warm"):
        plant, last, seconds = heat_pumps.Plant(0), dict.fromkeys(solvers), []
        for _ in range(steps):
            rows = plant.forecast(solvers["rollout"].schema.horizon)
            for name, solver in solvers.items():
                warm, began = last[name] if start == "warm" else None, time.process_time()
                last[name] = solver.solve(plant.state, forecast=rows, warm=warm)
                seconds.append(time.process_time() - began)
                assert last[name].ok, (name, last[name].status)
            plant.step(last["rollout"].action)
        relaxed, rollout = np.median(np.reshape(seconds, (-1, 2)), axis=0) * 1e3
        print(f"15 pumps, {start}: {rollout:.2f} ms, {rollout / relaxed:.1f} relaxed solves")


def hunt_steps(hunt, policy, state, seed):
    rng, steps, done = np.random.default_rng(seed), 0, False
    while not done:
        state, _, done = hunt.step(state, policy(state), rng)
        steps += 1
    return steps


def hunts(count=30, samples=8):
    """Return the steps that greedy and rollout take, and rollout's evaluations in a step."""
    hunt, steps = spiders.Hunt(20, 20), []
    for seed in range(count):
        rng = np.random.default_rng([1, seed])
        team, flies = rng.integers(8, 13, (15, 2)), rng.integers(0, 20, (3, 2))
        state = tuple(map(tuple, team.tolist())), tuple(map(tuple, flies.tolist()))
        options = [spiders.MOVES] * 15
        rollout = Rollout(hunt.step, spiders.greedy, options, 60, samples=samples, seed=seed + 1)
        steps.append([hunt_steps(hunt, p, state, seed) for p in (spiders.greedy, rollout)])
    return np.array(steps), rollout.evaluations


def catching():
    steps, evaluations = hunts()
    (greedy, rollout), saved = steps.mean(axis=0), steps[:, 0] - steps[:, 1]
    error = saved.std(ddof=1) / np.sqrt(len(saved))
    print(f"15 spiders: greedy {greedy:.1f} steps, rollout {rollout:.1f}", end="")
    print(f" ({saved.mean():.1f} ± {error:.1f} fewer), {evaluations} evaluations a step")


if __name__ == "__main__":
    parts = {"time": timing, "cost": cost, "spiders": catching}
    for name in sys.argv[1:] or parts:
        parts[name]()
