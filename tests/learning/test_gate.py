from dataclasses import replace

import numpy as np
import pytest

from mpcloop.learning import Gate, Proposal
from tests.learning.plants import (
    BEST_BACKOFF,
    Tank,
    equations_of,
    logged,
    strict_tank,
    tank,
    tank_theta,
)


def judge(theta, current, data=None, problem=None, **kind):
    data = logged(Tank(0), 1000, explore=0.1) if data is None else data
    gate = Gate(equations_of(problem or tank()), np.random.default_rng(0))
    return gate.judge(Proposal(theta, current, **kind), current, *data.split(300))


def test_a_better_theta_passes_with_its_evidence():
    verdict = judge(tank_theta(BEST_BACKOFF), tank_theta(0))
    assert verdict.passed and verdict.reason.startswith("better")
    assert verdict.evidence["twin_cost"]["current"] == pytest.approx(1.22, rel=0.2)
    assert verdict.evidence["twin_gain"] > verdict.evidence["margin"] > 0


def test_a_step_that_overshoots_is_halved_if_its_method_allows():
    too_far, too_near = tank_theta(2 * BEST_BACKOFF + 0.15), tank_theta(0.12)
    assert not judge(too_far, too_near).passed
    verdict = judge(tank_theta(0.5), too_near, divisible=True)
    assert verdict.passed and "half way" in verdict.reason
    assert verdict.theta == pytest.approx(tank_theta(0.31))
    assert judge(tank_theta(BEST_BACKOFF), tank_theta(0), divisible=True).evidence["share"] == 1


@pytest.mark.parametrize("backoff", [0.1, BEST_BACKOFF, 0.6])
def test_nothing_beats_the_optimum(backoff):
    assert not judge(tank_theta(backoff), tank_theta(BEST_BACKOFF)).passed


@pytest.mark.parametrize(
    ("entry", "value", "reason"),
    [(0, np.nan, "keep is nan"), (0, 7, "outside"), (3, -1, "semidef")],
)
def test_an_invalid_theta_is_refused_by_name(entry, value, reason):
    theta = tank_theta(BEST_BACKOFF)
    theta[entry] = value
    verdict = judge(theta, tank_theta(0))
    assert not verdict.passed and reason in verdict.reason


def test_the_held_out_data_decide_and_not_the_method_s():
    plant = Tank(0, noise=0.05)
    data = logged(plant, 1000, change=lambda step: step == 700 and setattr(plant, "noise", 0.1))
    assert judge(tank_theta(0.14), tank_theta(0.25), data[:700]).passed
    assert not judge(tank_theta(0.14), tank_theta(0.25), data).passed


def test_a_poor_twin_allows_only_a_small_step():
    plant = Tank(0, noise=0.03)
    data = logged(plant, 1000, change=lambda step: step == 700 and setattr(plant, "noise", 0.1))
    verdict = judge(tank_theta(BEST_BACKOFF), tank_theta(0), data)
    assert verdict.passed and "only a small step" in verdict.reason
    assert 0 < verdict.theta[2] < 0.04


def test_a_trial_need_only_not_be_ruinous():
    best = tank_theta(BEST_BACKOFF)
    assert judge(tank_theta(0.6), best, trial=True).passed
    assert not judge(tank_theta(-0.3), best, trial=True).passed


def test_no_saving_buys_more_breaches_of_a_hard_limit():
    data = replace(logged(Tank(0), 1000), cost=np.full(1000, np.nan))
    verdict = judge(np.array([0.1]), np.array([0.3]), data, strict_tank())
    assert verdict.evidence["twin_gain"] > verdict.evidence["margin"]
    assert not verdict.passed and "hard limits more often" in verdict.reason


def test_a_theta_that_cannot_be_solved_is_refused():
    verdict = judge(np.array([5.0]), np.array([0.3]), problem=strict_tank())
    assert not verdict.passed and "fails to solve 256 of 256" in verdict.reason


def test_a_clearly_safer_theta_passes_though_it_costs_more():
    data = replace(logged(Tank(0), 1000), cost=np.full(1000, np.nan))
    verdict = judge(np.array([0.3]), np.array([0.0]), data, strict_tank())
    assert verdict.passed and verdict.reason.startswith("safer")
    assert verdict.evidence["twin_gain"] < 0
