"""The figures of docs/lqr.md. Run it from the project's root:

python -m tests.benchmarks.lqr data     stability and cost against rollouts, and docs/lqr.png
python -m tests.benchmarks.lqr regret   adaptive-lqr through a Loop, for 20,000 steps
python -m tests.benchmarks.lqr safe     safe exploration on a double integrator
"""

import argparse
import time
from dataclasses import replace
from functools import cache

import casadi as ca
import numpy as np
from matplotlib.figure import Figure

from mpcloop import Problem, lqr
from mpcloop.examples import laplacian
from mpcloop.examples.laplacian import guess, rollouts, truth
from mpcloop.learning import Lesson
from mpcloop.learning.methods import find_method
from tests.learning.plants import equations_of, transitions
from tests.lqr import plants

Q, BEST = 0.001, 0.137287
COUNTS = (6, 20, 60, 100, 300, 1000)


def equivalent(estimate, *_):
    return estimate.optimal_gain(Q, 1)


def certified(synthesis):
    def design(estimate, *_):
        found = synthesis(estimate, Q, 1)
        return found if found.ok else None

    return design


@cache
def mpc():
    """The example's first guess as an ordinary MPC, with all of its corrections to learn."""
    problem = Problem("laplacian", horizon=80)
    x, u = problem.state("x", 3), problem.action("u", 3, explore=1)
    problem.step(x=problem.learnable("A", guess.a) @ x + problem.learnable("B", guess.b) @ u)
    problem.cost(stage=Q * ca.sumsqr(x) + ca.sumsqr(u))
    problem.learn_corrections()
    return problem


def stepped(name):
    """Return the gain that a method proposes, with no gate, like the others."""

    def design(_, x, u, following, rng):
        equations, rows = equations_of(mpc()), np.arange(len(x))
        columns = {"next_state": following, "episode": (rows // 6).astype(np.uint64)}
        data = transitions(np.r_[x, x[:1]], u, step=rows % 6, last=rows % 6 == 5)
        data, method = replace(data, **columns), find_method(name)(equations, rng)
        theta = fitted = equations.schema.theta_initial
        for _ in range(2):  # the first round only fits the model
            proposal = method.propose(Lesson(data, theta, fitted, data, {}))
            theta, fitted = proposal.theta, proposal.fitted
        solver = equations.controller.solver
        return solver.solve(np.zeros(3), theta=theta, gradients=True).daction_dstate

    return design


DESIGNS = {  # and the trials for each count of rollouts
    "certainty equivalence": (equivalent, 1000),
    "robust_gain": (certified(lqr.robust_gain), 200),
    "robust_response": (certified(lqr.robust_response), 20),
    "q-learning": (stepped("q-learning"), 10),
    "policy-gradient": (stepped("policy-gradient"), 5),
}


def trial(design, count, seed):
    """Return the excess cost, whether the error bounds held, and the cost over its bound."""
    rng = np.random.default_rng([count, seed])
    run = rollouts(count, rng)
    estimate = lqr.identify(*run, seed=rng) if design is not equivalent else least_squares(*run)
    found = design(estimate, *run, rng)
    if found is None:
        return np.nan, estimate.covers(truth), np.nan
    bound = getattr(found, "cost_bound", np.nan)
    cost = truth.cost(getattr(found, "controller", found), Q, 1)
    return cost / BEST - 1, estimate.covers(truth), cost / bound


def least_squares(x, u, following):
    """Skip the bootstrap, which certainty equivalence does not use."""
    return lqr.Estimate(*np.hsplit(np.linalg.lstsq(np.c_[x, u], following)[0].T, 2), 0, 0)


def measure(name):
    """Return the median excess cost and the share of stable trials, for each count."""
    (design, trials), started, rows = DESIGNS[name], time.process_time(), []
    for count in COUNTS:
        excess, held, ratio = np.transpose([trial(design, count, s) for s in range(trials)])
        median = np.quantile(np.where(np.isnan(excess), np.inf, excess), 0.5, method="lower")
        rows.append((median, np.isfinite(excess).mean()))
        line = f"{name}, {count} rollouts: stable {rows[-1][1]:.1%}, excess {median:.3g}"
        if np.isfinite(ratio).any():
            line += (
                f"; certified {np.mean(~np.isnan(excess)):.1%}, bounds held {held.mean():.1%},"
                f" unstable {np.isinf(excess).sum()}, cost/bound ≤ {np.nanmax(ratio):.2f}"
            )
        print(line, flush=True)
    print(f"{trials} trials each, {time.process_time() - started:.0f} CPU s")
    return np.transpose(rows)


def data(args):
    figure = Figure((10, 4), layout="constrained")
    costs, stable = figure.subplots(1, 2)
    for name, style in zip(DESIGNS, ["o-", "s-", "x--", "^:", "v:"], strict=True):
        medians, shares = measure(name)
        costs.loglog(COUNTS, medians, style, fillstyle="none")
        label = f"{name} ({DESIGNS[name][1]} trials)"
        stable.semilogx(COUNTS, 100 * shares, style, fillstyle="none", label=label)
    costs.set(title="Median excess cost, where finite", ylabel="J / J* − 1")
    stable.set(title="Trials that gave a stabilising controller", ylabel="%")
    for axes in costs, stable:
        axes.set(xlabel="rollouts of 6 steps", xlim=(5, 1200))
        axes.set_xticks(COUNTS, map(str, COUNTS))
        axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(args.plot, dpi=110)


def regret(args):
    steps, curves = 20_000, []
    for seed in range(args.trials):
        costs, states, theta, _ = plants.served(laplacian.problem, "adaptive-lqr", seed, steps)
        curves.append(np.cumsum(costs - plants.optimal_costs(seed, steps)))
        print(
            f"regret {curves[-1][-1]:.0f}, largest state {np.abs(states).max():.1f},"
            f" last gain's cost {truth.cost(theta['gain'], 10, 1):.3f}, probe {theta['probe']:.2f}",
            flush=True,
        )
    times = steps // 2 ** np.arange(6)[::-1]
    curves = np.array(curves)[:, times - 1]
    slopes, mean = np.polyfit(np.log(times), np.log(curves.T), 1)[0], curves.mean(axis=0)
    print("mean regret:", *(f"{r:.0f} at {t}," for t, r in zip(times, mean, strict=True)))
    print(f"exponent {slopes.mean():.2f}, from {slopes.min():.2f} to {slopes.max():.2f}")
    # A costly start would flatten the curve above, but not what each doubling adds.
    slope, _ = np.polyfit(np.log(times[1:]), np.log(np.diff(mean)), 1)
    print(f"exponent of the increments {slope:.2f}")


def safe(_):
    rng, gain = np.random.default_rng(1), plants.CART.optimal_gain(1, 1)
    design = lqr.explore_safely(plants.CART, 1, 1, **plants.SAFE)
    a, b = plants.wrong_carts(rng, 1000)
    controls = {"optimal gain": lambda x: x @ gain.T, "explore_safely": design.controller.start()}
    for name, control in controls.items():
        x, u = plants.explored(control, a, b, np.random.default_rng(2), 2000)
        print(
            f"{name}: {plants.breaks_limits(x, u).sum()} of 1000 trials break a limit;"
            f" largest state {np.abs(x).max():.2f}, action {np.abs(u).max():.2f}"
        )
    white = range(0, 1000, 2)  # noise that lasts for spells biases least squares
    for steps in 100, 500, 2000:
        errors = [plants.model_error(x[: steps + 1, i], u[:steps, i], a[i], b[i]) for i in white]
        print(f"{steps} steps: model error {np.median(errors):.4f}, at worst {max(errors):.4f}")


def main():
    figures = {"data": data, "regret": regret, "safe": safe}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figure", choices=figures)
    parser.add_argument("--trials", type=int, default=10, help="of regret")
    parser.add_argument("--plot", default="docs/lqr.png")
    args = parser.parse_args()
    figures[args.figure](args)


if __name__ == "__main__":
    main()
