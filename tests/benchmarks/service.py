"""The solver service under load, as real processes on loopback.

    python -m tests.benchmarks.service [batch fleet learner workers outage]

Things that are compared take turns, so that they meet the same noise.
"""

import asyncio
import gc
import socket
import time
from contextlib import ExitStack

import numpy as np

from mpcloop import Solver
from mpcloop.examples import linear
from mpcloop.store import Store
from mpcloop_client import aio, connect
from tests.benchmarks import quadrotor
from tests.benchmarks.lab import cpu_seconds, run_parts
from tests.fleet import Fleet
from tests.replicas import LINEAR
from tests.servers import MPCLOOP

TURNS = 60


def batch(lab):
    client = lab.enter_context(connect(lab.solver(quadrotor.__file__).address))
    solver, states = Solver(quadrotor.problem), quadrotor.states(256)
    calls = [
        lambda: solver.solve_batch(states, gradients=True),
        lambda: client.solve_batch("quadrotor", states, gradients=True),
    ]
    times = [[], []]
    for _ in range(TURNS):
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
            plant, link = linear.Plant(0), client.plant("linear", "p", f"g{group}")
            for _ in range(1000):
                plant.step(link.step(plant.state).action)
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


if __name__ == "__main__":
    run_parts(__doc__, {f.__name__: f for f in (batch, fleet, learner, workers, outage)})
