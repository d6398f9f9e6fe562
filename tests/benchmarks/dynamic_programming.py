"""Dynamic programming: its error on known optima, and its speed beside QuantEcon's DiscreteDP.

    python -m tests.benchmarks.dynamic_programming [truth] [race] [assess]

The race needs `quantecon`, which is no dependency of the project.
"""

import sys
import time

import casadi as ca
import numpy as np
from scipy import sparse, stats

from mpcloop import Problem, dp
from mpcloop.assessment import assess, summary
from tests.benchmarks import scalar_truth

NOISE, START = {"s": stats.truncnorm(-2.5, 2.5, scale=0.1)}, {"s": stats.uniform(0, 1)}
LINEAR_OPTIMUM = 0.0273


def scalar(name):
    problem = Problem(name, horizon=10, discount=scalar_truth.PROBLEMS[name].gamma)
    s, a = problem.state("s"), problem.action("a", bounds=(-0.25, 0.25))
    problem.step(s=s + a)
    if name == "battery":
        problem.cost(bill=ca.fmax(a, 2 * a))
        problem.prefer("capacity", s >= 0, s <= 1, penalty=100)
    else:
        size = ca.fabs if name == "absolute" else ca.sumsqr
        problem.cost(stage=size(a) + size(s - 0.5))
    return problem


def scalar_optimum(name, method=dp.policy_iteration):
    grid = dp.Grid(scalar(name), {"s": (-1.5, 2.5, 1601)}, NOISE)
    return grid.value(method(grid), (np.arange(4000) + 0.5) / 4000).mean()


def linear_optimum(points=(481, 151)):
    """Return the least mean stage cost of the true plant."""
    problem = Problem("linear", horizon=1)
    x, u = problem.state("x", size=2), problem.action("u", bounds=(-1, 1))
    problem.step(x=[0.9 * x[0] + 0.35 * x[1] + 0.0813 * u, 1.1 * x[1] + 0.2 * u])
    problem.cost(stage=ca.sumsqr(x) / 2 + u**2 / 4)
    problem.prefer("box", x[0] >= 0, x[0] <= 1, x[1] >= -1, x[1] <= 1, penalty=50)
    ranges = {"x": [(-0.1, 0.5, points[0]), (-0.2, 0.55, points[1])]}
    grid = dp.Grid(problem, ranges, {"x": [stats.uniform(-0.1, 0.1), 0]})
    return dp.optimistic_policy_iteration(grid).mean_cost


def random_mdp(count, actions=10, successors=10, seed=0):
    rng, pairs = np.random.default_rng(seed), count * actions
    odds = rng.dirichlet(np.ones(successors), pairs).ravel()
    places = np.repeat(np.arange(pairs), successors), rng.integers(count, size=len(odds))
    return rng.random((count, actions)), sparse.csr_array((odds, places), (pairs, count))


def slippery_world(side, slip=0.2):
    """Four moves on a square, each of which may go sideways. The last cell is free and absorbs."""
    cells, moves = np.indices((side, side)).reshape(2, -1).T, [(0, 1), (1, 0), (0, -1), (-1, 0)]
    after = (cells[:, None] + moves).clip(0, side - 1) @ [side, 1]
    after[-1] = side**2 - 1
    targets = np.stack([np.roll(after, turn, axis=1) for turn in (0, 1, -1)], axis=-1).ravel()
    odds = np.tile([1 - slip, slip / 2, slip / 2], after.size)
    matrix = sparse.csr_array((odds, (np.repeat(np.arange(after.size), 3), targets)))
    return np.r_[np.ones((side**2 - 1, 4)), np.zeros((1, 4))], matrix


def truth():
    for name, problem in scalar_truth.PROBLEMS.items():
        known, found = scalar_truth.optimal_cost(problem, scalar_truth.Grid()), scalar_optimum(name)
        print(f"{name:10} {found:.6f} against {known:.6f}: {100 * (found / known - 1):+.3f}%")
    seconds, found = _timed(linear_optimum)
    error = 100 * (found / LINEAR_OPTIMUM - 1)
    print(f"linear     {found:.6f} against {LINEAR_OPTIMUM}: {error:+.2f}%, in {seconds:.1f} CPU s")


def race(discount=0.99, repeats=5):
    """Times are CPU seconds with the set-up, each the least of a few, at a like accuracy."""
    from quantecon.markov import DiscreteDP

    methods = {
        "value_iteration": dp.value_iteration,
        "modified_policy_iteration": dp.optimistic_policy_iteration,
        "policy_iteration": dp.policy_iteration,
    }
    tables = {"random": random_mdp(10_000), "grid world": slippery_world(100)}
    for name, (costs, matrix) in tables.items():
        pairs = np.divmod(np.arange(costs.size), costs.shape[1])
        for theirs, ours in methods.items():
            if name == "random" and ours is dp.policy_iteration:
                print(f"{name:10} {theirs:26} QuantEcon's factorisation fills in; not raced")
                continue

            most = 30 if ours is dp.policy_iteration else 5000  # its ties can cycle for ever

            def own(costs=costs, matrix=matrix, ours=ours):
                return ours(dp.MDP(costs, matrix, discount)).values

            def peer(costs=costs, matrix=matrix, pairs=pairs, theirs=theirs, most=most):
                process = DiscreteDP(-costs.ravel(), sparse.csr_matrix(matrix), discount, *pairs)
                return -process.solve(theirs, epsilon=1e-6, max_iter=most).v

            runs = [[_timed(run) for run in (own, peer)] for _ in range(repeats)]
            mine, other = np.min([[seconds for seconds, _ in pair] for pair in runs], axis=0)
            apart = np.abs(runs[0][0][1] - runs[0][1][1]).max()
            print(f"{name:10} {theirs:26} {mine:.3f} s against {other:.3f} s:", end=" ")
            print(f"{other / mine:.1f}× as fast; values within {apart:.0e}", flush=True)


def assessments():
    for name in scalar_truth.PROBLEMS:
        seconds, found = _timed(lambda name=name: assess(scalar(name), noise=NOISE, start=START))
        print(f"{name:10} {summary(found)[0]} ({seconds:.1f} CPU s)")


def _timed(run):
    began = time.process_time()
    result = run()
    return time.process_time() - began, result


if __name__ == "__main__":
    parts = {"truth": truth, "race": race, "assess": assessments}
    for name in sys.argv[1:] or parts:
        parts[name]()
