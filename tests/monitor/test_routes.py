import httpx
import numpy as np
import pytest

from mpcloop.store import End, Source, Steps
from mpcloop_client import connect
from tests.replicas import PATIENT, replica
from tests.servers import wait_until
from tests.store.samples import publish, steps


def logged(schema, count, start=0, plant="p", **columns):
    made = steps(schema, count, start, plant)
    for name, value in columns.items():
        made.records[name] = value
    return made


def test_every_view_of_an_empty_store_answers(api):
    assert api.get("theta").json()["theta"]["gain"] == 1
    assert api.get("plants").json() == api.get("costs").json()["cost"] == []
    assert api.get("learning").json()["learner"] is None
    assert api.get("service").json()["latency"]["median"] is None


def test_theta_is_set_listed_and_rolled_back(api, group):
    reply = api.put("theta", json={"theta": {"gain": 2}, "reason": "by hand"}).json()
    assert (reply["version"], reply["theta"]["gain"], reply["initial"]["gain"]) == (1, 2, 1)
    assert api.get("theta", params={"group": "other"}).json()["version"] == 0
    assert api.post("theta/rollback").json()["theta"]["gain"] == 1
    assert api.post("theta/rollback").status_code == 409
    assert api.post("theta/rollback", json={"version": 1}).json()["version"] == 3
    history = api.get("theta/history").json()
    assert [version["theta"]["gain"] for version in history] == [2, 1, 2, 1]
    assert (history[2]["reason"], group.head().stable.number) == ("by hand", 3)


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ('{"theta": {"gain": 9}}', "theta"),
        ('{"theta": {"gain": NaN}}', "theta"),
        ('{"theta": {"gain": "2"}}', "theta"),
        ('{"theta": {"gian": 2}}', "theta"),
        ('{"theta": [1]}', "theta"),
        ('{"theta": {"gain": 2}, "why": ""}', "why"),
        ('{"theta": {"gain": 2}, "reason": "\\ud800"}', "reason"),
        ('{"theta": {"\\ud800": 2}}', "theta"),
        ("{", "body"),
    ],
)
def test_a_bad_theta_gets_422_naming_the_field(api, group, body, field):
    reply = api.put("theta", content=body, headers={"content-type": "application/json"})
    assert (reply.status_code, reply.json()["field"]) == (422, field)
    assert group.head().revision == 0


def test_other_mistakes_are_named(api, served):
    assert "'tnak'" in httpx.get(f"{served.url}/v1/problems/tnak/theta").json()["detail"]
    assert "Content-Type" in api.put("theta", data={"theta": 1}).json()["detail"]
    assert api.get("plants/path", params={"id": "nobody"}).status_code == 404
    assert api.get("theta", params={"group": "g" * 129}).json()["field"] == "group"
    assert httpx.get(f"{served.url}/static/routes.py").status_code == 404


def test_learning_is_paused_resumed_and_approved(api, group):
    publish(group, 2, pending=True, evidence={"gain": float("nan")})
    assert api.post("learning/pause").json()["paused"] and group.head().paused
    assert api.post("learning/resume").json()["decisions"][-1]["evidence"] == {"gain": None}
    assert api.post("theta/approve", json={"version": 7}).status_code == 409
    assert api.post("theta/approve", json={"version": 1}).json()["version"] == 1


def test_costs_are_split_by_term_on_the_action_really_applied(api, group):
    run = {"state": [3, 0], "action": 1, "previous_action": 0.5, "previous_cost": np.nan}
    group.append(logged(group.schema, 20, **run))
    group.append(logged(group.schema, 1, 20, end=End.TRUNCATED, **run))
    costs = api.get("costs").json()
    assert costs["terms"] == {"error": [9] * 4, "effort": [0.125] * 4, "brim": [10] * 4}
    assert (costs["reported"], costs["cost"]) == (False, [19.125] * 4)


def test_a_reported_cost_counts_once_for_the_version_that_caused_it(api, group):
    step = np.arange(21)
    run = logged(group.schema, 21, version=step // 10, previous_cost=np.where(step > 10, 2, 8))
    group.append(run)
    group.append(Steps(run.records[:5], run.plants))  # resent
    costs = api.get("costs").json()
    assert [(v["version"], v["steps"], v["cost"]) for v in costs["versions"]] == [
        (0, 10, 8),
        (1, 10, 2),
    ]
    assert (costs["reported"], costs["cost"]) == (True, [8, 8, 2, 2])
    assert api.get("costs", params={"last": 11}).json()["versions"][-1]["steps"] == 5


def test_plants_are_listed_by_their_last_step(api, group):
    group.append(logged(group.schema, 3, 5, "a/../b", source=Source.FALLBACK, state=[1, 2]))
    group.append(logged(group.schema, 5, 0, "a/../b"))
    group.append(logged(group.schema, 2, 0, "z"))
    first, second = api.get("plants").json()
    assert (first["id"], first["step"], first["steps"], first["fallbacks"]) == ("a/../b", 7, 8, 3)
    assert (first["state"], second["id"]) == ({"level": 1, "heat": 2}, "z")
    assert api.get("plants/path", params={"id": "a/../b"}).json()["fallbacks"] == [5, 6, 7]


def test_a_path_ends_where_the_plan_begins(api, served):
    with connect(served.address, timeout=PATIENT) as client:
        plant = client.plant("tank", id="p", deadline=PATIENT)
        replies = [plant.step([level, 0], forecast=[[0.0]]) for level in (1.0, 0.5, 0.25)]

        def path():
            shown = api.get("plants/path", params={"id": "p"}).json()
            return shown.get("plan_step") == 2 == shown["steps"][-1] and shown

        level, _, pump = wait_until(path)["traces"]
    assert (level["path"], level["plan"][0], len(level["plan"])) == ([1, 0.5, 0.25], 0.25, 5)
    assert pump["path"] == [reply.action[0] for reply in replies]
    assert level["bounds"] == [{"name": "brim", "value": 2, "hard": False}]
    assert [bound["value"] for bound in pump["bounds"]] == [-1, 1]


def test_with_the_store_down_views_say_so_and_metrics_still_answer(redis, model):
    with replica(redis.url, [model]) as served:
        redis.kill()
        reply = httpx.get(f"{served.url}/v1/problems/tank/theta")
        assert (reply.status_code, reply.json()["detail"][:5]) == (503, "Redis")
        assert "mpcloop_store_up 0" in httpx.get(f"{served.url}/metrics").text
