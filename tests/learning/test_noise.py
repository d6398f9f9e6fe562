import numpy as np
import pytest
from pytest import approx

from mpcloop import Loop, Problem
from mpcloop.learning.noise import branches


def learned(problem, method, noise):
    """Run x⁺ = x + u + noise, with a cost that presses x down on a floor at 0."""
    state, rng = np.ones(1), np.random.default_rng(0)
    with Loop(problem, method=method) as loop:
        plant = loop.plant()
        for _ in range(600):
            state = state + plant.step(state).action + noise(rng)
        loop.learn()
        return loop.schema.theta.named(loop.theta)


def pressed():
    problem = Problem("pressed", horizon=4)
    x, u = problem.state("x"), problem.action("u", bounds=(-1, 1))
    problem.cost(stage=x + u**2 / 100)
    return problem, x, u


@pytest.mark.parametrize("method", ["fit", "twin"])
def test_a_fitted_tree_covers_the_noise(method):
    problem, x, u = pressed()
    problem.step(x=x + u + 2 * problem.disturbance("w", branches=5))
    problem.prefer("floor", x >= 0, penalty=100)
    theta = learned(problem, method, lambda rng: rng.uniform(-0.2, 0.1))
    assert theta["w.values"] == approx(np.linspace(-0.1, 0.05, 5), abs=2e-3)
    assert theta["w.weights"] == approx(np.array([1, 2, 2, 2, 1]) / 8, abs=0.04)


@pytest.mark.parametrize("method", ["fit", "twin"])
def test_a_chance_constraint_takes_its_noise_from_the_logs(method):
    problem, x, u = pressed()
    problem.step(x=x + u)
    problem.require("floor", x >= 0, probability=0.99)
    theta = learned(problem, method, lambda rng: rng.normal(0, 0.05))
    assert theta["noise.factor"][0] == approx([0.05], rel=0.1)


def test_branches_keep_the_mean():
    samples = np.random.default_rng(0).exponential(size=500)
    values, weights = branches(samples, 4)
    assert (weights.sum(), values @ weights) == approx((1, samples.mean()))
