from functools import partial

import numpy as np
import pytest
from pytest import approx

from mpcloop import lqr
from mpcloop.examples.laplacian import rollouts, truth
from mpcloop.lqr import synthesis
from mpcloop.lqr.certificates import loop_gain

FORMS = pytest.mark.parametrize(
    "form", [lqr.robust_gain, partial(lqr.robust_response, length=12)], ids=["gain", "response"]
)


def on_the_edge(estimate, rng):
    """Return a plant that is wrong by the whole of both bounds, in every direction."""
    misses = []
    for size, like in (estimate.error_a, estimate.a), (estimate.error_b, estimate.b):
        left, _, right = np.linalg.svd(rng.standard_normal(like.shape), full_matrices=False)
        misses.append(like + size * left @ right)
    return lqr.System(*misses, estimate.noise)


@FORMS
@pytest.mark.parametrize("seed", range(6))
def test_the_bound_holds_on_the_edge_of_the_uncertainty(form, seed):
    rng = np.random.default_rng(seed)
    n, m = [(1, 1), (2, 1), (3, 2)][seed % 3]
    a, b = 0.6 * rng.standard_normal((n, n)), rng.standard_normal((n, m))
    q, r, noise = rng.uniform(0.1, 5, n), rng.uniform(0.1, 5, m), rng.uniform(0, 2, n)
    for error in 0.7 ** np.arange(20):  # so that the certificate is near its limit
        estimate = lqr.Estimate(a, b, error, error, noise)
        if (design := form(estimate, q, r)).ok:
            break
    worst = max(on_the_edge(estimate, rng).cost(design.controller, q, r) for _ in range(30))
    assert worst <= design.cost_bound < np.inf


@FORMS
def test_with_no_error_it_is_the_riccati_solution(form):
    design = form(lqr.Estimate(truth.a, truth.b, 0, 0), 10, 1)
    assert truth.cost(design.controller, 10, 1) == approx(32.80426, rel=1e-4)
    assert design.cost_bound == approx(32.80426, rel=5e-3)


def test_a_scalar_gain_is_the_minimax_one():
    gains = np.linspace(-2, 0, 20001)
    poles = np.abs(1.1 + gains) + 0.1 + 0.2 * np.abs(gains)
    worst = (1 + 3 * gains**2) / np.maximum(1 - poles**2, 1e-9)
    design = lqr.robust_gain(lqr.Estimate(1.1, 1, 0.1, 0.2), 1, 3)
    assert design.controller.item() == approx(gains[worst.argmin()], abs=2e-3)
    assert design.cost_bound == approx(worst.min(), rel=1e-4)


@FORMS
def test_the_limit_of_certification_is_the_true_one_for_a_scalar(form):
    assert form(lqr.Estimate(2, 1, 0.3, 0.33), 1, 1).ok  # deadbeat leaves 0.3 + 2 × 0.33
    design = form(lqr.Estimate(2, 1, 0.3, 0.36), 1, 1)
    assert not design.ok and design.cost_bound == np.inf
    with pytest.raises(ValueError, match=r"not enough data.*0\.36 in B"):
        _ = design.controller


@FORMS
def test_a_solver_s_word_is_not_taken(form, monkeypatch):
    def misreporting(program, *args, **settings):
        found = honest(program, *args, **settings)
        for variable in program.variables():
            if variable.ndim == 2 and variable.shape[0] == 1 and variable.size > 1:
                variable.value = 0.3 * variable.value  # the actions
        return found

    estimate, honest = lqr.Estimate([[1.5, 1], [0, 0.5]], [1, 1], 0.01, 0.01), synthesis.solved
    assert form(estimate, 1, 1).ok
    monkeypatch.setattr(synthesis, "solved", misreporting)
    assert not form(estimate, 1, 1).ok


@FORMS
def test_the_excess_cost_shrinks_with_data(form):
    rng = np.random.default_rng(0)
    designs = [form(lqr.identify(*rollouts(count, rng)), 0.001, 1) for count in (30, 200, 2000)]
    costs = [truth.cost(design.controller, 0.001, 1) for design in designs]
    assert np.inf > costs[0] > costs[1] > costs[2] > 0.137287


@FORMS
@pytest.mark.parametrize(
    ("cost", "noise", "action"), [(1e6, 1, 1), (1, 1e-8, 1), (1, 1, 1e6), (1, 1, 1e-6)]
)
def test_units_do_not_matter(form, cost, noise, action):
    plain = form(lqr.Estimate(truth.a, truth.b, 0.1, 0.1), 1, 1)
    other = lqr.Estimate(truth.a, truth.b * action, 0.1, 0.1 * action, noise)
    bound = form(other, cost, cost * action**2).cost_bound
    assert bound == approx(plain.cost_bound * cost * noise, rel=0.01)


def test_the_peak_gain_is_bounded_between_the_sampled_frequencies():
    rng = np.random.default_rng(0)
    response = lqr.Response(rng.standard_normal((9, 1, 1)), np.zeros((9, 1, 1)), np.zeros((1, 1)))
    peak = np.abs(np.fft.rfft(response.states.ravel(), 2**18)).max()
    bound = loop_gain(lqr.Estimate(1, 1, 1, 0), response, np.array([1, 1e-15]))
    assert peak <= bound <= 1.001 * peak


def test_a_running_controller_costs_what_was_computed():
    rng = np.random.default_rng(0)
    response = lqr.robust_response(lqr.identify(*rollouts(60, rng)), 0.1, 1, length=8).controller
    control, x, costs = response.start(), np.zeros((400, 3)), []
    for _ in range(250):
        u = control(x)
        costs.append(np.mean(0.1 * x**2 + u**2) * 3)
        x = x @ truth.a.T + u + rng.standard_normal(x.shape)
    assert np.mean(costs[50:]) == approx(truth.cost(response, 0.1, 1), rel=0.02)
