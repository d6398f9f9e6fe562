from functools import cache

import numpy as np
import pytest
from pytest import approx

from mpcloop import InputError, lqr
from mpcloop.lqr import exploration
from tests.lqr.plants import CART, SAFE, breaks_limits, explored, model_error, wrong_carts


@cache
def design():
    return lqr.explore_safely(CART, 1, 1, **SAFE)


def test_no_limit_breaks_in_a_thousand_trials_and_the_model_improves():
    rng = np.random.default_rng(0)
    a, b = wrong_carts(rng, 1000)
    x, u = explored(design().controller.start(), a, b, rng, 1000)
    assert not breaks_limits(x, u).any()
    for values, name in (x, "states"), (u, "actions"):
        lower, upper = design().certificate[name]
        assert (lower <= values).all() and (values <= upper).all()
    assert np.sum(x[:-1] ** 2, axis=2).max() + np.max(u**2) <= design().cost_bound
    errors = [model_error(x[:, i], u[:, i], a[i], b[i]) for i in range(0, 40, 2)]
    assert np.median(errors) < SAFE["error_a"] / 3


def test_the_optimal_gain_would_break_them():
    rng, gain = np.random.default_rng(0), CART.optimal_gain(1, 1)
    assert breaks_limits(*explored(lambda x: x @ gain.T, *wrong_carts(rng, 100), rng, 50)).any()


def test_with_an_exact_model_the_worst_disturbance_attains_the_range():
    exact = SAFE | {"error_a": 0, "error_b": 0, "start": 0, "state_bounds": ([-1, -2.5], None)}
    found = lqr.explore_safely(CART, 1, 1, **exact)
    control, x = found.controller.start(), np.zeros(2)
    for response in found.controller.states[::-1, 0]:
        u = control(x) - 0.5 * np.sign(response @ CART.b)
        x = CART.a @ x + CART.b @ u - 0.05 * np.sign(response)
    reserve = found.certificate["echo"] * np.abs(found.controller.states[:, 0]).sum()
    assert -1 <= x[0] - reserve == approx(found.certificate["states"][0, 0])


@pytest.mark.parametrize(("x", "u"), [(1e4, 1e4), (1e-4, 1e-4), (1, 1e4)])
def test_units_do_not_matter(x, u):
    scales = {
        "error_b": x / u,
        "noise": x,
        "probe": u,
        "state_bounds": x,
        "action_bounds": u,
        "start": x,
    }
    setting = SAFE | {name: np.multiply(SAFE[name], scale) for name, scale in scales.items()}
    found = lqr.explore_safely(lqr.System(CART.a, CART.b * x / u), x**-2, u**-2, **setting)
    assert found.cost_bound == approx(design().cost_bound, rel=0.01)


def test_too_much_probing_has_no_controller():
    found = lqr.explore_safely(CART, 1, 1, **SAFE | {"probe": 1.5}, length=8)
    assert not found.ok and "lower the probe" in found.reason


def test_an_answer_that_misses_the_bounds_is_not_certified(monkeypatch):
    monkeypatch.setattr(exploration, "MARGIN", -0.01)
    monkeypatch.setattr(exploration, "ECHOES", design().certificate["echo"][None] / 0.55)
    assert not lqr.explore_safely(CART, 1, 1, **SAFE).ok


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"start": [5, 0]}, "start: is outside"),
        ({"state_bounds": (4, -4)}, "state_bounds: each lower"),
        ({"noise": [1, 2, 3]}, "noise: expected 1 or 2"),
        ({"noise": 0, "probe": 0}, "nothing is explored"),
        ({"error_b": np.inf}, "error_b: expected finite"),
    ],
)
def test_bad_input_is_refused_by_name(change, message):
    with pytest.raises(InputError, match=message):
        lqr.explore_safely(CART, 1, 1, **SAFE | change)
