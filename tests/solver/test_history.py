"""Plants of a problem with `past` send only their present state."""

import numpy as np
import pytest

from mpcloop import Problem, Solver
from mpcloop.solver import Service
from mpcloop.store import Store
from mpcloop_client.messages import ControlRequest, SolveRequest, Step
from tests.replicas import stored


def pipe(measured=False):
    problem = Problem("pipe", horizon=6)
    x, u = problem.state("x"), problem.action("u", guess=0.25)
    problem.step(x=0.9 * x - 0.2 * problem.past(x, 2) + problem.past(u, 2))
    problem.cost(all=x**2 + 0.1 * u**2)
    if measured:
        problem.measure(x=x, noise=0.01)
    return problem


PIPE = pipe()
SCHEMA = PIPE.build().schema


@pytest.fixture
def store():
    with Store("memory:") as store:
        yield store


@pytest.fixture
def service(store):
    with Service([PIPE], store) as service:
        service.refresh()
        yield service


def whole(xs, us):
    pasts = {"x.past1": xs[-2], "x.past2": xs[-3], "u.past1": us[-1], "u.past2": us[-2]}
    return SCHEMA.states.vector({"x": xs[-1], **pasts})


def send(service, plant="p", **request):
    return service.step(ControlRequest("pipe", "default", plant, **request))


@pytest.mark.parametrize("names", ["pppppp", "abcdef"], ids=["kept", "from the memory"])
def test_the_history_is_what_was_sent_and_applied(service, store, names):
    solver, xs, us, memory, expected = Solver(PIPE), [1.0] * 3, [0.25] * 2, b"", []
    for i, name in enumerate(names):
        reply = send(
            service, name, step=Step([xs[-1]], applied=[us[-1]] if i else None), memory=memory
        )
        expected.append(whole(xs, us))
        np.testing.assert_allclose(reply.action, solver.solve(expected[-1]).action, atol=1e-8)
        memory, xs, us = reply.memory, [*xs, 0.1 * i], [*us, reply.action[0] / 2]
    service.flush()
    np.testing.assert_array_equal(stored(store, SCHEMA)["state"], expected)


def test_missed_steps_are_bridged(service, store):
    first = send(service, step=Step([1.0], episode=5))
    send(service, step=Step([4.0], episode=5, number=3), memory=first.memory)
    service.flush()
    bridged = whole([2, 3, 4], first.plan[:3, 0])
    np.testing.assert_allclose(stored(store, SCHEMA)["state"][-1], bridged)


def test_resent_steps_get_no_history_that_they_do_not_show(service, store):
    played = {"episode": 5, "action": [0.0], "source": "plan"}
    send(service, resent=[Step([n], applied=[-n], number=n, **played) for n in (7, 8, 9)])
    service.flush()
    states = stored(store, SCHEMA)["state"]
    assert np.isnan(states[:2]).any(axis=1).all()
    np.testing.assert_array_equal(states[2], whole([7, 8, 9], [-8, -9]))


def test_a_solve_takes_the_state_with_or_without_its_history(service):
    for state in ([1.0], {"x": 1.0}, whole([1, 1, 1], [0.25, 0.25])):
        served = service.solve(SolveRequest("pipe", "default", state))
        np.testing.assert_allclose(served.action, Solver(PIPE).solve([1.0]).action)


def test_an_estimator_carries_the_history_itself(store):
    with Service([pipe(measured=True)], store) as service:
        service.refresh()
        plant, xs, us = service.plant("pipe", "p"), [1.0] * 3, [0.25] * 2
        for _ in range(12):
            reply = plant.step(measurement=[xs[-1]])
            error = reply.estimate - whole(xs, us)
            xs, us = [*xs, 0.9 * xs[-1] - 0.2 * xs[-3] + us[-2]], [*us, reply.action[0]]
    assert np.abs(error).max() < 1e-3
