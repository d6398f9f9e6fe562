"""Every feature through every interface, on a small problem and on one ten times as large.

    python -m tests.benchmarks.width [features] [commands]

The plant is a row of coupled lags. Small is 2 states over 20 steps; large is 4 states over 100.
Times are median microseconds for one warm problem, or for one sample of a batch of 256.
"""

import http.client
import json
import subprocess
import sys
import time

import casadi as ca
import numpy as np

from mpcloop import Loop, Problem, Solver, table
from mpcloop_client import connect
from tests.benchmarks.lab import Lab
from tests.servers import MPCLOOP

FEATURES = ("plain", "kinks", "delay", "implicit", "table", "tree", "chance", "sensors", "discrete")
SIZES = {"small": (2, 20), "large": (4, 100)}
BATCH = 256


def problem_with(feature, size):
    count, horizon = SIZES[size]
    problem = Problem(f"{feature}-{size}", horizon, dt=0.3)
    x = problem.state("x", size=count)
    u = problem.action(
        "u", **{"values": [-1, 0, 1]} if feature == "discrete" else {"bounds": (-1, 1)}
    )
    push = problem.learnable("gain", 1.0) * (problem.past(u, 3) if feature == "delay" else u)
    push += problem.disturbance("w", [-0.1, 0, 0.1]) if feature == "tree" else 0
    grid = np.linspace(-3, 3, 13)
    bend = table(grid, np.tanh(grid)) if feature == "table" else ca.tanh
    rates = ca.vertcat(push, *map(bend, ca.vertsplit(x[:-1]))) - x
    problem.ode(x=rates, method="implicit" if feature == "implicit" else "rk4")
    problem.cost(track=(x[-1] - 0.3) ** 2, effort=(ca.fabs(u) if feature == "kinks" else u**2) / 50)
    problem.require("cap", x[0] <= 0.9, probability=0.99 if feature == "chance" else None)
    if feature == "chance":
        problem.noise(x=0.02)
    if feature == "sensors":
        problem.measure(x=x, noise=0.02)
    return problem


def median(call, repeats):
    """`call(state)` returns an action. The plant is a rough copy of the model, with noise."""
    times = []
    for state in repeats:
        start = time.perf_counter()
        call(state)
        times.append(time.perf_counter() - start)
    return np.median(times[1:]) * 1e6


def states_of(problem, steps=60):
    model, solver, rng = problem.build(), Solver(problem), np.random.default_rng(0)
    state, states = model.schema.state_of(np.zeros(model.schema.sent_states.size)), []
    for _ in range(steps):
        states.append(state[: model.schema.sent_states.size].copy())
        action = solver.solve(state).action
        state = model.dynamics(state, action, [], model.schema.theta_initial, []).full().ravel()
        state += 0.02 * rng.standard_normal(len(state))
    return states


def row(problem, client, web):
    import torch

    from mpcloop.torch import MPCLayer

    solver, layer, states = Solver(problem), MPCLayer(problem, threads=1), states_of(problem)
    sent = "measurement" if problem.build().sensors else "state"
    batches, last, memory = [np.resize(states, (BATCH, len(states[0])))] * 3, None, None

    def solve(state):
        nonlocal last
        last = solver.solve(state, warm=last)

    def differentiate(batch):
        layer(torch.tensor(batch)).action.sum().backward()

    def post(state):
        nonlocal memory
        body = {"plant": "web", sent: state.tolist(), "memory": memory}
        web.request("POST", f"/v1/problems/{problem.name}/step", json.dumps(body).encode())
        memory = json.loads(web.getresponse().read())["memory"]

    with Loop(problem) as loop, client.plant(problem.name, "remote") as remote:
        local = loop.plant()
        return [
            median(solve, states),
            median(lambda batch: solver.solve_batch(batch, threads=1), batches) / BATCH,
            median(differentiate, batches) / BATCH,
            median(lambda state: local.step(**{sent: state}), states),
            median(lambda state: remote.step(**{sent: state}), states),
            median(post, states),
        ]


def features(lab):
    problems = [(feature, size) for feature in FEATURES for size in SIZES]
    files = [lab.folder / f"{feature}_{size}.py" for feature, size in problems]
    for file, arguments in zip(files, problems, strict=True):
        file.write_text(f"from {__spec__.name} import *\nproblem = problem_with{arguments}")
        Solver(problem_with(*arguments))
    server = lab.solver(*files)
    client = lab.enter_context(connect(server.address))
    web = http.client.HTTPConnection("127.0.0.1", server.port)
    print("| | `solve` | `solve_batch` | torch, both ways | `Loop` step | gRPC step | HTTP step |")
    for feature in FEATURES:
        rows = []
        for size in SIZES:
            web.close()  # the server drops a connection that is idle while code compiles
            rows.append(row(problem_with(feature, size), client, web))
        cells = (f"{small:,.0f} / {large:,.0f}" for small, large in zip(*rows, strict=True))
        print(f"| {feature} | {' | '.join(cells)} |", flush=True)


def commands(lab):
    def run(*arguments):
        subprocess.run([*MPCLOOP, *arguments], check=True, capture_output=True)

    started = []

    def up():
        while started:
            started.pop().kill()
        started.append(lab.solver("example:home", command="up"))

    for name, call in {
        "--help": lambda: run("--help"),
        "check example:home": lambda: run("check", "example:home"),
        "up example:home, until ready": up,
    }.items():
        print(f"| `mpcloop {name}` | {median(lambda _, call=call: call(), range(3)) / 1e6:.2f} s |")


if __name__ == "__main__":
    for name in sys.argv[1:] or ("features", "commands"):
        with Lab() as lab:
            {"features": features, "commands": commands}[name](lab)
