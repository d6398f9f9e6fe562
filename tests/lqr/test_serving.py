import subprocess
import sys

import casadi as ca
import numpy as np
import pytest
from pytest import approx

from mpcloop import InputError, Loop, lqr
from mpcloop.control import Controller
from mpcloop.examples import laplacian, linear
from mpcloop.examples.laplacian import truth
from mpcloop.store import Store
from mpcloop_client import connect
from tests.lqr.plants import optimal_costs, served
from tests.replicas import PATIENT
from tests.servers import MPCLOOP, wait_until


@pytest.mark.parametrize("size", [1e-3, 1, 100])
def test_the_served_action_is_the_gain_s_and_probing_keeps_to_theta(size):
    controller, gain = Controller(laplacian.problem), np.arange(9.0).reshape(3, 3) / 10 - np.eye(3)
    x = size * np.random.default_rng(0).standard_normal((1000, 3))
    for probe, deviation in (3, 1), (0.05, 0.05):
        theta = controller.schema.theta.vector(
            {"gain": gain, "probe": probe}, controller.schema.theta_initial
        )
        decision = controller.step(x, theta=theta, seed=1)
        assert decision.solution.action == approx(x @ gain.T, abs=1e-5)
        noise = decision.action - x @ gain.T
        assert noise.std() == approx(deviation, rel=0.05) and np.abs(noise).max() <= probe + 1e-3


def test_robust_lqr_learns_around_a_set_point_in_mixed_units():
    plant = lqr.System([[1, 100], [0, 1]], [0, 0.002], [1e2, 1e-4])
    guess, q, rest = lqr.System([[0.8, 60], [0, 0.8]], [0, 0.006]), [1e-4, 1], np.array([5e3, 0])
    problem = lqr.regulator(
        "mixed", guess, q, 1e-4, explore=20, bounds=(-500, 900), state=rest, action=200
    )
    rng, x = np.random.default_rng(0), np.zeros(2)
    with Loop(problem, "robust-lqr") as loop:
        link = loop.plant()
        for step in range(1, 901):
            u = link.step(rest + x).action - 200
            x = plant.a @ x + plant.b @ u + rng.normal(0, [10, 0.01])
            if step % 300 == 0:
                loop.learn()
        gain = loop.schema.theta.named(loop.theta)["gain"]
    best = plant.cost(plant.optimal_gain(q, 1e-4), q, 1e-4)
    assert plant.cost(guess.optimal_gain(q, 1e-4), q, 1e-4) > 1.5 * best
    assert plant.cost(gain, q, 1e-4) < 1.1 * best


def test_robust_lqr_stabilises_a_plant_that_diverges_slowly():
    problem = lqr.regulator("slow", truth, 0.001, 1, explore=1, gain=np.zeros((3, 3)))
    *_, theta, messages = served(problem, "robust-lqr", 0, 500, q=0.001)
    assert truth.cost(theta["gain"], 0.001, 1) < 1
    assert not any("rolled back" in message for message in messages)


def test_without_probing_it_says_that_the_data_are_not_enough():
    problem = lqr.regulator("still", laplacian.guess, 10, 1, explore=0)
    *_, theta, messages = served(problem, "robust-lqr", 0, 70)
    assert "not enough data" in messages[-1]
    assert theta["gain"] == approx(laplacian.guess.optimal_gain(10, 1))


def test_adaptive_lqr_doubles_its_epochs_and_its_regret_slows():
    costs, _, theta, messages = served(laplacian.problem, "adaptive-lqr", 0, 3000)
    assert 5 <= sum(": better" in message for message in messages) <= 7
    assert truth.cost(theta["gain"], 10, 1) < 1.02 * 32.80426 and theta["probe"] < 0.45
    regret = costs - optimal_costs(0, 3000)
    assert regret[1500:].mean() < 0.5 * regret[:400].mean()


def test_the_services_learn_a_certified_gain_from_a_live_plant(spawn, tmp_path):
    url, ports = str(tmp_path / "store.db"), ["--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0"]
    up = spawn(
        *MPCLOOP, "up", "example:laplacian", "--method", "adaptive-lqr", "--store", url, *ports
    )
    plant = laplacian.Plant(0)
    with connect(up.wait_for_output(r"gRPC  (\S+)\n").group(1)) as client:
        link = client.plant("laplacian", "one", deadline=PATIENT)

        def learned():
            for _ in range(5):
                reply = link.step(plant.state)
                plant.step(reply.action)
            return reply.theta_version > 0

        wait_until(learned)
    with Store(url) as store:
        schema = laplacian.problem.build().schema
        theta = schema.theta.named(store.group(schema, "default").version(1).theta)
    assert truth.cost(theta["gain"], 10, 1) < 54.9  # the first gain's
    assert theta["probe"] < 3


def test_the_methods_refuse_another_kind_of_problem():
    with pytest.raises(InputError, match=r"need a problem from mpcloop\.lqr\.regulator"):
        Loop(linear.problem, "robust-lqr")


def test_casadis_numpy_mode_changes_nothing():
    def fingerprint():
        system = lqr.System(np.eye(2), np.eye(2))
        problem = lqr.regulator("pair", system, 1, 1, explore=[1, 2], state=[3, 4], action=[5, 6])
        return problem.build().program.fingerprint

    usual, mode = fingerprint(), ca.GlobalOptions.getNumpyMode()
    ca.GlobalOptions.setNumpyMode(1)  # a flat array and a column then broadcast to a matrix
    try:
        assert fingerprint() == usual
    finally:
        ca.GlobalOptions.setNumpyMode(mode)


def test_only_synthesis_needs_cvxpy():
    script = """
import sys
sys.modules["cvxpy"] = None
import mpcloop.examples.laplacian
from mpcloop.learning.methods import find_method
find_method("adaptive-lqr")
"""
    error = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert error.strip().endswith("adaptive-lqr needs cvxpy: pip install '.[lqr]'")
