import numpy as np
import pytest
from pytest import approx

from mpcloop import InputError, lqr
from mpcloop.examples.laplacian import rollouts, truth


@pytest.mark.parametrize(("q", "best"), [(0.001, 0.137287), (10, 32.80426)])
def test_the_optimal_cost_is_the_published_one(q, best):
    assert truth.cost(truth.optimal_gain(q, 1), q, 1) == approx(best, rel=2e-6)
    assert truth.cost(np.zeros((3, 3)), q, 1) == np.inf


def test_least_squares_is_exact_without_noise_in_any_units():
    rng = np.random.default_rng(0)
    a, b = np.array([[0.5, 1e6], [2e-6, 0.9]]), np.array([[1e3], [0.0]])
    x, u = rng.standard_normal((20, 2)) * [1e6, 1], rng.standard_normal(20)
    estimate = lqr.identify(x, u, x @ a.T + np.outer(u, b))
    assert estimate.a == approx(a) and estimate.b == approx(b, abs=1e-6)
    assert max(estimate.error_a, estimate.error_b) < 1e-6


@pytest.mark.parametrize("count", [6, 100])
def test_the_bounds_hold_as_often_as_asked_and_are_not_slack(count):
    rng = np.random.default_rng(1)
    estimates = [lqr.identify(*rollouts(count, rng), 0.8, rng) for _ in range(100)]
    assert 0.75 <= np.mean([estimate.covers(truth) for estimate in estimates]) <= 0.97
    assert np.mean([estimate.noise for estimate in estimates], axis=0) == approx(np.eye(3), abs=0.1)


def test_the_bounds_are_those_of_refitting_resampled_data():
    rng = np.random.default_rng(2)
    x, u, following = rollouts(200, rng)
    estimate, causes = lqr.identify(x, u, following), np.c_[x, u]
    residuals = following - causes @ np.c_[estimate.a, estimate.b].T
    errors = np.linalg.pinv(causes) @ (residuals * rng.standard_normal((1000, len(x), 1)))
    bounds = [np.linalg.matrix_norm(part, ord=2) for part in np.split(errors, 2, axis=1)]
    assert np.quantile(bounds, 0.975, axis=1) == approx([estimate.error_a, estimate.error_b], 0.06)


def test_feedback_without_probing_bounds_nothing():
    x, _, following = rollouts(50, np.random.default_rng(3))
    for estimate in lqr.identify(x, -0.5 * x, following), lqr.identify(x[:4], x[4:8], x[1:5]):
        assert estimate.error_a == estimate.error_b == np.inf
        for synthesis in lqr.robust_gain, lqr.robust_response:
            assert "do not vary independently" in synthesis(estimate, 1, 1).reason


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lqr.System(np.ones((2, 3)), [1, 1]), r"a: expected shape \(2, 2\)"),
        (lambda: lqr.System(np.eye(2), [1, 1, 1]), "b: expected shape"),
        (lambda: lqr.System("1", 1), "a: expected numbers"),
        (lambda: lqr.System(2, 0).optimal_gain(1, 1), "no optimal gain"),
        (lambda: lqr.Estimate(1, 1, -0.1, 0), "error_a: cannot be negative"),
        (lambda: truth.optimal_gain(-1, 1), "q: must be positive semidefinite"),
        (lambda: truth.optimal_gain(1, 0), "r: must be positive definite"),
        (lambda: truth.optimal_gain(np.triu(np.ones((3, 3))), 1), "q: must be symmetric"),
        (lambda: truth.cost(np.eye(2), 1, 1), "controller: expected shape"),
        (lambda: lqr.identify([1, np.nan], [1, 2], [1, 2]), "states: every entry must be finite"),
        (lambda: lqr.identify([1, 2], [1, 2, 3], [1, 2]), "actions: expected shape"),
        (lambda: lqr.identify([1, 2], [1, 2], [1, 2], confidence=95), "confidence: expected"),
        (lambda: lqr.robust_response(lqr.Estimate(1, 1, 0, 0), 1, 1, 10**6), "length: expected"),
    ],
)
def test_bad_input_is_refused_by_name(call, message):
    with pytest.raises(InputError, match=message):
        call()
