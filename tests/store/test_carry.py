"""A user edits the problem file, and opens the same store."""

import numpy as np
import pytest

from tests.store.samples import forecasts, steps, tank, theta


def test_steps_follow_their_names_through_a_reordering(store, group, schema):
    edited = store.group(tank(states=("heat", "level"), horizon=2).schema)
    old, windows, new = steps(schema, 5), forecasts(schema, 5), steps(edited.schema, 3, 5)
    group.append(old, windows)
    edited.append(new)
    read = edited.steps.read().steps.records
    assert np.array_equal(read["state"][:5], old.records["state"][:, ::-1])
    assert np.array_equal(read["previous_cost"][:5], old.records["previous_cost"])
    assert np.array_equal(read[5:], new.records)
    assert np.array_equal(
        edited.forecasts.latest(9).records["rows"], windows.records["rows"][:, :3]
    )


def test_steps_outlive_a_state_that_is_removed(store, schema):
    before = store.group(tank(states=("salt", "level", "heat")).schema)
    before.append(old := steps(before.schema, 5))
    assert np.array_equal(
        store.group(schema).steps.latest(9).records["state"], old.records["state"][:, 1:]
    )


@pytest.mark.parametrize(
    ("edit", "why"),
    [
        ({"states": ("level", "heat", "salt")}, "no state 'salt'"),
        ({"actions": ("pump",)}, "action 'valve'"),
        ({"dt": 0.5}, "dt was 1"),
    ],
)
def test_steps_that_no_longer_apply_are_set_aside_but_kept(store, caplog, edit, why):
    original = {"actions": ("pump", "valve")}
    before, after = (store.group(tank(**how).schema) for how in (original, original | edit))
    before.append(steps(before.schema, 5))
    batch = after.steps.read()
    assert (len(batch.steps), batch.set_aside, batch.more) == (0, 5, False)
    assert why in caplog.text
    assert len(before.steps.read().steps) == 5


def test_a_longer_horizon_keeps_steps_but_not_whole_forecasts(store, group, schema):
    group.append(steps(schema, 5), forecasts(schema, 5))
    edited = store.group(tank(horizon=9).schema)
    assert (len(edited.steps.latest(9)), len(edited.forecasts.latest(9))) == (5, 0)


def test_theta_is_kept_by_name_and_comes_back_when_the_edit_is_undone(store, caplog):
    before = store.group(tank(more={"gone": 0.0, "grown": [0.0, 0.0]}).schema)
    after = store.group(tank(more={"grown": [1.0, 1.0, 1.0], "new": 7.0}).schema)
    stored = before.put({"gain": 2, "gone": 3, "grown": [4, 5]}).stable
    version = after.pause().stable
    assert np.array_equal(version.theta, theta(after.schema, gain=2))
    assert (version.number, version.set_aside) == (1, ("gone", "grown"))
    assert "gone, grown" in caplog.text
    assert np.array_equal(before.head().stable.theta, stored.theta)


def test_corrections_are_not_misread_when_the_states_move(store, group, schema):
    name = next(name for name, part in schema.learnables.items() if part.role == "stage_gradient")
    group.put({"gain": 2, name: [1, 2, 3]})
    edited = store.group(tank(states=("heat", "level")).schema)
    assert np.array_equal(edited.head().stable.theta, theta(edited.schema, gain=2))
    assert name in edited.head().stable.set_aside


def test_theta_is_brought_inside_bounds_that_were_tightened(store, group):
    group.put({"gain": 4})
    version = store.group(tank(gain=(0, 3)).schema).head().stable
    assert (version.theta[0], version.set_aside) == (3, ("gain",))
