from dataclasses import replace

import numpy as np
import pytest

from mpcloop.learning.screening import since_last_change, without_glitches, without_stuck_sensors
from tests.learning.plants import Tank, equations_of, logged, tank, tank_theta, transitions


def with_readings(data, change):
    states = np.r_[data.state[:, 0], data.next_state[-1]]
    return transitions(change(states), data.action, data.cost)


def test_a_wild_cost_is_forgotten_but_a_rare_real_one_is_kept():
    data = logged(Tank(0), 1000)
    cost = data.cost + 500 * (np.arange(1000) % 100 == 7)
    cost[[50, 60]] = 1e6, np.inf
    cleaned = without_glitches(equations_of(tank()), replace(data, cost=cost))
    assert np.flatnonzero(np.isnan(cleaned.cost)).tolist() == [50, 60]


def test_a_wild_reading_takes_its_two_transitions_with_it():
    data = with_readings(logged(Tank(0), 300), lambda x: np.where(np.arange(301) == 100, 1e4, x))
    kept = without_glitches(equations_of(tank()), data).step
    assert sorted(set(range(300)) - set(kept)) == [99, 100]


def test_a_stuck_sensor_is_dropped_with_the_jump_after_it():
    def stick(states):
        states[100:160] = states[100]
        return states

    kept = without_stuck_sensors(with_readings(logged(Tank(0), 300), stick)).step
    assert sorted(set(range(300)) - set(kept)) == list(range(100, 160))


@pytest.mark.parametrize("sensor", [lambda x: x.round(1), lambda x: np.maximum(x, 2.15)])
def test_a_coarse_or_saturated_sensor_is_not_stuck(sensor):
    assert len(without_stuck_sensors(with_readings(logged(Tank(0), 1000), sensor))) == 1000


@pytest.mark.parametrize("change", [{"keep": 0.7}, {"noise": 0.25}, {"draw": 0.1}])
def test_data_from_before_a_change_is_left_out(change):
    plant = Tank(0)
    data = logged(plant, 2000, change=lambda step: step == 1400 and vars(plant).update(change))
    kept = since_last_change(equations_of(tank()), data, tank_theta(0))
    assert kept.step[0] == pytest.approx(1400, abs=40)


@pytest.mark.parametrize("memory", [0, 0.95])
@pytest.mark.parametrize("seed", range(4))
def test_no_change_is_found_in_a_steady_plant(seed, memory):
    data = logged(Tank(seed, memory=memory), 3000)
    assert len(since_last_change(equations_of(tank()), data, tank_theta(0))) == 3000


def knocked(steps, length=25):
    """Return a log in which the tank is drained for `length` steps from each of these on."""
    plant = Tank(0, noise=0.02)
    draining = {step + i for step in steps for i in range(length)}
    return logged(plant, 2000, change=lambda t: setattr(plant, "draw", 0.3 * (t in draining)))


def test_what_came_and_went_before_is_no_change():
    equations, theta = equations_of(tank()), tank_theta(0)
    assert len(since_last_change(equations, knocked([1975]), theta)) < 50
    assert len(since_last_change(equations, knocked([0, 500, 1000, 1500, 1975]), theta)) == 2000


def test_the_steps_into_an_ending_are_no_change():
    data = knocked([1975])
    data = replace(data, terminal=data.step == 1999)
    assert len(since_last_change(equations_of(tank()), data, tank_theta(0))) == 2000


def test_a_stop_that_the_model_lacks_is_no_change():
    """The first of two like swings hits a stop in a plant that has no noise."""
    level = 2 + np.sin(np.arange(1201) / 40) * np.where(np.arange(1201) < 300, 1.01, 1)
    inflow = level[1:] - 0.8 * level[:-1] + 0.5 * (level[1:] > 3.005)
    data = transitions(level, inflow)
    assert len(since_last_change(equations_of(tank()), data, tank_theta(0))) == 1200
