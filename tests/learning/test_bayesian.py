from dataclasses import replace

import numpy as np
import pytest

from mpcloop import Loop, Problem
from mpcloop.learner.supervision import on_trial
from mpcloop.learning import Twin
from mpcloop.learning.methods import bayesian
from mpcloop.learning.methods.bayesian import measure
from mpcloop.learning.methods.box import Box
from tests.learning.errand import excess_after_learning
from tests.learning.plants import (
    BEST_BACKOFF,
    Driver,
    Tank,
    equations_of,
    logged,
    tank,
    tank_theta,
    true_cost,
)


def searched(problem, plant, rounds, steps):
    with Loop(problem, "bayesian") as loop:
        driver = Driver(loop.plant(), plant)
        for _ in range(rounds):
            driver.run(steps)
            loop.learn()
        return loop.theta


def test_it_tunes_a_plant_that_never_stops(capsys):
    theta = searched(tank(), Tank(0), rounds=14, steps=150)
    assert true_cost(tank(), theta, Tank) < 1.1 * true_cost(tank(), tank_theta(BEST_BACKOFF), Tank)
    assert not capsys.readouterr().out


def test_it_searches_a_declared_learnable_over_its_bounds():
    problem = Problem("setpoint", horizon=2)
    level, inflow = problem.state("level"), problem.action("inflow", bounds=(0, 2), explore=0.05)
    problem.step(level=0.8 * level + inflow)
    problem.cost(follow=(level - problem.learnable("setpoint", 1.5, bounds=(1, 3))) ** 2)
    (setpoint,) = searched(problem, Tank(0), rounds=12, steps=100)
    assert setpoint == pytest.approx(2 + BEST_BACKOFF, abs=0.15)


def test_it_stops_experimenting_until_the_plant_changes(monkeypatch):
    monkeypatch.setattr(bayesian, "PATIENCE", 1)
    with Loop(tank(), "bayesian") as loop:
        driver = Driver(loop.plant(), Tank(0))

        def round_():
            driver.run(100)
            return loop.learn()

        assert any("nothing better" in round_() for _ in range(40))
        latest = loop.group().head().latest
        assert all("nothing better" in round_() for _ in range(3))
        assert loop.group().head().latest == latest and not on_trial(loop.group().head())
        driver.plant.draw = 0.4
        assert any("trial" in round_() for _ in range(4))


def test_it_hurries_to_a_goal():
    assert excess_after_learning("bayesian", rounds=16, episodes=2) < 1.3  # from 2.55


def test_cost_is_a_mean_for_each_version_but_a_sum_for_whole_episodes_that_end():
    step = np.arange(100)
    data = replace(logged(Tank(0), 100), cost=1.0 + (step >= 60), version=step // 60)
    twin = Twin(equations_of(tank()), data)
    assert [(m.version, m.cost) for m in measure(twin, data)] == [(0, 1), (1, 2)]
    ends = step % 25 == 24
    episodes = replace(data, episode=step // 25, step=step % 25, last=ends, terminal=ends)
    assert [(m.version, m.cost) for m in measure(twin, episodes)] == [(0, 25), (0, 25), (1, 50)]


def test_a_box_knows_its_own_points_and_no_others():
    twin = Twin(equations_of(tank()), logged(Tank(0), 200))
    box, fitted = Box.around(twin, twin.fit.theta), twin.fit.theta
    point = np.random.default_rng(0).random(box.size)
    assert 1 <= box.size <= 4
    assert box.point(box.theta(point, fitted), fitted) == pytest.approx(point)
    assert box.point(tank_theta(backoff=5.0), fitted) is None
