from dataclasses import replace

import numpy as np
import pytest

from mpcloop.learning import Twin, draw
from mpcloop.learning.beginnings import Beginnings
from tests.learning.plants import Tank, equations_of, logged, tank

LENGTH = 40


def episodes(*firsts):
    step = np.arange(LENGTH * len(firsts))
    data = logged(Tank(0), len(step), explore=0.3)
    data.state[::LENGTH, 0], data.previous_action[::LENGTH] = firsts, np.nan
    ends = step % LENGTH == LENGTH - 1
    return replace(data, episode=step // LENGTH, step=step % LENGTH, last=ends)


def starts(data, like=None):
    like = data[np.zeros(2000, int)] if like is None else like
    return Beginnings(equations_of(tank()), data).draw(np.random.default_rng(0), like)[0][:, 0]


def test_a_few_first_states_stand_for_others_around_them():
    drawn = starts(episodes(2.1, 2.3))
    assert np.mean(drawn < 2.05) > 0.05 and np.mean(drawn > 2.35) > 0.05
    assert starts(episodes(2.1)).std() > 0.01


def test_many_first_states_are_taken_as_they_are():
    assert np.mean(starts(episodes(*[2.1] * 50)) == 2.1) > 0.95
    firsts = np.linspace(2.1, 2.3, 50)
    assert starts(episodes(*firsts)).std() == pytest.approx(firsts.std(), rel=0.1)


def test_no_start_lies_beyond_the_logged_states():
    data = episodes(0, 2)
    assert starts(data).min() == 0


def test_a_plant_begins_like_those_with_its_constants():
    data = episodes(*[1, 3] * 10)
    data = replace(data, constants=data.episode[:, None] % 2.0)
    assert np.median(starts(data, data[np.full(200, LENGTH + 5)])) == 3
    stranger = replace(data[[5]], constants=np.array([[7.0]]))
    assert starts(data, stranger) == stranger.state[:, 0]


def test_a_plant_that_starts_on_its_set_point_stays_on_it():
    data = episodes(*np.linspace(1, 3, 20))
    data = replace(data, forecast=np.repeat(data.state[::LENGTH], LENGTH)[:, None, None])
    assert np.array_equal(starts(data, data[::LENGTH]), data.present[::LENGTH, 0])


def test_a_twin_of_an_episodes_tail_begins_where_the_earlier_episodes_did():
    seen, tail = episodes(*[1.0] * 10).split(LENGTH - 8)
    later = Twin(equations_of(tank()), tail, earlier=Twin(equations_of(tank()), seen))
    scenarios = draw(later, np.random.default_rng(0), 200)
    opens = np.isnan(scenarios.previous[:, 0])
    assert opens.mean() > 0.2 and np.median(scenarios.start[opens]) == 1
