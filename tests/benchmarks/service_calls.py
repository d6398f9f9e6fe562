"""Each call of the solver service against its floor: the transport's empty call plus a bare solve.

    python -m tests.benchmarks.service_calls [step aio_step http_step solve aio_solve http_solve]

Things that are compared take turns, so that they meet the same noise.
"""

import asyncio
import http.client
import inspect
import json
import time
from queue import SimpleQueue

import grpc
import numpy as np

from mpcloop import Solver
from mpcloop.examples import home, linear
from mpcloop_client import aio, connect
from tests.benchmarks.lab import run_parts

TURNS, STEPS = 80, 50
EXAMPLES = {"linear": linear, "home": home}
SERVED = [f"example:{name}" for name in EXAMPLES]


def bare_solve(example, warm=True):
    solver, last = Solver(example.problem), None

    def act(state, forecast):
        nonlocal last
        last = solver.solve(state, forecast=forecast, warm=last if warm else None)
        return last.action

    return act


def closed_loop(example, act):
    """Return a function that runs one step of the example's plant, and times only `act`."""
    plant, horizon = example.Plant(0), example.problem.build().schema.horizon
    drive = bare_solve(example)  # where nothing else does: a plant may be unstable

    async def step():
        forecast = plant.forecast(horizon)
        rows, started = forecast if forecast.size else None, time.perf_counter()
        action = act(plant.state, rows)
        if inspect.iscoroutine(action):
            action = await action
        seconds = time.perf_counter() - started
        plant.step(drive(plant.state, rows) if action is None else action)
        return seconds

    return step


async def compare(title, name, empties, calls, warm=True):
    """A step starts from the last solution, so it is compared with a `warm` solve."""
    acts = [bare_solve(EXAMPLES[name], warm), *calls.values(), *empties.values()]
    loops, times = [closed_loop(EXAMPLES[name], act) for act in acts], [[] for _ in acts]
    for _ in range(1 + TURNS):
        for loop, seconds in zip(loops, times, strict=True):
            seconds += [await loop() for _ in range(STEPS)]
    for level in (50, 99):
        solve, *rest = (1e6 * np.percentile(t[STEPS:], level) for t in times)
        for empty, base in zip(empties, rest[len(calls) :], strict=True):
            ours = zip(calls, rest, strict=False)
            shown = "; ".join(
                f"{call} {us:.0f} µs = {us / (base + solve):.2f}×" for call, us in ours
            )
            print(f"{title} {name} p{level}: {empty} {base:.0f} + solve {solve:.0f} µs; {shown}")


def both_ways(controller):
    """Exploring takes a second solve."""
    return {"step": controller(False), "exploring": controller(True)}


def echo_channel(lab):
    return lab.enter_context(grpc.insecure_channel(f"127.0.0.1:{lab.echo()[0]}"))


async def step(lab):
    client, outbox = lab.enter_context(connect(lab.solver(*SERVED).address)), SimpleQueue()
    echoes = echo_channel(lab).stream_stream("/Echo/Echo")(iter(outbox.get, None))

    def empty(*_):
        outbox.put(b"")
        next(echoes)

    for name in EXAMPLES:

        def controller(explore, name=name):
            plant = client.plant(name, f"p{explore}", explore=explore)
            return lambda state, forecast: plant.step(state, forecast, cost=1.0).action

        await compare("gRPC", name, {"empty": empty}, both_ways(controller))


async def aio_step(lab):
    channel = grpc.aio.insecure_channel(f"127.0.0.1:{lab.echo()[0]}")
    async with aio.connect(lab.solver(*SERVED).address) as client, channel:
        echoes = channel.stream_stream("/Echo/Echo")()

        async def empty(*_):
            await echoes.write(b"")
            await echoes.read()

        for name in EXAMPLES:
            plants = [await client.plant(name, f"p{e}", explore=e) for e in (False, True)]

            def controller(explore, plants=plants):
                async def act(state, forecast):
                    return (await plants[explore].step(state, forecast, cost=1.0)).action

                return act

            await compare("asyncio", name, {"empty": empty}, both_ways(controller))


async def solve(lab):
    client = lab.enter_context(connect(lab.solver(*SERVED).address))
    once = echo_channel(lab).unary_unary("/Echo/Once")
    for name in EXAMPLES:

        def act(state, forecast, name=name):
            return client.solve(name, state, forecast=forecast).action

        await compare("gRPC", name, {"empty": lambda *_: once(b"") or None}, {"Solve": act}, False)


async def aio_solve(lab):
    channel = grpc.aio.insecure_channel(f"127.0.0.1:{lab.echo()[0]}")
    async with aio.connect(lab.solver(*SERVED).address) as client, channel:
        once = channel.unary_unary("/Echo/Once")

        async def empty(*_):
            await once(b"")

        for name in EXAMPLES:

            async def act(state, forecast, name=name):
                return (await client.solve(name, state, forecast=forecast)).action

            await compare("asyncio", name, {"empty": empty}, {"Solve": act}, False)


def post(connection, path, state, forecast, **body):
    body |= {"state": state.tolist(), "forecast": None if forecast is None else forecast.tolist()}
    connection.request("POST", path, json.dumps(body).encode())
    return json.loads(connection.getresponse().read())


def http_links(lab, **body):
    """Return a connection to a solver, and the empty calls."""
    ports = lab.solver(*SERVED).port, lab.echo()[1]
    ours, theirs = (http.client.HTTPConnection("127.0.0.1", port) for port in ports)

    def empty(*_):
        theirs.request("POST", "/empty", b"{}")
        json.loads(theirs.getresponse().read())

    def ignored(*given):
        """The plant writes the same JSON, which the route never reads."""
        post(theirs, "/empty", *given, **body)

    return ours, {"empty": empty, "empty, same request": ignored}


async def http_step(lab):
    ours, empties = http_links(lab, plant="p", memory=None, explore=False)
    for name in EXAMPLES:

        def controller(explore, path=f"/v1/problems/{name}/step"):
            last = {"memory": None}

            def act(*given):
                nonlocal last
                last = post(ours, path, *given, plant="p", memory=last["memory"], explore=explore)
                return last["action"]

            return act

        await compare("HTTP", name, empties, both_ways(controller))


async def http_solve(lab):
    ours, empties = http_links(lab)
    for name in EXAMPLES:

        def act(*given, path=f"/v1/problems/{name}/solve"):
            return post(ours, path, *given)["action"]

        await compare("HTTP", name, empties, {"solve": act}, False)


if __name__ == "__main__":
    parts = step, aio_step, http_step, solve, aio_solve, http_solve
    run_parts(__doc__, {f.__name__: lambda lab, f=f: asyncio.run(f(lab)) for f in parts})
