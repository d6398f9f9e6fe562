import json
import re

import numpy as np
import pytest
from click.testing import CliRunner

from mpcloop import InputError, Loop, Problem
from mpcloop.assessment import assess, assessing, summary, to_html
from mpcloop.cli import main
from mpcloop.examples import battery
from tests.benchmarks.dynamic_programming import NOISE, START, scalar


@pytest.fixture(autouse=True)
def little_tuning(monkeypatch):
    monkeypatch.setattr(assessing, "ROUNDS", 1)
    monkeypatch.setattr("mpcloop.learning.budget.MOST_SOLVES", 30_000)


def test_a_quadratic_cost_has_little_to_gain_in_spite_of_its_spread():
    found = assess(scalar("quadratic"), noise=NOISE, start=START)
    assert "little to gain" in summary(found)[0]
    assert found.optimum.spread.values.std() > 1e-4
    assert found.horizons[1].value > 2 * found.horizons[10].value


def test_the_gap_of_an_absolute_cost_and_the_model_that_closes_it():
    found = assess(scalar("absolute"), noise=NOISE, start=START)
    assert "1.886 against an optimum of 1.597" in summary(found)[0]
    assert abs(found.costs["nominal"].value - 1.886) < 2 * found.costs["nominal"].error < 0.1
    assert found.gains["tuned"].value > 0.2

    optimum, draws = found.optimum, NOISE["s"].ppf((np.arange(500) + 0.5) / 500)
    following, remedy = optimum.spread.following, optimum.spread.remedy
    expected = (
        optimum.grid.value(optimum.result, (following + draws).ravel())
        .reshape(-1, 500)
        .mean(axis=1)
    )
    modelled = optimum.grid.value(optimum.result, following + remedy.shift)
    np.testing.assert_allclose(expected - modelled, remedy.constant, atol=3e-3)


def run(*arguments):
    return CliRunner().invoke(main, ["assess", *map(str, arguments)])


def test_the_command_writes_one_self_contained_report(tmp_path):
    (theta := tmp_path / "theta.json").write_text(json.dumps({"theta": {}}))
    result = run("example:battery", "--out", tmp_path / "report.html", "--theta", theta)
    assert re.search(r"current θ costs 380\.\d against an optimum of 0\.77[23]", result.output)
    assert re.search(r"'capacity' is broken on 4\d", result.output)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count("<img") == 4
    assert set(re.findall(r'(?:src|href)="(\w+):', page)) == {"data"}


def test_the_store_and_its_exported_log_tell_the_same(tmp_path):
    store, plant, cost = str(tmp_path / "store.db"), battery.Plant(0), None
    with Loop(battery.problem, store=store) as loop:
        link = loop.plant()
        for _ in range(400):
            cost = plant.step(link.step(plant.state, cost=cost).action)
    log, out = tmp_path / "log.csv", ("--out", tmp_path / "report.html")
    CliRunner().invoke(main, ["export", "example:battery", str(log), "--store", store])
    for source in (("--store", store), (log,)):
        output = run("example:battery", *source, *out).output
        nominal, best = map(
            float, re.search(r"costs (\S+) against an optimum of (\S+),", output).groups()
        )
        assert nominal == pytest.approx(380, rel=0.2)
        assert best < 0.05 * nominal
        assert "399 logged transitions" in out[1].read_text(encoding="utf-8")


def test_varying_forecasts_get_all_but_the_optimum():
    problem = Problem("follow", horizon=2)
    s, a, target = problem.state("s"), problem.action("a"), problem.forecast("target")
    problem.step(s=s + a)
    problem.cost(miss=(s - target) ** 2)
    problem.terminal_cost(end=(s - target) ** 2)
    problem.noise(s=0.1)
    found = assess(problem, start=START, forecast={"target": np.sin(np.arange(63) / 10)})
    assert found.optimum is None
    assert found.costs["nominal"].value == pytest.approx(0.1**2, rel=0.05)
    assert "little to gain" in summary(found)[0]
    found.notes.append("<b>")
    assert "forecasts or constants vary" in (page := to_html(found))
    assert "<b>" not in page


def test_what_is_missing_is_named(tmp_path):
    with pytest.raises(InputError, match="start: is needed"):
        assess(scalar("quadratic"), noise=NOISE)
    assert (
        "has no steps of linear/default"
        in run("example:linear", "--store", tmp_path / "empty.db").output
    )
    assert (
        "no folder" in run("example:battery", "--out", tmp_path / "absent" / "report.html").output
    )
