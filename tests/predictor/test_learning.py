import casadi as ca
import numpy as np
import pytest
from scipy.optimize import linprog

from mpcloop import Loop, Problem, Solver
from mpcloop.examples.simulation import SimulatedPlant
from mpcloop.learning.predictor import fit_predictor, regress
from mpcloop_client import connect
from tests.predictor.plants import excited, impulse_response, mean_cost, shadow
from tests.replicas import PATIENT, replica

N = 6


def model(quantile=None):
    problem = Problem("plant", horizon=N)
    y, u = problem.state("y", 2), problem.action("u", 2)
    problem.predict(past=4, quantile=quantile)
    problem.cost(error=ca.sumsqr(y) + ca.sumsqr(u))
    return problem.build()


def fitted(model, data):
    theta = fit_predictor(model.predictor, data, model.schema.theta_initial)
    model.schema.check_theta(theta)  # its bounds hold it causal
    return model.predictor.matrix(theta)


@pytest.mark.parametrize(
    ("noise", "feedback", "tolerance"), [(0, 0, 1e-5), (0.1, 0, 0.03), (0.3, 1.5, 0.06)]
)
def test_the_fit_finds_the_impulse_response_in_open_and_closed_loop(noise, feedback, tolerance):
    plant = model()
    gains = fitted(plant, excited(plant, 6000, noise, feedback))[:, 16:-1].reshape(N, 2, N, 2)
    for k, lag in zip(*np.tril_indices(N), strict=True):
        np.testing.assert_allclose(gains[k, :, k - lag], impulse_response(N)[lag], atol=tolerance)


def test_a_quantile_is_undercut_that_often_on_new_data():
    plant = model(quantile=[0.1, 0.8])
    phi, new = fitted(plant, excited(plant, 3000, 0.1)), excited(plant, 3000, 0.1, seed=1)
    span = np.arange(10, len(new) - N)[:, None] + np.arange(N)
    window = new.state[span[:, 0]][:, plant.predictor.window]
    causes = np.c_[window, new.action[span].reshape(len(span), -1), np.ones(len(span))]
    below = new.next_state[span][..., :2] < (causes @ phi.T).reshape(-1, N, 2)
    np.testing.assert_allclose(below.mean(axis=0), np.tile([0.1, 0.8], (N, 1)), atol=0.05)


def test_the_quantile_fit_reaches_the_linear_programs_loss():
    random = np.random.default_rng(0)
    x = random.uniform(0, 1, (400, 3))
    y = x @ [5, -8, 3] + 2 * x[:, 0] * random.exponential(size=400)
    costs = np.r_[np.zeros(4), np.full(400, 0.9), np.full(400, 0.1)]
    rows = np.c_[x, np.ones(400), np.eye(400), -np.eye(400)]
    best = linprog(costs, A_eq=rows, b_eq=y, bounds=[(None, None)] * 4 + [(0, None)] * 800).fun

    def loss(quantile):
        errors = y - x @ regress(x, y[:, None], quantile)[:, 0]
        errors -= np.quantile(errors, 0.9)
        return np.maximum(0.9 * errors, -0.1 * errors).sum()

    assert loss(np.array([0.9])) < 1.005 * best < 0.97 * loss(None)


def test_too_few_rows_give_a_tame_predictor():
    plant = model()
    assert np.abs(fitted(plant, excited(plant, 12))).max() < 5


class Dryer(SimulatedPlant):
    action_min, action_max = (0.0,), (1.0,)
    state, _drum = np.zeros(1), 0.0

    def _advance(self, action):
        cost = action[0] ** 2 + 3 * max(-self.state[0], 0)
        self.state = 0.6 * self.state + self._drum + 0.15 * self._rng.standard_normal(1)
        self._drum = 0.3 * self._drum + 2 * action[0] - 0.8
        return cost


@pytest.fixture(scope="module")
def problem():
    problem = Problem("dryer", horizon=4)
    dryness, heat = problem.state("dryness"), problem.action("heat", bounds=(0, 1))
    problem.predict(past=2)
    problem.cost(power=heat**2)
    problem.prefer("dry", dryness >= 0, penalty=3)
    return problem


def test_tuning_beats_fitting_on_a_noisy_plant_that_sends_only_its_output(problem):
    costs = {}
    for method in ("fit", "twin"):
        with Loop(problem, method) as loop:
            shadow(loop, Dryer(0), np.random.default_rng(1).uniform(0.1, 0.7, (400, 1)))
            loop.learn()
            costs[method] = mean_cost(loop, Dryer(2), 600)
    assert costs["fit"] < 0.5
    assert costs["twin"] < 0.8 * costs["fit"]


def test_the_service_keeps_the_window_for_a_plant(problem, tmp_path):
    url, solver = str(tmp_path / "store.db"), Solver(problem)
    with Loop(problem, "fit", store=url) as loop:
        shadow(loop, Dryer(0), np.random.default_rng(1).uniform(0.1, 0.7, (100, 1)))
        loop.learn()
        theta, history = loop.theta, loop.schema.history
    plant, earlier, actions = Dryer(3), None, []
    with replica(url, [problem]) as server, connect(server.address) as client:
        link = client.plant("dryer", id="far", deadline=PATIENT)
        for _ in range(10):
            state = history.complete(plant.state, earlier)
            actions.append(link.step({"dryness": plant.state[0]}).action)
            np.testing.assert_allclose(
                actions[-1], solver.solve(state, theta=theta).action, atol=1e-4
            )
            plant.step(actions[-1])
            earlier = history.following(state, actions[-1])
    assert np.std(actions) > 0.02
