import json
import logging
import subprocess

import httpx
import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from mpcloop.monitor import Meter, metrics, views
from mpcloop.monitor.logs import JsonFormatter
from mpcloop.store import Store
from tests.replicas import PATIENT, replica
from tests.servers import require, wait_until
from tests.store.samples import steps


def scrape(url):
    families = text_string_to_metric_families(httpx.get(f"{url}/metrics").text)
    return [sample for family in families for sample in family.samples]


def total(samples, name):
    return sum(sample.value for sample in samples if sample.name == f"mpcloop_{name}")


def step(url, plant):
    body = {"plant": plant, "state": [1, 0], "forecast": [[0]], "deadline": PATIENT}
    httpx.post(f"{url}/v1/problems/tank/step", json=body, timeout=PATIENT).raise_for_status()


def test_any_replica_counts_the_steps_of_all(store_url, model):
    with replica(store_url, [model]) as one:
        with replica(store_url, [model]) as other:
            for i, url in enumerate([one.url] * 2 + [other.url] * 3):
                step(url, f"plant-{i}")
            for url in (one.url, other.url):
                wait_until(lambda url=url: total(scrape(url), "steps_total") == 5)
                assert total(scrape(url), "workers") == 2
            step(other.url, "last")
        samples = scrape(one.url)
    assert total(samples, "steps_total") == total(samples, "step_seconds_count") == 6
    assert total(samples, "workers") == 1
    assert not any("plant-" in value for sample in samples for value in sample.labels.values())


def test_prometheus_finds_no_fault_in_the_metrics(served):
    step(served.url, "p")
    text = httpx.get(f"{served.url}/metrics").content
    subprocess.run([require("promtool"), "check", "metrics"], input=text, check=True)


def test_groups_cannot_make_labels_without_end(served, model, monkeypatch):
    monkeypatch.setattr(metrics, "GROUPS_SHOWN", 2)
    for name in ('a"}\\', "b", "c", "default"):
        served.store.group(model.schema, name).append(steps(model.schema, 3))
    shown = [s for s in scrape(served.url) if s.name == "mpcloop_stored_steps"]
    assert [(s.labels["group"], s.value) for s in shown] == [("default", 3), ('a"}\\', 3)]


def test_latency_quantiles_are_near_the_true_ones(model):
    seconds = np.random.default_rng(0).lognormal(-7, 1, 5000)
    with Store("memory:") as store:
        meter, group = Meter(store), store.group(model.schema)
        for value in seconds:
            meter.step(group, "p", 1, 0, "solved", False, value, None, None)
        latency = views.service("tank", [meter.report()]).latency
    assert [latency.median, latency.p99] == pytest.approx(np.quantile(seconds, [0.5, 0.99]), 0.15)


def test_every_plant_gets_its_turn_to_show_a_plan(model):
    states, actions = np.ones((5, 2)), np.ones((4, 1))
    with Store("memory:") as store:
        meter, group = Meter(store), store.group(model.schema)
        for number in range(3):
            for plant in range(120):
                meter.step(group, str(plant), 1, number, "solved", False, 0.0, states, actions)
            meter.post()
        assert len(group.plans.latest(1000).plants) == 120


def test_a_json_log_line_is_one_line_whatever_a_plant_is_called():
    plant = 'x"\n{"level": "error"}'
    fields = {"msg": "from %s", "args": (plant,), "plant": plant, "cost": np.nan, "at": np.int8(1)}
    (line,) = JsonFormatter().format(logging.makeLogRecord(fields)).splitlines()
    parsed = json.loads(line)
    assert (parsed["message"], parsed["plant"], parsed["cost"]) == (f"from {plant}", plant, None)
