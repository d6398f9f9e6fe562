from itertools import pairwise

import numpy as np
import pytest

from mpcloop.monitor import episodes
from mpcloop.monitor.episodes import EpisodeLog
from mpcloop.store import End, Source, Steps, Store
from mpcloop_client import connect
from tests.monitor.samples import episode
from tests.replicas import PATIENT
from tests.servers import wait_until


def total(records):
    """The tank's cost, step by step."""
    paid = 0.0
    for now, after in pairwise(records):
        level, pump = now["state"][0], after["previous_action"][0]
        declared = level**2 + 0.5 * pump**2 + 10 * max(0, level - 2)
        paid += declared if np.isnan(after["previous_cost"]) else after["previous_cost"]
    return paid


@pytest.fixture
def stored(model):
    with Store("memory:") as store:
        yield store.group(model.schema)


def test_a_served_episode_is_listed_once_it_ends(api, served, group):
    with connect(served.address, timeout=PATIENT) as client:
        plant = client.plant("tank", id="car", deadline=PATIENT)
        for cost in (None, 1.0, 2.0):
            plant.step([1, 0], forecast=[[0.0]], cost=cost)
        wait_until(lambda: api.get("plants").json())
        assert api.get("episodes").json() == {"episodes": [], "versions": []}
        plant.end([0, 0], cost=-100.0, terminal=True)
    (ended,) = wait_until(lambda: api.get("episodes").json()["episodes"])
    assert [ended[key] for key in ("plant", "cost", "steps", "terminal")] == ["car", -97, 3, True]
    assert (ended["version"], ended["reported"], ended["explored"]) == (0, 3, 0)


@pytest.mark.parametrize("seed", range(20))
def test_totals_hold_however_steps_are_shuffled_repeated_and_polled(model, stored, seed):
    random = np.random.default_rng(seed)
    runs = {
        (plant, str(n)): episode(model.schema, n, random.integers(1, 15), plant)
        for plant in "ab"
        for n in range(4)
    }
    for run in runs.values():
        run.records["previous_cost"][random.random(len(run)) < 0.5] = np.nan
        run.records["source"] = random.integers(0, 2, len(run))
        run.records["version"] = np.sort(random.integers(0, 5, len(run)))
    whole = Steps.concatenate(list(runs.values()), stored.steps.dtype)
    order = random.permutation(np.r_[: len(whole), random.integers(0, len(whole), 40)])
    log = EpisodeLog(model, stored)
    for part in np.array_split(order, random.integers(1, 30)):
        stored.append(Steps(whole.records[part], whole.plants))
        found = log.episodes(100).episodes
    assert len(found) == len(runs)
    for one in found:
        records = runs[one.plant, one.episode].records
        assert one.cost == pytest.approx(total(records))
        assert one.steps == len(records) - 1
        assert one.reported == np.isfinite(records["previous_cost"][1:]).sum()
        assert one.explored == (records["source"][:-1] == Source.EXPLORATION).sum()
        assert [one.first_version, one.version] == records["version"][[0, -2]].tolist()


def test_an_episode_with_a_step_missing_has_no_total_until_the_step_comes(model, stored):
    run, log = episode(model.schema, 1, 9), EpisodeLog(model, stored)
    stored.append(Steps(np.delete(run.records, 4), run.plants))
    shown = log.episodes(10)
    assert (np.isnan(shown.episodes[0].cost), shown.episodes[0].steps) == (True, 9)
    assert shown.versions == []
    stored.append(Steps(run.records[4:5], run.plants))
    assert log.episodes(10).versions[0].cost == pytest.approx(total(run.records))


def test_versions_are_compared_over_all_kept_episodes(api, group, monkeypatch):
    monkeypatch.setattr(episodes, "KEPT", 4)
    for n, (version, length) in enumerate([(0, 50), (0, 10), (0, 20), (1, 4), (1, 6)]):
        run = episode(group.schema, n, length, end=End.TERMINAL if n > 1 else End.TRUNCATED)
        run.records["version"], run.records["previous_cost"] = version, 2
        group.append(run)
    shown = api.get("episodes", params={"limit": 2}).json()
    assert [one["cost"] for one in shown["episodes"]] == [12, 8]
    assert shown["versions"] == [
        {"version": 0, "episodes": 2, "cost": 30, "steps": 15, "terminal": 0.5},
        {"version": 1, "episodes": 2, "cost": 10, "steps": 5, "terminal": 1},
    ]
    sample = api.get("episodes", params={"limit": 2, "spread": True}).json()
    assert [one["cost"] for one in sample["episodes"]] == [12, 20]
    assert api.get("episodes", params={"group": "other"}).json()["episodes"] == []


def test_a_request_reads_no_further_back_than_the_backlog(model, stored, monkeypatch):
    monkeypatch.setattr(episodes, "BACKLOG_BLOCKS", 2)
    for n in range(5):
        stored.append(episode(model.schema, n, 3))
    assert [one.episode for one in EpisodeLog(model, stored).episodes(9).episodes] == ["4", "3"]


def test_an_emptied_store_is_read_afresh(model, redis):
    with Store(redis.url) as store:
        group = store.group(model.schema)
        log = EpisodeLog(model, group)
        for n in (1, 2):
            group.append(episode(model.schema, n, 3))
            assert [one.episode for one in log.episodes(9).episodes] == [str(n)]
            redis.client.flushall()
