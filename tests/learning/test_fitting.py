import numpy as np
import pytest

from mpcloop.examples import linear
from mpcloop.learning import fit_model, prediction_errors
from tests.learning.plants import Tank, equations_of, logged, tank, transitions


@pytest.fixture
def equations():
    return equations_of(tank())


def test_a_linear_fit_is_least_squares(equations):
    data = logged(Tank(0), 2000, explore=0.3)
    causes = np.c_[data.state, np.ones(len(data))]
    expected, (squares,), *_ = np.linalg.lstsq(causes, (data.next_state - data.action)[:, 0])
    fit = fit_model(equations, data)
    assert fit.theta[equations.free] == pytest.approx(expected, abs=2e-3)
    covariance = squares / len(data) * np.linalg.inv(causes.T @ causes)
    assert fit.covariance == pytest.approx(covariance, rel=0.05)


def test_a_state_without_noise_is_fitted_exactly():
    plant, rng = linear.Plant(0), np.random.default_rng(0)
    states, actions = [plant.state], []
    for _ in range(40):
        actions.append(np.clip(rng.normal(-2 * plant.state[1], 0.3), -1, 1))
        plant.step(actions[-1:])
        states.append(plant.state)
    equations = equations_of(linear.problem)
    named = equations.schema.theta.named(fit_model(equations, transitions(states, actions)).theta)
    assert [*named["A"][1], named["B"][1]] == pytest.approx([0, 1.1, 0.2], abs=1e-5)


def test_whitening_removes_the_bias_of_a_lasting_disturbance(equations):
    data = logged(Tank(0, memory=0.7), 4000, explore=0.1)
    assert fit_model(equations, data).theta[0] > 0.95
    whitened = fit_model(equations, data, whiten=True)
    assert whitened.theta[0] == pytest.approx(0.8, abs=0.03)
    assert whitened.memory[:, 0] == pytest.approx([0.7, 0, 0, 0], abs=0.05)


def test_a_multi_step_fit_suffers_less_from_sensor_noise(equations):
    rng, levels = np.random.default_rng(0), [2.0]
    inflows = rng.uniform(0.2, 0.6, 3000)
    for inflow in inflows:
        levels.append(0.8 * levels[-1] + inflow)
    data = transitions(levels + rng.normal(0, 0.1, len(levels)), inflows)
    one, many = (abs(fit_model(equations, data, steps=k).theta[0] - 0.8) for k in (1, 20))
    assert one > 0.1 and many < one / 3


def test_the_multi_step_jacobian_matches_differences_across_a_gap(equations):
    data, theta = logged(Tank(0), 30)[np.arange(30) != 12], equations.schema.theta_initial
    _, jacobian = prediction_errors(equations, data, theta, steps=5)
    for column, entry in enumerate(equations.free):
        nudge = 1e-6 * np.eye(len(theta))[entry]
        down, up = (prediction_errors(equations, data, theta + s * nudge, 5)[0] for s in (-1, 1))
        assert jacobian[..., column] == pytest.approx((down - up) / 2e-6, rel=1e-6)


def test_the_fit_stays_in_its_bounds(equations):
    data = logged(Tank(0, keep=1.1), 200, explore=0.3)
    assert 0.999 < fit_model(equations, data).theta[0] <= 1
