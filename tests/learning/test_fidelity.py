from dataclasses import replace

import numpy as np
import pytest

from mpcloop import Solver
from mpcloop.learning import Gate, Lesson, Proposal, Twin
from mpcloop.learning.fidelity import mismatch
from mpcloop.learning.measuring import measured_rise
from mpcloop.learning.methods.twin import TwinTuning
from mpcloop.learning.probation import review
from tests.learning.plants import Tank, equations_of, tank, tank_theta, transitions

THETA = tank_theta(0.23)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def controlled(plant, steps=1500, theta=THETA):
    solver, states, actions, costs = Solver(tank()), [plant.state], [], []
    for _ in range(steps):
        actions.append(solver.solve(plant.state, theta=theta).action)
        costs.append(plant.step(actions[-1]))
        states.append(plant.state)
    return transitions(states, actions, costs)


def wrong_with(data, rng, theta=THETA):
    return mismatch(Twin(equations_of(tank()), data), theta, data, rng)


@pytest.mark.parametrize("seed", range(5))
def test_a_sound_twin_passes_whatever_noise_is_on_the_reported_cost(seed, rng):
    data = controlled(Tank(seed, memory=0.2 * seed))
    assert wrong_with(data, rng) is None
    assert wrong_with(replace(data, cost=2 * data.cost + rng.normal(0, 5, 1500)), rng) is None


def test_a_constant_cost_is_understood(rng):
    assert wrong_with(replace(controlled(Tank(0)), cost=np.ones(1500)), rng) is None


def unrelated(rng):
    data = controlled(Tank(0), theta=tank_theta(0))
    return replace(data, cost=np.repeat(rng.normal(0, 0.3, 30), 50))


def test_a_cost_that_is_neither_declared_nor_learned_stops_tuning_but_not_fitting(rng):
    data, equations = unrelated(rng), equations_of(tank())
    start, current = equations.schema.theta_initial, tank_theta(0.1, keep=0.85)
    proposal = TwinTuning(equations, rng).propose(Lesson(data, current, start, data, {}))
    assert "declared cost is not the reported one" in proposal.caveat
    assert (
        proposal.theta == pytest.approx(tank_theta(0.1), abs=0.05) and proposal.theta.max() < 0.84
    )
    assert (
        "cannot judge" not in Gate(equations, rng).judge(proposal, current, *data.split(700)).reason
    )
    verdict = Gate(equations, rng).judge(Proposal(THETA, start), start, *data.split(700))
    assert not verdict.passed and "cannot judge" in verdict.reason


class Spilling(Tank):
    """Showers fill it, and an overflow that the model lacks then takes much of that away."""

    def step(self, action):
        cost = super().step(action)
        showered = self.state + 4 * (self.rng.random() < 0.3)
        self.state = np.where(self.state > 4, 2.3, showered)
        return cost


def test_a_twin_that_charges_for_what_never_happens_is_found_out(rng):
    data = controlled(Spilling(0, noise=0.01))
    assert "the twin charges" in wrong_with(data, rng)
    assert wrong_with(data, rng, theta=tank_theta(1.5)) is None  # this log says nothing of that θ


def episodes(seed, count, reward):
    """Episodes of 50 steps, whose endings pay about `reward`."""
    data, step = controlled(Tank(seed), 50 * count), np.arange(50 * count)
    ends, episode = step % 50 == 49, step // 50 + 100 * seed
    paid = data.cost - ends * np.random.default_rng(seed).normal(reward, 5, len(step))
    return replace(data, cost=paid, step=step % 50, episode=episode, last=ends, terminal=ends)


def test_whole_episodes_are_compared_as_measured(rng):
    twin = Twin(equations_of(tank()), episodes(0, 12, 100))
    assert not review(twin, episodes(1, 2, 100), THETA, THETA, rng).doubtful
    found = review(twin, episodes(1, 2, 40), THETA, THETA, rng)
    assert found.worse and "an episode" in found.reason


def test_short_episodes_do_not_count_while_longer_ones_that_began_with_them_run():
    twin, fleet = Twin(equations_of(tank()), episodes(0, 12, 100)), episodes(1, 6, 100)
    crash = (fleet.step == 9) & (fleet.episode % 2 == 1)
    fleet = replace(fleet, time=fleet.step + fleet.episode / 1000, last=crash, terminal=crash)
    so_far = fleet[fleet.step < np.where(fleet.episode % 2, 10, 30)]
    assert measured_rise(twin, so_far, twin.data) is None
    assert measured_rise(twin, so_far[so_far.episode % 2 == 1], twin.data).clear


def test_an_episode_with_steps_missing_is_not_summed():
    earlier = episodes(0, 12, 0)
    holed = earlier[(earlier.episode < 4) | (earlier.step < 5) | (earlier.step > 44)]
    assert measured_rise(Twin(equations_of(tank()), holed), episodes(1, 12, 0), holed) is None
