import casadi as ca
import httpx
import numpy as np
import pytest
from click.testing import CliRunner

from mpcloop import Estimator, Loop, Problem, Solver
from mpcloop.cli import main
from mpcloop.examples import linear
from mpcloop.problem import InputError
from mpcloop.solver import Service
from mpcloop.store import Store
from mpcloop_client import InvalidInput
from mpcloop_client.messages import ControlRequest, Step
from tests.replicas import PATIENT, replica, stored


def cart(**estimator):
    problem = Problem("cart", horizon=6)
    place, speed, force = problem.state("place"), problem.state("speed"), problem.action("force")
    problem.step(place=place + speed, speed=0.9 * speed + force + problem.forecast("wind"))
    problem.cost(all=place**2 + force**2)
    problem.measure(gps=place, wheels=ca.vertcat(speed, speed), noise=problem.learnable("σ", 0.1))
    problem.estimator(**{"window": 3} | estimator)
    return problem


CART = cart()
SCHEMA, WIND = CART.build().schema, [0.1]
READINGS = [
    {"gps": 1.0, "wheels": [0.1, 0.2]},
    {"wheels": [None, -0.3]},
    {},
    {"gps": None, "wheels": [-0.2, -0.2]},
    [0.2, None, 0.0],
    {"gps": 0.1},
    {"gps": 0.0},
]


@pytest.fixture(scope="module")
def server():
    with replica(problems=(CART, linear.problem)) as running:
        yield running


@pytest.fixture(scope="module")
def expected():
    estimator, solver, estimate, action, found = Estimator(CART), Solver(CART), None, None, []
    for reading in READINGS:
        estimate = estimator.estimate(reading, estimate, action, forecast=WIND)
        action = solver.solve(estimate.state, forecast=WIND).action
        found.append([*estimate.state, *action])
    return np.array(found)


def play(plant):
    replies = [plant.step(measurement=reading, forecast=WIND) for reading in READINGS]
    assert all(reply.estimated for reply in replies)
    return [[*reply.estimate, *reply.action] for reply in replies]


def test_a_loop_estimates_and_then_solves(expected):
    with Loop(CART) as loop:
        np.testing.assert_allclose(play(loop.plant()), expected, atol=1e-8)


def test_so_does_grpc_and_it_logs_both_readings_and_estimates(server, client, group, expected):
    assert client.describe("cart").measurements == {"gps": (), "wheels": (2,)}
    with client.plant("cart", id="a", group=group, deadline=PATIENT) as plant:
        np.testing.assert_allclose(play(plant), expected, atol=1e-8)
        plant.end(measurement={"gps": 0.05})
    records = stored(server.store, SCHEMA, group)
    np.testing.assert_array_equal(records["measurement"][1], [np.nan, np.nan, -0.3])
    np.testing.assert_allclose(records["state"][:-1], expected[:, :2], atol=1e-8)
    assert np.isfinite(records["state"][-1]).all()


def test_so_does_http_with_its_window_in_the_memory_alone(http, group, expected):
    memory = None
    for i, (reading, row) in enumerate(zip(READINGS, expected, strict=True)):
        # A new name each time keeps the server from using anything that it has kept.
        body = {"plant": f"p{i}", "measurement": reading, "forecast": WIND, "memory": memory}
        body |= {"group": group, "deadline": PATIENT}
        answer = http.post("/v1/problems/cart/step", json=body).json()
        np.testing.assert_allclose(
            [*answer["estimate"].values(), *answer["action"]], row, atol=1e-8
        )
        memory = answer["memory"]


def test_the_wrong_kind_of_observation_is_refused(client, http):
    plant = client.plant("cart", id="a", deadline=PATIENT)
    for given, words in [
        ({"state": [0, 0]}, r"state: 'cart' takes a `measurement` \(gps, wheels\)"),
        ({}, "measurement: 'cart' takes"),
        ({"measurement": {"radar": 1}}, "measurement: unknown name 'radar'"),
        ({"measurement": [1, 2]}, "measurement: expected 3 numbers"),
        ({"measurement": {"gps": np.inf}}, "measurement: gps is inf"),
        ({"measurement": {"gps": "1"}}, "measurement.gps: expected numbers"),
    ]:
        with pytest.raises(InvalidInput, match=words):
            plant.step(forecast=WIND, **given)
    answer = http.post("/v1/problems/linear/step", json={"plant": "p", "measurement": [1, 2]})
    assert (answer.status_code, answer.json()["field"]) == (422, "measurement")


def step(service, number, reading, memory=b"", applied=None, **more):
    sent = Step(None, WIND, applied=applied, episode=7, number=number, measurement=reading)
    return service.step(ControlRequest("cart", "default", "p", None, sent, memory, **more))


@pytest.fixture
def service():
    with Store("memory:") as store, Service([CART], store) as service:
        service.refresh()
        yield service


def test_steps_that_the_service_missed_count_as_unmeasured_moves_of_the_plan(service):
    first = reply = step(service, 0, READINGS[0])
    for number in (1, 2):
        reply = step(service, number, {}, reply.memory, first.plan[number - 1])
    told = step(service, 3, {"gps": 0.5}, reply.memory, first.plan[2])
    np.testing.assert_allclose(step(service, 3, {"gps": 0.5}, first.memory).estimate, told.estimate)
    after_the_plan = step(service, 50, READINGS[0], first.memory)
    np.testing.assert_allclose(after_the_plan.estimate, first.estimate)


def test_without_time_to_estimate_it_predicts_and_says_so(service):
    first = step(service, 0, READINGS[0])
    late = step(service, 1, {"gps": 9.0}, first.memory, deadline=1e-9)
    assert not late.estimated
    assert late.estimate[0] == pytest.approx(first.estimate.sum())


def test_a_cut_memory_is_refused_and_an_edited_estimator_starts_afresh(service):
    first = step(service, 0, READINGS[0])
    for cut in (1, 12, 96):
        with pytest.raises(InputError, match="memory"):
            step(service, 1, {}, first.memory[:-cut])
    with Store("memory:") as store, Service([cart(offset_free=True)], store) as edited:
        edited.refresh()
        reply = step(edited, 1, READINGS[0], first.memory)
    np.testing.assert_allclose(reply.estimate[:2], first.estimate)


def test_measurements_outlive_a_change_of_the_states():
    with Store("memory:") as store:
        with Service([CART], store) as service:
            service.refresh()
            step(service, 0, READINGS[0])
        records = store.group(cart(offset_free=True).build().schema).steps.latest(5).records
    assert records["measurement"].tolist() == [[1.0, 0.1, 0.2]]


def test_the_monitor_shows_steps_that_have_no_estimate(server, group):
    resent = [
        Step(None, WIND, episode=9, number=n, action=[0.1], source="plan", measurement=[1, 0, 0])
        for n in range(12)
    ]
    server.service.step(
        ControlRequest("cart", group, "p", resent=resent, flush=True, deadline=PATIENT)
    )
    assert np.isnan(stored(server.store, SCHEMA, group)["state"]).all()
    with httpx.Client(base_url=f"{server.url}/v1/problems/cart", trust_env=False) as http:
        for route in ("plants", "costs", "plants/path"):
            assert http.get(route, params={"group": group, "id": "p"}).status_code == 200


def test_check_times_the_estimator_and_names_what_it_cannot_see(tmp_path):
    assert "warning" not in CliRunner().invoke(main, ["check", "example:heaters"]).output
    (file := tmp_path / "blind.py").write_text(
        "from mpcloop import Problem\n"
        "problem = Problem('blind', horizon=3)\n"
        "place, speed = problem.state('place'), problem.state('speed')\n"
        "problem.step(place=place + speed, speed=speed + problem.action('push'))\n"
        "problem.cost(all=place**2)\n"
        "problem.measure(wheel=speed, noise=0.1)\n"
    )
    output = CliRunner().invoke(main, ["check", str(file)]).output
    assert "sensors    1 (wheel)" in output
    assert "estimator  solved over 8 steps" in output
    assert "an error in place neither shows" in output
