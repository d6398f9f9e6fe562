import casadi as ca
import numpy as np
import pytest
import torch
from pytest import approx
from torch import nn

from mpcloop import InputError, Problem, ProblemError, Solver
from mpcloop.torch import MPCLayer, Network


def cart():
    problem = Problem("cart", horizon=5, discount=0.9)
    x, u = problem.state("x", size=2), problem.action("u", bounds=(-1, 1))
    gain, weights = problem.learnable("gain", 0.5), problem.learnable("weights", [1.0, 0.2])
    problem.step(x=ca.vertcat(x[0] + 0.3 * ca.sin(x[1]), x[1] + gain * u))
    error = ca.vertcat(x[0] - problem.forecast("goal"), x[1])
    problem.cost(track=ca.dot(weights, error**2), smooth=problem.change(u) ** 2 + u**2 / 10)
    problem.require("speed", x[1] <= 2)
    return problem


def tensors(*values):
    return [torch.tensor(value, dtype=torch.float64, requires_grad=True) for value in values]


STATES = [[1.0, 0.2], [-4.0, 0.3], [0.1, -0.4], [0.5, 0.5], [0.0, 1.0]]


@pytest.mark.parametrize("smoothing", [0.0, 0.05])
def test_gradcheck_of_every_output_by_every_input(smoothing):
    layer, rng = MPCLayer(cart(), smoothing=smoothing), np.random.default_rng(0)
    theta = rng.uniform([0.5, 1.0, 0.2], [0.6, 1.1, 0.3], (5, 3))

    def solve(state, theta, forecast, previous):
        out = layer(state, theta, forecast, previous_action=previous)
        return out.action, out.value, out.states, out.actions, out.action + out.states[:, 2]

    given = tensors(STATES, theta, rng.normal(size=(5, 1)) / 3, rng.normal(size=(5, 1)) / 3)
    assert torch.autograd.gradcheck(solve, given)


def test_gradcheck_of_q():
    layer = MPCLayer(cart())

    def solve(state, action):
        out = layer(state, forecast=torch.zeros(1, 1), action=action)
        return out.action, out.value, out.states, out.actions

    assert torch.autograd.gradcheck(solve, tensors(STATES[:2], [[0.3], [-0.2]]))


def test_failed_samples_are_reported_and_send_nothing_back():
    layer, state = MPCLayer(cart()), torch.tensor([[1.0, 0.2], [0.0, 9.0]], requires_grad=True)
    out = layer(state, forecast=torch.zeros(1, 1))
    assert out.ok.tolist() == [True, False] and out.status[1] == "infeasible"
    assert out.action.dtype == out.value.dtype == torch.float32
    (out.value.sum() + out.states.sum() + out.action.sum()).backward()
    assert state.grad.dtype == torch.float32 and out.degenerate.tolist() == [False, True]
    assert state.grad[0].abs().min() > 0 and not state.grad[1].any()
    assert torch.isfinite(layer.theta.grad).all() and layer.theta.grad.any()


def test_a_network_learns_to_produce_theta():
    torch.manual_seed(0)
    layer, maker = MPCLayer(cart()), nn.Linear(2, 1)
    states, goal = torch.rand(32, 2) - 0.5, torch.zeros(1, 1)
    wanted = layer(states, {"gain": torch.tensor(0.9)}, goal).action.detach()
    optimiser = torch.optim.Adam(maker.parameters(), 0.05)
    for _ in range(200):
        optimiser.zero_grad()
        gain = 0.6 + maker(states)[:, 0] / 4
        ((layer(states, {"gain": gain}, goal).action - wanted) ** 2).mean().backward()
        optimiser.step()
    assert gain.detach().numpy() == approx(0.9, abs=0.02)


def test_bad_input_names_the_field():
    layer = MPCLayer(cart())
    with pytest.raises(InputError, match="state"):
        layer(torch.zeros(2), forecast=torch.zeros(1, 1))
    with pytest.raises(InputError, match="gian"):
        layer(torch.zeros(1, 2), {"gian": torch.ones(())}, torch.zeros(1, 1))


def test_networks_in_the_dynamics_and_the_terminal_cost():
    torch.manual_seed(0)
    problem = Problem("learned", horizon=4)
    x, u = problem.state("x", size=2), problem.action("u", bounds=(-1, 1))
    layers = nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 4), nn.GELU(), nn.Linear(4, 2, bias=False)
    drift = Network(problem, "drift", nn.Sequential(*layers).double())
    layers = nn.Linear(2, 3), nn.Softplus(2), nn.SiLU(), nn.Sigmoid(), nn.Linear(3, 1)
    end = Network(problem, "end", nn.Sequential(*layers).double())
    problem.step(x=x + ca.vertcat(0, u) + drift(x, u))
    problem.cost(stage=ca.sumsqr(x) + u**2)
    problem.terminal_cost(end=end(x))

    plan = Solver(problem).solve([0.5, -0.2])
    xs, us = torch.tensor(plan.states), torch.tensor(plan.actions)
    following = xs[:-1] + torch.cat([0 * us, us], 1) + drift.module(torch.cat([xs[:-1], us], 1))
    assert following.detach().numpy() == approx(plan.states[1:], abs=1e-6)
    value = (xs[:-1] ** 2).sum() + (us**2).sum() + end.module(xs[-1])
    assert plan.value == approx(value.item())

    layer, weights = MPCLayer(problem), drift.theta() | end.theta()

    def action(*values):
        return layer(xs[:1], dict(zip(weights, values, strict=True))).action

    assert torch.autograd.gradcheck(action, list(weights.values()))


def test_a_layer_with_a_kink_is_refused():
    with pytest.raises(ProblemError, match="ReLU"):
        Network(cart(), "net", nn.Sequential(nn.Linear(2, 2), nn.ReLU()))
