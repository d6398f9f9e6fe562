"""The contract for versions of θ, on both backends."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from mpcloop import InputError
from mpcloop.store import Conflict, Outcome, Store
from tests.servers import wait_until
from tests.store.samples import publish, theta


def gain(version):
    return version.theta[0]


def test_a_new_group_runs_the_initial_theta(group, schema):
    head = group.head()
    assert (head.stable.number, head.candidate, head.paused) == (0, None, False)
    assert np.array_equal(head.version_for("p").theta, schema.theta_initial)


def test_a_version_keeps_both_models_and_its_decision(group, schema):
    evidence = {"gain": np.float32(0.5), "costs": np.array([1.0, 2.0])}
    group.publish(
        group.head(), theta(schema, gain=0.1 + 0.2), theta(schema, gain=3), "why", evidence
    )
    version, (decision,) = group.head().stable, group.decisions()
    assert (version.number, version.parent, version.schema_hash) == (1, 0, schema.hash)
    assert (gain(version), version.fitted[0], version.reason) == (0.1 + 0.2, 3, "why")
    assert (decision.outcome, decision.version) == (Outcome.PROMOTED, 1)
    assert decision.evidence == {"gain": 0.5, "costs": [1, 2]}


def test_of_racing_publishers_exactly_one_wins(store_url, group, schema):
    head, start = group.head(), threading.Barrier(4)

    def race(value):
        with Store(store_url) as store:
            start.wait()
            try:
                store.group(schema).publish(head, theta(schema, gain=value), head.stable.fitted, "")
            except Conflict:
                return 0
            return value

    with ThreadPoolExecutor(4) as pool:
        winners = [value for value in pool.map(race, [1, 2, 3, 4]) if value]
    assert winners == [gain(group.head().stable)]
    assert len(group.decisions()) == 1


def test_racing_operators_all_get_a_number(group):
    with ThreadPoolExecutor(4) as pool:
        heads = list(pool.map(lambda i: group.put({"gain": i / 10}), range(12)))
    assert sorted(head.stable.number for head in heads) == list(range(1, 13))
    assert [gain(group.version(head.latest)) for head in heads] == [i / 10 for i in range(12)]


def test_a_pause_stops_a_round_that_had_begun(group):
    head = group.head()
    assert group.pause().paused and group.pause().revision == 1
    with pytest.raises(Conflict):
        group.publish(head, head.stable.theta, head.stable.fitted, "late")
    assert not group.resume().paused


def test_a_candidate_runs_on_its_share_until_it_is_promoted(group):
    head = publish(group, 2, share=0.3)
    assert 0.26 < np.mean([head.version_for(str(i)).number for i in range(2000)]) < 0.34
    with pytest.raises(Conflict, match="still on probation"):
        publish(group, 3, share=0.3)
    head = group.promote(head, "held up")
    assert (head.stable.number, head.candidate) == (1, None)


def test_rolling_back_a_candidate_moves_every_plant_forward(group):
    publish(group, 2)
    publish(group, 3, share=1)
    head = group.rollback()
    assert (head.stable.number, gain(head.stable), head.candidate) == (3, 2, None)


def test_each_rollback_goes_further_back(group):
    publish(group, 2)
    publish(group, 3)
    assert [gain(group.rollback().stable) for _ in range(2)] == [2, 1]
    with pytest.raises(Conflict, match="no earlier"):
        group.rollback()
    assert gain(group.rollback(to=2).stable) == 3
    assert [version.number for version in group.history()] == [5, 4, 3, 2, 1, 0]
    assert [decision.version for decision in group.decisions(2)] == [5, 4]
    with pytest.raises(InputError, match="no version 9"):
        group.rollback(to=9)


def test_only_the_version_that_the_operator_saw_is_approved(group):
    publish(group, 2, share=0.5, pending=True)
    assert publish(group, 3, share=0.5, pending=True).version_for("p").number == 0
    with pytest.raises(Conflict, match="version 1"):
        group.approve(1)
    head = group.approve(2)
    assert (head.candidate.number, head.share, head.pending) == (2, 0.5, None)


def test_put_keeps_the_names_left_out(group, schema):
    bias = next(name for name, part in schema.learnables.items() if part.role == "bias")
    group.put({"gain": 2})
    assert gain(group.put({bias: np.ones(schema.theta.shapes[bias])}).stable) == 2


@pytest.mark.parametrize("bad", [{"gain": 9}, {"gain": np.nan}, {"gian": 1}, [1.0], {"gain": 4}])
def test_a_bad_theta_is_refused_and_leaves_no_trace(group, bad):
    def solvable(flat):
        if flat[0] == 4:
            raise InputError("theta", "unsolvable")

    with pytest.raises(InputError, match="theta"):
        group.put(bad, check=solvable)
    assert (group.head().revision, group.decisions()) == (0, [])


def test_a_rejection_is_logged_without_moving_the_head(group):
    group.reject("no better", {"gain": float("nan")})
    assert (group.head().revision, group.decisions()[0].reason) == (0, "no better")


def test_watch_returns_on_a_change_and_not_before(store, group):
    token = store.watch(None, 0)
    assert store.watch(token, 0.06) == token
    with ThreadPoolExecutor() as pool:
        changed = pool.submit(store.watch, token, 100)
        publish(group, 2)
        assert changed.result() != token


def test_one_learner_holds_the_lease_until_it_lapses_or_is_released(group):
    assert group.lease("a", 100) and not group.lease("b", 100)
    group.release("b")
    assert group.learner() == "a"
    assert group.lease("a", 0.05)
    wait_until(lambda: group.lease("b", 100))
    assert not group.lease("a", 100)
    group.release("b")
    assert group.learner() is None


def test_notices_expire(store):
    store.workers.post({"stays": {"n": 1}}, 100)
    store.workers.post({"goes": 2}, -1)
    assert store.workers.get("goes") is None
    assert store.workers.all() == {"stays": {"n": 1}}
