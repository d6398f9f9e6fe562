"""Scenario trees: their time against do-mpc and against their size, and what fitting one gains.

    python -m tests.benchmarks.trees [speed] [growth] [battery]

`speed` needs do-mpc. Both solvers run one noisy closed loop of the cart-pole, warm started, with a
gust of three values that branches for three steps: 27 scenarios. After that do-mpc holds each
branch's value and mpcloop takes the mean, so the problems have one size but not one answer.
"""

import sys
import time

import casadi as ca
import numpy as np

from mpcloop import Loop, Problem, Solver
from tests.benchmarks import plants, scalar_truth
from tests.benchmarks.problems import cartpole

GUSTS = [-0.5, 0.0, 0.5]
B = cartpole()


def ours(branch_steps):
    problem = Problem("gusty", horizon=B.horizon)
    x, u = problem.state("x", size=4), problem.action("u", bounds=(B.u_min, B.u_max))
    gust = problem.disturbance("gust", GUSTS, branch_steps=branch_steps)
    problem.step(x=B.dynamics(x, u + gust, [], B.theta))
    problem.cost(stage=B.stage_cost(x, u, [], B.theta))
    problem.terminal_cost(end=B.terminal_cost(x, B.theta))
    solver, last = Solver(problem), None

    def act(state):
        nonlocal last
        last = solver.solve(state, warm=last)
        assert last.ok
        return last.action

    return act, len(solver.model.program.tree.parents)


def theirs():
    import do_mpc

    model = do_mpc.model.Model("discrete", "SX")
    x, u = model.set_variable("_x", "x", (4, 1)), model.set_variable("_u", "u")
    model.set_rhs("x", B.dynamics(x, u + model.set_variable("_p", "gust"), [], B.theta))
    model.setup()
    mpc = do_mpc.controller.MPC(model)
    mpc.set_param(n_horizon=B.horizon, n_robust=3, t_step=0.05, store_lagr_multiplier=False)
    mpc.settings.supress_ipopt_output()
    mpc.settings.nlpsol_opts["ipopt.tol"] = 1e-6
    x, u = model.x["x"], model.u["u"]
    mpc.set_objective(mterm=B.terminal_cost(x, B.theta), lterm=B.stage_cost(x, u, [], B.theta))
    mpc.set_rterm(u=0)
    mpc.bounds["lower", "_u", "u"], mpc.bounds["upper", "_u", "u"] = B.u_min, B.u_max
    mpc.set_uncertainty_values(gust=np.array(GUSTS))
    mpc.setup()
    mpc.set_initial_guess()
    return lambda state: mpc.make_step(state[:, None]).ravel()


def microseconds(act):
    rng, times = np.random.default_rng(0), []
    state = B.sample_state(rng)
    for _ in range(40):
        start = time.thread_time()
        action = act(state)
        times.append(time.thread_time() - start)
        state = B.dynamics(state, action + rng.choice(GUSTS), [], B.theta).full().ravel()
    return np.median(times) * 1e6


def speed():
    mine, peer = microseconds(ours(3)[0]), microseconds(theirs())
    print(f"27 scenarios: mpcloop {mine:.0f} µs, do-mpc {peer:.0f} µs, {peer / mine:.0f}×")


def growth():
    for steps in (1, 3, 5):
        act, nodes = ours(steps)
        print(f"{3**steps} scenarios, {nodes} nodes: {microseconds(act) / nodes:.2f} µs a node")


def battery():
    problem = Problem("battery", horizon=10, discount=0.99)
    charge, buy = problem.state("charge"), problem.action("buy", bounds=(-0.25, 0.25))
    problem.step(charge=charge + buy + problem.disturbance("noise", branches=5))
    problem.cost(bill=ca.fmax(buy, 2 * buy))
    problem.prefer("capacity", charge >= 0, charge <= 1, penalty=100)
    grid, costs = scalar_truth.Grid(0.005), []
    for seed in range(5):
        plant, cost = plants.Battery(seed), None
        with Loop(problem, method="fit", seed=seed) as loop:
            link = loop.plant(id="bench")
            for step in range(1, 2001):
                cost = plant.step(link.step(plant.state, cost=cost).action)
                if step % 200 == 0:
                    loop.learn()
            actions = Solver(problem).solve_batch(grid.s, theta=loop.theta).action[:, 0]
        costs.append(scalar_truth.evaluate(scalar_truth.PROBLEMS["battery"], grid, actions))
    print("Battery with a fitted tree of five branches:", *(f"{cost:.3g}" for cost in costs))


if __name__ == "__main__":
    for name in sys.argv[1:] or ("speed", "growth", "battery"):
        {"speed": speed, "growth": growth, "battery": battery}[name]()
