import numpy as np
import pytest

from mpcloop.examples import home
from mpcloop.learner import read_transitions
from mpcloop.store import NO_VERSION, End, Steps, Store, plant_key


@pytest.fixture
def group():
    with Store("memory:") as store:
        yield store.group(home.problem.build().schema, "default")


def steps(dtype, numbers, plant="a", **columns):
    records = np.zeros(len(numbers), dtype)
    records["plant"], records["step"], records["time"] = plant_key(plant), numbers, numbers
    for name, values in columns.items():
        records[name].T[...] = values
    return Steps(records, {plant_key(plant): plant})


def test_repeats_count_once_and_gaps_and_plants_join_nothing(group):
    for plant, numbers in [("a", [2, 0, 1]), ("b", [3, 4]), ("a", [1, 2, 3, 5, 6])]:
        group.append(steps(group.steps.dtype, numbers, plant, state=numbers))
    data = read_transitions(group)
    assert data.step.tolist() == [0, 1, 2, 5, 3]
    assert np.array_equal(data.next_state, data.state + 1)
    assert data.run_length.tolist() == [0, 1, 2, 0, 0]


def test_the_next_step_says_what_was_applied_and_paid(group):
    columns = {"action": [1, 2, 0], "previous_action": [np.nan, 1.5, np.nan]}
    columns |= {"previous_cost": [np.nan, 7, 8], "end": [0, 0, End.TERMINAL]}
    group.append(steps(group.steps.dtype, range(3), **columns))
    data = read_transitions(group)
    assert data.action[:, 0].tolist() == [1.5, 2]
    assert data.cost.tolist() == [7, 8] and data.terminal.tolist() == [False, True]


def test_a_forecast_is_as_sent_or_held_or_what_followed(group):
    sent = steps(group.forecasts.dtype, [1], rows=9)
    group.append(steps(group.steps.dtype, range(3), forecast=range(3)), sent)
    group.append(steps(group.steps.dtype, [5, 6, 7], "log", forecast=[5, 6, 7], version=NO_VERSION))
    leads = read_transitions(group).forecast[:, :4, 0].tolist()
    assert leads == [[0, 0, 0, 0], [9, 9, 9, 9], [5, 6, 7, 7], [6, 7, 7, 7]]


def test_only_the_newest_steps_are_read(group):
    assert len(read_transitions(group)) == 0
    group.append(steps(group.steps.dtype, range(50_000)))
    assert read_transitions(group).step[[0, -1]].tolist() == [30_000, 49_998]
