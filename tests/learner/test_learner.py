"""Rounds of learning, through `Loop`."""

from dataclasses import replace

import numpy as np
import pytest

from mpcloop import Loop, Problem
from mpcloop.store import Outcome
from tests.learning.plants import (
    BEST_BACKOFF,
    Driver,
    Tank,
    proposing,
    strict_tank,
    tank,
    tank_theta,
    true_cost,
)

BEST = tank_theta(BEST_BACKOFF)


def outcomes(loop):
    return [decision.outcome for decision in loop.group().decisions()[::-1]]


def put_on_probation(loop, theta):
    group = loop.group()
    group.publish(group.head(), theta, tank_theta(0), "past the gate", share=1.0)
    loop.refresh()


def started(loop, theta, plant, steps=400):
    loop.group().put(theta)
    loop.refresh()
    driver = Driver(loop.plant(), plant)
    driver.run(steps)
    return driver


def test_a_good_theta_goes_on_probation_and_is_confirmed():
    with Loop(tank(), proposing(BEST)) as loop:
        assert "waiting for data" in loop.learn()
        driver = Driver(loop.plant(), Tank(0))
        driver.run(200)
        assert loop.learn().startswith("version 1: better")
        driver.run(520)
        assert driver.reply.theta_version == 1 and loop.group().head().stable.number == 0
        assert loop.learn() == "Fixed has found nothing better"
        assert outcomes(loop) == [Outcome.PROBATION, Outcome.PROMOTED]
        evidence = loop.group().decisions()[0].evidence
        assert evidence["measured_cost"] == pytest.approx(0.48, abs=0.05)
        assert evidence["stable_cost"] > evidence["measured_cost"]


@pytest.mark.parametrize("backoff", [-0.1, 1.5])
def test_a_bad_theta_that_got_past_the_gate_is_rolled_back(backoff):
    with Loop(tank(), proposing(BEST)) as loop:
        driver = started(loop, BEST, Tank(0))
        put_on_probation(loop, tank_theta(backoff))
        driver.run(100)
        assert loop.learn().startswith("rolled back: version 2 is worse")
        assert np.array_equal(loop.theta, BEST)


def test_a_cost_that_only_the_plant_knows_rolls_a_theta_back():
    class Fined(Tank):
        def step(self, action):
            return 5 * (self.state[0] < 2.5) + super().step(action)

    with Loop(tank(), proposing(BEST)) as loop:
        driver = started(loop, tank_theta(1.2), Fined(0), steps=1)
        driver.plant.state = np.array([3.2])
        driver.link = loop.plant()
        driver.run(300)
        assert loop.learn().startswith("version 2: better")
        driver.run(50)
        assert loop.learn().startswith("rolled back")


def test_a_theta_that_seems_dearer_is_never_confirmed_for_want_of_proof():
    class Fined(Tank):
        fine = 0

        def step(self, action):
            self.fine -= 1
            return 20 * (self.fine >= 0) + super().step(action)

    with Loop(tank(), proposing(BEST)) as loop:
        driver = started(loop, BEST, Fined(0))
        put_on_probation(loop, tank_theta(0.24))
        driver.run(300)
        driver.plant.fine = 10  # one spell, which no margin can tell from bad luck
        driver.run(300)
        assert loop.learn().startswith("version 2 is in doubt")
        driver.run(1450)
        assert loop.learn().startswith("rolled back") and np.array_equal(loop.theta, BEST)


@pytest.mark.parametrize(("stable", "candidate", "kept"), [(0, 0.3, 0.3), (0.3, 0, 0.3)])
def test_on_probation_hard_limits_come_before_cost(stable, candidate, kept):
    with Loop(strict_tank(), proposing(np.array([np.nan]))) as loop:
        link, plant, group = loop.plant(), Tank(0), loop.group()
        for margin, share in ((stable, None), (candidate, 1.0)):
            group.publish(group.head(), [margin], [margin], "given", share=share)
            loop.refresh()
            for _ in range(300):
                plant.step(link.step(plant.state).action)
        loop.learn()
        assert loop.theta == [kept]


def test_worse_weather_does_not_roll_a_good_theta_back():
    with Loop(tank(), proposing(BEST)) as loop:
        driver = started(loop, tank_theta(0.15), Tank(0))
        put_on_probation(loop, BEST)
        driver.plant.draw = 0.15
        driver.run(520)
        loop.learn()
        promotion = next(d for d in loop.group().decisions() if d.outcome == Outcome.PROMOTED)
        assert promotion.evidence["measured_cost"] > 1.3 * promotion.evidence["earlier_cost"]


def test_only_a_share_of_a_fleet_is_on_probation():
    with Loop(tank(), proposing(BEST)) as loop:
        fleet = [Driver(loop.plant(f"tank-{i}"), Tank(i)) for i in range(8)]

        def versions_after(steps):
            for _ in range(steps):
                for driver in fleet:
                    driver.run(1)
            loop.learn()
            for driver in fleet:
                driver.run(1)
            return sorted(driver.reply.theta_version for driver in fleet)

        assert versions_after(30) == versions_after(30) == [0] * 6 + [1] * 2
        assert versions_after(230) == [1] * 8


def test_manual_approval_and_a_pause_both_hold_learning_back():
    with Loop(tank(), proposing(BEST), approve="manual") as loop:
        Driver(loop.plant(), Tank(0)).run(200)
        loop.group().pause()
        assert loop.learn() == "paused"
        loop.group().resume()
        loop.learn()
        assert loop.learn() == "version 1 is waiting for approval"
        assert not np.array_equal(loop.theta, BEST)
        loop.group().approve()
        assert np.array_equal(loop.theta, BEST)


def test_a_trial_is_measured_and_never_becomes_stable():
    lessons = []

    class Trying(proposing(tank_theta(0.25), trial=True)):
        def propose(self, lesson):
            lessons.append(lesson)
            proposal = super().propose(lesson)
            return [proposal, None, replace(proposal, theta=tank_theta(-1))][len(lessons) - 1]

    with Loop(tank(), Trying) as loop:
        driver = started(loop, BEST, Tank(0))
        for _ in range(3):
            loop.learn()
            driver.run(510)
        assert [lesson.trial for lesson in lessons] == [None, 2, 2]
        assert (lessons[1].everything.version == 2).sum() == 509
        assert np.array_equal(lessons[1].thetas[2], tank_theta(0.25))
        assert Outcome.PROMOTED not in outcomes(loop) and np.array_equal(loop.theta, BEST)


def test_corrupted_data_do_not_spoil_theta():
    with Loop(tank()) as loop:
        link, plant, cost = loop.plant(), Tank(0), None
        for step in range(1, 1201):
            reading = reading if 500 < step < 560 else plant.state  # noqa: F821
            reading = np.array([1e3]) if step == 700 else reading
            if step % 97 == 0:
                with pytest.raises(ValueError, match="state"):
                    link.step([np.nan])
            cost = plant.step(link.step(reading, cost=1e6 if step == 250 else cost).action)
            if step % 300 == 0:
                group = loop.group()
                group.append(group.steps.latest(50))
                loop.learn()
        costs = [true_cost(tank(), v.theta, Tank) for v in loop.group().history()[::-1]]
    assert costs[-1] < 1.03 * true_cost(tank(), BEST, Tank)
    assert max(np.divide(costs[1:], costs[:-1])) < 1.02


def test_learning_follows_a_plant_that_has_changed_for_good():
    with Loop(tank()) as loop:
        driver = started(loop, BEST, Tank(0), steps=3000)
        driver.plant.keep, driver.plant.noise = 0.65, 0.05
        for _ in range(3):
            driver.run(150)
            loop.learn()
        thetas = loop.theta, tank_theta(0.105, keep=0.65)
    found, best = (true_cost(tank(), t, lambda s: Tank(s, 0.65, 0.05)) for t in thetas)
    assert found < 1.03 * best


def test_a_seed_repeats_a_run_of_many_episodes():
    def run():
        with Loop(tank(), seed=3) as loop:
            link = loop.plant()
            for episode in range(4):
                driver = Driver(link, Tank(episode))
                driver.run(30)
                link.end(driver.plant.state, driver.cost)
            loop.learn()
            return loop.theta

    first = run()
    assert first[2] > 0 and np.array_equal(first, run())


def test_steps_and_theta_are_kept_by_name_after_an_edit(tmp_path):
    store = str(tmp_path / "store.db")
    with Loop(tank(), "fit", store=store) as loop:
        started(loop, BEST, Tank(0, noise=0.01), steps=300)
    edited = Problem("tank", horizon=8)
    level, inflow = edited.state("level"), edited.action("inflow", bounds=(0, 2))
    gain, keep = edited.learnable("gain", 2.0), edited.learnable("keep", 0.5)
    edited.step(level=keep * level + gain * inflow)
    edited.cost(pump=inflow)
    edited.prefer("enough", level >= 2.1, penalty=20)
    with Loop(edited, "fit", store=store) as loop:
        assert loop.theta.tolist() == [2.0, 0.8]
        loop.learn()
        assert loop.theta == pytest.approx([1, 0.8], abs=0.05)
