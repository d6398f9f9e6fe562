"""The solver service against its baselines, as real processes on loopback.

    python -m tests.benchmarks.service [step http batch fleet learner workers outage]

Things that are compared take turns, so that they meet the same noise.
"""

import argparse
import asyncio
import gc
import http.client
import json
import logging
import socket
import time
from contextlib import ExitStack
from queue import SimpleQueue

import grpc
import numpy as np

from mpcloop import Solver
from mpcloop.examples import home, linear
from mpcloop.store import Store
from mpcloop_client import aio, connect
from tests.benchmarks import quadrotor
from tests.benchmarks.lab import Lab, cpu_seconds
from tests.fleet import Fleet
from tests.replicas import LINEAR
from tests.servers import MPCLOOP

TURNS, STEPS = 20, 200


def closed_loop(example, act):
    """Return a function that runs one step of the example's plant, and times only `act`."""
    plant, horizon = example.Plant(0), example.problem.build().schema.horizon
    drive = bare_solve(example)  # where nothing else does: a plant may be unstable

    def step():
        forecast = plant.forecast(horizon)
        rows, started = forecast if forecast.size else None, time.perf_counter()
        action = act(plant.state, rows)
        seconds = time.perf_counter() - started
        plant.step(drive(plant.state, rows) if action is None else action)
        return seconds

    return step


def bare_solve(example):
    solver, last = Solver(example.problem), None

    def act(state, forecast):
        nonlocal last
        last = solver.solve(state, forecast=forecast, warm=last)
        return last.action

    return act


def compare(title, example, empties, served):
    """`served(explore)` returns a controller. Exploring takes a second solve."""
    acts = [bare_solve(example), served(False), served(True), *empties.values()]
    loops, times = [closed_loop(example, act) for act in acts], [[] for _ in acts]
    for _ in range(1 + TURNS):
        for loop, seconds in zip(loops, times, strict=True):
            seconds += [loop() for _ in range(STEPS)]
    for level in (50, 99):
        solve, plain, exploring, *bases = (1e6 * np.percentile(t[STEPS:], level) for t in times)
        for name, base in zip(empties, bases, strict=True):
            print(
                f"{title} {example.problem.name} p{level}: {name} {base:.0f} + solve {solve:.0f}"
                f" µs; step {plain:.0f} µs = {plain / (base + solve):.2f}×;"
                f" exploring {exploring:.0f} µs = {exploring / (base + solve):.2f}×"
            )


def step(lab):
    server, outbox = lab.solver("example:linear", "example:home"), SimpleQueue()
    channel = lab.enter_context(grpc.insecure_channel(f"127.0.0.1:{lab.echo()[0]}"))
    echoes = channel.stream_stream("/Echo/Echo")(iter(outbox.get, None))
    client = lab.enter_context(connect(server.address))

    def empty(*_):
        outbox.put(b"")
        next(echoes)

    for example in (linear, home):

        def served(explore, name=example.problem.name):
            plant = client.plant(name, f"p{explore}", explore=explore)
            return lambda state, forecast: plant.step(state, forecast, cost=1.0).action

        compare("gRPC", example, {"empty": empty}, served)


def http_step(lab):
    server = lab.solver("example:linear", "example:home")
    ours, theirs = (
        http.client.HTTPConnection("127.0.0.1", p) for p in (server.port, lab.echo()[1])
    )

    def post(connection, path, state, forecast, **body):
        body |= {
            "state": state.tolist(),
            "forecast": None if forecast is None else forecast.tolist(),
        }
        connection.request("POST", path, json.dumps(body).encode())
        return json.loads(connection.getresponse().read())

    def empty(*_):
        theirs.request("POST", "/empty", b"{}")
        json.loads(theirs.getresponse().read())

    def ignored(*given):
        """The plant writes the same JSON, which the route never reads."""
        post(theirs, "/empty", *given, plant="p", memory=None, explore=False)

    for example in (linear, home):

        def served(explore, path=f"/v1/problems/{example.problem.name}/step"):
            last = {"memory": None}

            def act(*given):
                nonlocal last
                last = post(ours, path, *given, plant="p", memory=last["memory"], explore=explore)
                return last["action"]

            return act

        compare("HTTP", example, {"empty": empty, "empty, same request": ignored}, served)


def batch(lab):
    client = lab.enter_context(connect(lab.solver(quadrotor.__file__).address))
    solver, states = Solver(quadrotor.problem), quadrotor.states(256)
    calls = [
        lambda: solver.solve_batch(states, gradients=True),
        lambda: client.solve_batch("quadrotor", states, gradients=True),
    ]
    times = [[], []]
    for _ in range(3 * TURNS):
        for call, seconds in zip(calls, times, strict=True):
            started = time.perf_counter()
            assert call().ok.all()
            seconds.append(time.perf_counter() - started)
    local, remote = 256 / np.median(times, axis=1)
    print(f"SolveBatch: {remote:.0f} a second, {remote / local:.0%} of {local:.0f} in process")


def paced(address, plants, period, deadline, seconds):
    """Run plants in real time. Return each step's seconds, and whether it fell back."""

    async def run(number, link, start):
        plant, cost, steps = linear.Plant(number), None, []
        for k in range(round(seconds / period)):
            await asyncio.sleep(start + (k + number / plants) * period - time.perf_counter())
            asked = time.perf_counter()
            reply = await link.step(plant.state, cost=cost)
            steps.append((time.perf_counter() - asked, reply.fallback))
            cost = plant.step(reply.action)
        return steps

    async def main():
        async with aio.connect(address) as client:
            links = [
                await client.plant("linear", f"p{i}", deadline=deadline) for i in range(plants)
            ]
            start = time.perf_counter() + 0.1
            return await asyncio.gather(*(run(*pair, start) for pair in enumerate(links)))

    gc.freeze()  # or the plants would stop for a tenth of a second to walk this process
    return np.concatenate(asyncio.run(main())).T


def summary(seconds, fallbacks):
    p50, p99, worst = 1e3 * np.percentile(seconds, [50, 99, 100])
    missed = f"{fallbacks.sum():.0f} of {len(seconds)} steps missed their deadline"
    return f"{missed}; p50 {p50:.2f}, p99 {p99:.2f}, worst {worst:.1f} ms"


def fleet(lab):
    server = lab.solver("example:linear")
    before = cpu_seconds(server)
    steps = paced(server.address, 200, period=0.1, deadline=0.1, seconds=20)
    (cores,) = (cpu_seconds(server) - before) / 20
    print(f"200 plants at 10 Hz: {summary(*steps)}; the replica used {cores:.2f} cores")


def learner(lab):
    server = lab.solver("example:linear")
    steps = paced(server.address, 1, period=0.01, deadline=0.01, seconds=15)
    print(f"100 Hz, no learner: {summary(*steps)}")
    with connect(server.address) as client:  # other groups, so that the learner is never idle
        for group in range(12):
            plant = client.plant("linear", "p", f"g{group}")
            loop = closed_loop(linear, lambda state, _, plant=plant: plant.step(state).action)
            [loop() for _ in range(1000)]
    program = lab.start(*MPCLOOP, "learner", "example:linear", "--store", lab.redis.url)
    steps = paced(server.address, 1, period=0.01, deadline=0.01, seconds=20)
    print(f"100 Hz, a learner on {cpu_seconds(program).sum() / 20:.2f} cores: {summary(*steps)}")


def hammer(port, seconds, plants=200):
    """Count steps over HTTP, from bare sockets so that the plants' side takes little CPU."""
    body = b'{"plant": "p", "state": [0.3, 0.1], "deadline": 10}'
    head = (
        b"POST /v1/problems/linear/step HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
    )
    request, count, end = head % len(body) + body, 0, time.perf_counter() + seconds
    with ExitStack() as stack:
        links = [
            stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            for _ in range(plants)
        ]
        for link in links:
            link.sendall(request)
        while time.perf_counter() < end:
            for link in links:
                count += b'"solved"' in (reply := link.recv(4096))
                if reply.endswith(b"}"):
                    link.sendall(request)
    return count


def workers(lab, seconds=6):
    for count in (1, 2):
        server = lab.solver("example:linear", "--workers", count)
        before = cpu_seconds(server)
        steps = hammer(server.port, seconds)
        cores = ((cpu_seconds(server) - before) / seconds)[-count:].round(2)
        print(f"--workers {count}: {steps / seconds:.0f} steps a second, on {cores} cores")
        server.kill()


def outage(lab):
    server = lab.solver("example:linear")
    with Store(lab.redis.url) as store:
        store.group(LINEAR).put({"B": [0.08, 0.2]})
    time.sleep(1)
    with Fleet(server.address, plants=50, period=0.1) as plants:
        plants.wait()
        lab.redis.kill()
        time.sleep(60)
        lab.redis.start()
        plants.wait()
    plants.check(lab.redis.url)
    kinds = {(reply.fallback, reply.theta_version) for reply in plants.replies}
    print(f"Redis away for 60 s: all {len(plants.replies)} steps stored; (fallback, θ): {kinds}")


PARTS = {f.__name__: f for f in (step, batch, fleet, learner, workers, outage)} | {
    "http": http_step
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    logging.getLogger("mpcloop_client").setLevel(logging.ERROR)
    for part in parser.parse_args().parts:
        with Lab() as lab:
            PARTS[part](lab)
