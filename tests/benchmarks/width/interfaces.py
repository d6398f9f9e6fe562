"""The calls that are timed. Each takes one state, or a batch of them if its name says so."""

import asyncio
import http.client
import json
from queue import SimpleQueue

import grpc
import numpy as np
import torch

from mpcloop import Loop
from mpcloop.control import Controller
from mpcloop.torch import MPCLayer
from mpcloop_client import aio, connect
from tests.benchmarks.width.runs import theta_of


def in_process(stack, problem, states):
    layer, theta = MPCLayer(problem, threads=1), theta_of(problem.build())
    layer.theta.data, solver = torch.tensor(theta), layer.solver
    loop, sent = stack.enter_context(Loop(problem)), sent_as(problem)
    loop.group().put(theta)
    loop.refresh()

    def calls(gradients):
        plant, last = loop.plant(f"plant-{gradients}"), None

        def warm(state):
            nonlocal last
            last = solver.solve(state, theta=theta, warm=last, gradients=gradients)
            return last

        def batch(states, threads):
            return solver.solve_batch(states, theta=theta, gradients=gradients, threads=threads)

        return {
            "solve": warm,
            "cold solve": lambda state: solver.solve(state, theta=theta, gradients=gradients),
            "batch": lambda states: batch(states, 1),
            "threaded batch": lambda states: batch(states, None),
            "step": lambda state: plant.step(**{sent: state}, gradients=gradients),
            **(estimator_solve(problem, states, gradients) if problem.build().sensors else {}),
        }

    def backward(output):
        return lambda states: getattr(layer(torch.tensor(states)), output).sum().backward()

    return both_ways(calls) | {
        "torch batch": backward("action"),
        "torch batch, whole plan": backward("actions"),
        "empty torch batch": lambda states: (
            (torch.tensor(states) * layer.theta[0]).sum().backward()
        ),
    }


def estimator_solve(problem, states, gradients):
    """Return the engine's part of an estimate: one solve of a full window, as it was posed."""
    controller, memory, posed = Controller(problem), None, []
    solver = controller.estimator.solver
    solve, solver.solve = (
        solver.solve,
        lambda x, **given: posed.append((x, given)) or solve(x, **given),
    )
    for state in states:
        memory = controller.observe(state, None, memory).memory
    start, given = posed[-1]
    given = {name: np.copy(given[name]) for name in ("forecast", "theta")}
    return {"estimator": lambda _: solve(start, gradients=gradients, **given)}


class Network:
    """Connections to a solver service, and to a server that does nothing."""

    def __init__(self, lab, server):
        echo, web = lab.echo()
        self.runner = lab.enter_context(asyncio.Runner())
        self._client = lab.enter_context(connect(server.address))
        self._channel = lab.enter_context(grpc.insecure_channel(f"127.0.0.1:{echo}"))
        self._ours, self._theirs = (
            http.client.HTTPConnection("127.0.0.1", port) for port in (server.port, web)
        )
        self._outbox = SimpleQueue()
        self._echoes = self._channel.stream_stream("/Echo/Echo")(iter(self._outbox.get, None))
        lab.callback(self._outbox.put, None)
        self.runner.run(self._connect_async(server.address, echo))
        lab.callback(lambda: self.runner.run(self._close_async()))

    def calls(self, stack, problem):
        name, sent, client = problem.name, sent_as(problem), self._client
        once = self._channel.unary_unary("/Echo/Once")

        def calls(gradients):
            plant, memory = client.plant(name, f"grpc-{gradients}", deadline=60), None
            replies = {}
            waiting = self.runner.run(self._aio.plant(name, f"aio-{gradients}", deadline=60))
            stack.callback(plant.close)
            stack.callback(lambda: self.runner.run(waiting.close()))

            async def aio_step(state):
                return await waiting.step(**{sent: state}, gradients=gradients)

            def post(route, **body):
                path = f"/v1/problems/{name}/{route}"
                replies[route] = _post(self._ours, path, gradients=gradients, **body)
                return json.loads(replies[route])

            def http_step(state):
                nonlocal memory
                reply = post(
                    "step", plant=f"http-{gradients}", memory=memory, **{sent: state.tolist()}
                )
                memory = reply["memory"]

            return {
                "gRPC step": lambda state: plant.step(**{sent: state}, gradients=gradients),
                "asyncio step": aio_step,
                "HTTP step": http_step,
                "gRPC solve": lambda state: client.solve(name, state, gradients=gradients),
                "HTTP solve": lambda state: post("solve", state=state.tolist())["action"],
                "parsed step": lambda _: json.loads(replies["step"]),
                "parsed solve": lambda _: json.loads(replies["solve"]),
                "gRPC batch": lambda states: client.solve_batch(name, states, gradients=gradients),
            }

        return both_ways(calls) | {
            "empty stream": lambda _: self._outbox.put(b"") or next(self._echoes),
            "empty asyncio": self._echo_async,
            "empty call": lambda _: once(b""),
            "empty batch": lambda states: once(states.tobytes()),
            "empty POST": lambda _: _post(self._theirs, "/empty"),
        }

    def reconnect(self):
        """A server drops an HTTP connection that was idle for a while."""
        self._ours.close()
        self._theirs.close()

    async def _connect_async(self, address, echo):
        self._aio = aio.connect(address)
        self._aio_channel = grpc.aio.insecure_channel(f"127.0.0.1:{echo}")
        self._aio_echoes = self._aio_channel.stream_stream("/Echo/Echo")()

    async def _close_async(self):
        await self._aio_channel.close()
        await self._aio.close()

    async def _echo_async(self, _):
        await self._aio_echoes.write(b"")
        await self._aio_echoes.read()


def sent_as(problem):
    return "measurement" if problem.build().sensors else "state"


def both_ways(calls):
    """The names of calls with gradients end in ∇."""
    return calls(False) | {f"{name} ∇": call for name, call in calls(True).items()}


def _post(connection, path, **body):
    connection.request("POST", path, json.dumps(body).encode())
    return connection.getresponse().read()
