"""A row of coupled lags, stated with one feature at a time."""

import casadi as ca
import numpy as np

from mpcloop import Problem, table

FEATURES = ["plain", "kinks", "delay", "implicit", "table", "tree", "chance", "sensors"]
FEATURES += ["discrete", "mixed", "predictor"]
SIZES = {"small": (2, 20), "large": (4, 100)}  # states, and steps
DT = 0.3


def problem_with(feature, size):
    count, horizon = SIZES[size]
    horizon //= 4 if feature == "predictor" else 1  # it takes at most 200 outputs in all
    problem = Problem(f"{feature}-{size}", horizon, dt=DT)
    x, discrete = problem.state("x", size=count), feature in ("discrete", "mixed")
    u = problem.action("u", **{"values": [-1, 0, 1]} if discrete else {"bounds": (-1, 1)})
    if feature == "predictor":
        problem.predict(past=2)
    else:
        add_lags(problem, feature, x, u)
    problem.cost(track=(x[-1] - 0.3) ** 2, effort=(ca.fabs(u) if feature == "kinks" else u**2) / 50)
    problem.require("cap", x[0] <= 0.9, probability=0.99 if feature == "chance" else None)
    if feature == "chance":
        problem.noise(x=0.02)
    if feature == "sensors":
        problem.measure(x=x, noise=0.02)
    return problem


def add_lags(problem, feature, x, u):
    push = problem.learnable("gain", 1.0) * (problem.past(u, 3) if feature == "delay" else u)
    push += problem.disturbance("w", [-0.1, 0, 0.1]) if feature == "tree" else 0
    if feature == "mixed":
        trim = problem.action("trim", bounds=(-0.1, 0.1))
        problem.cost(trim=trim**2)
        push += trim
    grid = np.linspace(-3, 3, 13)
    bend = table(grid, np.tanh(grid)) if feature == "table" else ca.tanh
    rates = ca.vertcat(push, *map(bend, ca.vertsplit(x[:-1]))) - x
    problem.ode(x=rates, method="implicit" if feature == "implicit" else "rk4")


def write_problem(folder, feature, size):
    file = folder / f"{feature}_{size}.py"
    file.write_text(f"from {__name__} import problem_with\nproblem = problem_with{feature, size}")
    return file
