"""The torch layer and the terminal costs take problems with any features."""

import casadi as ca
import numpy as np
import pytest
import torch
from pytest import approx

from mpcloop import Loop, ProblemError, dp
from mpcloop.torch import MPCLayer
from tests.combinations.features import LARGE, Plant, drive, problem_with


@pytest.mark.parametrize("features", LARGE.values(), ids=LARGE)
def test_the_layers_gradients_match_finite_differences(features):
    problem, plant, rng = problem_with(*features), Plant(features), np.random.default_rng(0)
    layer, schema = MPCLayer(problem), problem.build().schema
    theta = schema.theta_initial
    if "predictor" in features:
        with Loop(problem, method="fit") as loop:
            drive(loop, features)
            theta = loop.theta
    given = {
        "state": rng.uniform(0.02, 0.1, (2, schema.sent_states.size)),
        "theta": theta,
        "forecast": np.tile(schema.forecasts.vector(plant.forecast), (schema.horizon, 1)),
        "previous_action": rng.uniform(0.3, 0.5, (2, plant.actions)),
    }
    inputs = {name: torch.tensor(value, requires_grad=True) for name, value in given.items()}

    def loss(**changed):
        out = layer(**inputs | changed, constants=plant.constants)
        assert out.ok.all()
        return out.value.sum() + out.action.sum() + out.states[:, 2].sum()

    loss().backward()
    inside = (schema.theta_lower < theta) & (theta < schema.theta_upper)
    for name, value in inputs.items():
        nudge = torch.tensor(
            1e-5 * rng.normal(size=value.shape) * (inside if name == "theta" else 1)
        )
        change = (loss(**{name: value + nudge}) - loss(**{name: value - nudge})).item() / 2
        assert (value.grad * nudge).sum().item() == approx(change, rel=0.01, abs=1e-7), name


@pytest.mark.parametrize("extras", [["sensors", "offsets"], ["chance"], ["corrections"]])
def test_terminal_costs_ignore_what_extends_the_state_or_theta(extras):
    def costs(*features):
        problem = problem_with("delay", *features)
        if "chance" in features:
            problem.declared.noise.clear()  # so that it is fitted, as a part of θ
        made = [dp.riccati_cost(problem, forecast=0), dp.rollout_cost(problem, 0.1, steps=3)]
        d = problem.declared
        return ca.Function("costs", [d.x, d.p, d.theta], [ca.vertcat(*made)])([0.3, 0.2], 0, 1.2)

    assert costs(*extras).full() == approx(costs().full())


def test_a_predictor_has_no_terminal_cost_to_derive():
    with pytest.raises(ProblemError, match="predict"):
        dp.riccati_cost(problem_with("predictor"))
