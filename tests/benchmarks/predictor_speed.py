"""A multi-step predictor's solve with gradients, against cvxpylayers, side by side.

python -m tests.benchmarks.predictor_speed      (with cvxpylayers importable)

2 inputs, 2 outputs, 10 past steps, a horizon of 20, bounded inputs and a soft limit on the outputs.
All solve on one thread. mpcloop returns the gradients of the value and of the action's two entries,
by Φ and by the window. cvxpylayers needs a backward pass for each. It gets the free response from
torch, so that its problem has the fewest parameters.
"""

import time

import casadi as ca
import cvxpy as cp
import numpy as np
import torch
from cvxpylayers.torch import CvxpyLayer

from mpcloop import Problem, Solver
from mpcloop.learning.predictor import fit_predictor
from tests.predictor.plants import excited

PAST, HORIZON, SAMPLES = 10, 20, 50
TARGET, CEILING, PENALTY, EFFORT = 1.0, 1.1, 10.0, 0.1


def ours():
    problem = Problem("speed", HORIZON)
    y, u = problem.state("y", 2), problem.action("u", 2, bounds=(-1, 1))
    problem.predict(past=PAST)
    problem.cost(error=ca.sumsqr(y - TARGET), effort=EFFORT * ca.sumsqr(u))
    problem.terminal_cost(error=ca.sumsqr(y - TARGET))
    problem.prefer("ceiling", y <= CEILING, penalty=PENALTY)
    return problem.build()


def theirs(**settings):
    size = 2 * HORIZON
    gains, free = cp.Parameter((size, size)), cp.Parameter(size)
    u, y = cp.Variable(size), cp.Variable(size)
    cost = cp.sum_squares(y - TARGET) + EFFORT * cp.sum_squares(u)
    cost += PENALTY * cp.sum(cp.pos(y - CEILING))
    program = cp.Problem(cp.Minimize(cost), [y == gains @ u + free, u >= -1, u <= 1])
    return CvxpyLayer(program, [gains, free], [u], **settings)


def main():
    torch.set_num_threads(1)
    model = ours()
    predictor, solver, data = model.predictor, Solver(model), excited(model, 2000)
    theta = fit_predictor(predictor, data, model.schema.theta_initial)

    def own(warm):
        last = None

        def solve(state):
            nonlocal last
            last = solver.solve(state, theta=theta, gradients=True, warm=last if warm else None)
            return last.action[0], predictor.matrix(last.daction_dtheta[0])

        return solve

    def peer(backend, passes, **options):
        layer = theirs(solver=backend)

        def solve(state):
            phi = torch.tensor(predictor.matrix(theta), requires_grad=True)
            window = torch.tensor(state[predictor.window], requires_grad=True)
            free = phi[:, : len(window)] @ window + phi[:, -1]
            (u,) = layer(phi[:, len(window) : -1], free, **options)
            rows = [torch.autograd.grad(entry, [phi, window], None, True) for entry in u[:passes]]
            return u[0].item(), rows[0][0].numpy()

        return solve

    entrants = {
        "mpcloop": own(warm=False),
        "Moreau, 1 pass": peer("MOREAU", 1),
        "Moreau, 2 passes": peer("MOREAU", 2),
        "diffcp, 1 pass": peer("DIFFCP", 1),
        "diffcp, 2 passes": peer("DIFFCP", 2),
        "mpcloop, warm": own(warm=True),
        "Moreau, warm, 1 pass": peer("MOREAU", 1, warm_start=True),
    }
    states, history = [data.state[-1]], model.schema.history
    for noise in 0.05 * np.random.default_rng(0).standard_normal((SAMPLES, 2)):  # a closed loop
        states.append(solver.solve(states[-1], theta=theta).states[1])
        states[-1][history.sent] += noise
    causal = predictor.matrix(model.schema.theta_lower < model.schema.theta_upper)
    compare("closed loop", entrants, states, causal)
    compare("random states", entrants, data.spread(SAMPLES).state, causal)


def compare(title, entrants, states, causal):
    seconds, answers = {name: [] for name in entrants}, {}
    for _ in range(3):
        for name, solve in entrants.items():
            started = time.process_time()
            answers[name] = [solve(state) for state in states]
            seconds[name].append((time.process_time() - started) / len(states))

    print(f"{title:24}{'CPU µs':>10}{'ratio':>8}{'action off by':>16}{'gradient off by':>18}")
    for name, found in answers.items():
        pairs = list(zip(found, answers["mpcloop"], strict=True))
        action = max(abs(a[0] - b[0]) for a, b in pairs)
        slopes = [np.abs(a[1] - b[1])[causal].max() for a, b in pairs if abs(b[0]) < 0.999]
        median = np.median(seconds[name])
        ratio = median / np.median(seconds["mpcloop"])
        print(f"{name:24}{1e6 * median:10,.0f}{ratio:8.1f}{action:16.1e}{np.median(slopes):18.1e}")


if __name__ == "__main__":
    main()
