"""Learning from measurements alone."""

import numpy as np
import pytest

from mpcloop import Loop, Problem
from mpcloop.control import Controller, Memory
from mpcloop.examples import heaters
from mpcloop.learner.reading import read_transitions
from mpcloop.learning import Equations
from mpcloop.learning.hidden.completion import Completion
from mpcloop.store import Store
from mpcloop_client import connect
from tests.learning.errand import travel
from tests.servers import MPCLOOP, free_port, wait_until

A, B = np.array([[1, 0.2], [0, 0.95]]), np.array([0.02, 0.2])
DRIFT, NOISE = np.array([0.01, 0.1]), 0.2

problem = Problem("cart", horizon=12)
x, u = problem.state("x", 2), problem.action("u", explore=0.1)
problem.step(x=A @ x + B * u)
problem.cost(all=x[0] ** 2 + 0.05 * u**2)
problem.measure(place=x[0], noise=problem.learnable("noise", 0.02, (1e-3, 10)))
drift = [DRIFT[0], problem.learnable("drift", 0.5, (1e-3, 10))]
problem.estimator(process_noise={"x": drift}, initial={"x": 0}, window=3)


def drive(plant, steps, seed, spoil=lambda step, reading: reading):
    rng, states = np.random.default_rng(seed), [np.zeros(2)]
    for step in range(steps):
        reading = states[-1][0] + NOISE * rng.normal()
        reading = None if rng.random() < 0.1 else spoil(step, reading)
        action = plant.step(measurement={"place": reading}).action
        states.append(A @ states[-1] + B * action + DRIFT * rng.normal(size=2))
    return np.array(states)


def true_cost(theta):
    controller, rng = Controller(problem), np.random.default_rng(5)
    states, memory, costs = np.zeros((200, 2)), Memory(), []
    for _ in range(100):
        readings = states[:, :1] + NOISE * rng.normal(size=(200, 1))
        decision = controller.observe(readings, None, memory, np.array(theta, float))
        costs.append(states[:, 0] ** 2 + 0.05 * decision.action[:, 0] ** 2)
        states = states @ A.T + decision.action * B + DRIFT * rng.normal(size=(200, 2))
        memory = decision.memory
    return np.mean(costs[30:])


@pytest.mark.parametrize("method", ["twin", "fit"])
def test_the_estimators_noise_is_learned_until_it_does_as_well_as_the_true_one(method):
    with Loop(problem, method=method) as loop:
        drive(loop.plant(), 400, 0)
        before = true_cost(loop.theta)
        assert "better" in loop.learn()
        best = true_cost([NOISE, DRIFT[1]])
        assert before > 5 * best
        assert true_cost(loop.theta) < 1.03 * best


@pytest.fixture(scope="module")
def inferred():
    """Plants of several ages, of which one has a glitch and then a frozen sensor."""

    def spoil(step, reading):
        return 1e5 if step == 380 else 0.123 if 100 < step < 130 else reading

    with Loop(problem) as loop:
        paths = [drive(loop.plant(f"p{n}"), n, n)[:-2] for n in (150, 600, 2, 300)]
        drive(loop.plant("faulty"), 382, 1, spoil)
        paths.append(drive(loop.plant("last"), 700, 2)[:-2])
        data = read_transitions(loop.group())
    model = problem.build()
    data = Completion(model, np.random.default_rng(0))(data, model.schema.theta_initial)
    return data, np.vstack(paths[:4])


def test_the_fit_finds_the_true_noise_despite_faulty_readings(inferred):
    found = inferred[0].sensing.inferred
    np.testing.assert_allclose(found.theta, [NOISE, DRIFT[1]], rtol=0.15)


def test_drawn_states_are_near_the_truth_and_as_noisy_as_the_plant(inferred):
    data, truth = inferred[0][: len(inferred[1])], inferred[1]
    errors = data.next_state - data.state @ A.T - data.action * B
    assert errors[:, 1].std() == pytest.approx(DRIFT[1], rel=0.15)
    assert np.nanstd(data.sensing.inferred.error[data.sensing.at]) == pytest.approx(NOISE, rel=0.1)
    assert (data.state - truth)[:, 0].std() < 0.6 * NOISE


def test_a_rebuilt_window_gives_the_estimate_of_the_filter_that_it_came_from(inferred):
    data = inferred[0][::7]
    found = data.sensing.inferred
    decision = Equations(Controller(problem)).decide(data, found.theta[None])
    # The filter has also fitted the one noise that is not learnable, so they differ a little.
    np.testing.assert_allclose(
        decision.memory.estimate.state, found.mean[data.sensing.at], atol=0.05
    )


def run_lab(plant, steps):
    lab, costs = heaters.Plant(0), []
    for _ in range(steps):
        reply = plant.step(measurement=lab.state, forecast=lab.forecast(15))
        costs.append(lab.step(reply.action))
    plant.end(measurement=lab.state)
    return np.mean(costs[heaters.HOLD :]), reply.theta_version  # once it has warmed up


def test_the_temperature_lab_is_learned_over_grpc_from_its_sensors_alone(tmp_path, spawn):
    grpc, http = (f"127.0.0.1:{free_port()}" for _ in range(2))
    url = f"sqlite:///{tmp_path}/lab.db"
    flags = "example:heaters", "--store", url
    spawn(*MPCLOOP, "solver", *flags, "--grpc", grpc, "--http", http).wait_for_output("gRPC")
    with Store(url) as store, connect(grpc) as client:
        plant = client.plant("heaters", id="lab", deadline=30)
        before, _ = run_lab(plant, 240)
        learner = spawn(*MPCLOOP, "learner", *flags, "--seed", 0)
        learner.wait_for_output("version 1")
        learner.stop()
        wait_until(
            lambda: (
                client.plant("heaters", id="x")
                .step(measurement={}, forecast=[40, 40])
                .theta_version
            )
        )
        after, _ = run_lab(plant, 240)
        schema = heaters.problem.build().schema
        fitted = schema.theta.named(store.group(schema).version(1).fitted)
    assert after < 0.4 * before
    np.testing.assert_allclose(fitted["gain"], [200 / 5720, 100 / 5720], rtol=0.15)
    assert fitted["lag"] == pytest.approx(140, rel=0.15)


def test_episodes_that_end_at_different_steps_are_learned_from_measurements():
    errand = Problem("errand", horizon=3)
    place, speed = errand.state("place"), errand.action("speed", bounds=(0.1, 1), explore=0.05)
    errand.step(place=place + speed)
    errand.cost(time=1 + 4 * speed**2)
    errand.measure(place=place, noise=0.02)
    errand.learn_corrections()
    rng = np.random.default_rng(0)

    def mean_total(link):
        def policy(place, cost):
            return link.step(measurement=rng.normal(place, 0.02), cost=cost).action

        totals = []
        for _ in range(6):
            end, costs = travel(policy, rng)
            link.end(measurement=end, cost=costs[-1], terminal=True)
            totals.append(sum(costs))
        return np.mean(totals)

    with Loop(errand, seed=0) as loop:
        before = mean_total(link := loop.plant())
        loop.learn()
        assert mean_total(link) < 0.7 * before
