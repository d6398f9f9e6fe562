import json

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from mpcloop import InputError, Loop, Problem, offline
from mpcloop.cli import main
from mpcloop.examples import linear
from mpcloop.logs import read_logs
from mpcloop.offline.report import report, rms


def tank(redundant=False):
    problem = Problem("tank", horizon=5)
    x, u = problem.state("x"), problem.action("u", bounds=(-1, 1))
    v = problem.action("v", bounds=(-1, 1))
    gain = problem.learnable("b", 1.0)
    if redundant:
        gain = gain * problem.learnable("c", 1.0) + problem.learnable("d", 1.0) * v
    problem.step(x=problem.learnable("a", 0.5) * x + gain * u)
    problem.cost(error=x**2 + u**2 + v**2)
    return problem


def tank_log(count=600):
    random, x = np.random.default_rng(0), np.zeros(count)
    u = random.uniform(-1, 1, count)
    for t in range(count - 1):
        x[t + 1] = 0.9 * x[t] + 0.4 * u[t] + 0.1 * random.normal()
    return {"x": x, "u": u, "v": 0 * u}


@pytest.fixture
def logged(tmp_path):
    def logged(problem, columns):
        pl.DataFrame(columns).write_csv(tmp_path / "log.csv")
        return read_logs(problem.build().schema, [tmp_path / "log.csv"])

    return logged


def test_values_and_standard_errors_are_those_of_least_squares(logged):
    problem, log = tank(), tank_log()
    study = offline.fit(problem, logged(problem, log))
    causes = np.c_[log["u"], log["x"]][:-1]
    weights, (left,), *_ = np.linalg.lstsq(causes, log["x"][1:])
    errors = np.sqrt(np.linalg.inv(causes.T @ causes).diagonal() * left / len(causes))
    np.testing.assert_allclose(study.theta, weights, atol=5e-4)
    np.testing.assert_allclose(study.identified.standard_errors, errors, rtol=0.03)
    assert study.identified.unidentified == []
    assert rms(study.one_step) == pytest.approx(0.1, rel=0.15)
    assert rms(study.one_step) < rms(study.horizon) < rms(study.free_run) < rms(study.unfitted)


def test_a_free_run_sees_only_its_first_row(logged):
    problem, log = tank(), tank_log()
    test = {name: column[100:200] for name, column in log.items()}
    study = offline.fit(problem, logged(problem, log), logged(problem, test))
    (b, a), run = study.theta, [test["x"][0]]
    for u in test["u"][:-1]:
        run.append(a * run[-1] + b * u)
    np.testing.assert_allclose(study.free_run[:, 0], (test["x"] - run)[1:], atol=1e-12)


def test_what_the_data_cannot_identify_is_named(logged):
    problem = tank(redundant=True)
    text = report(offline.fit(problem, logged(problem, tank_log())))
    assert "cannot tell b, c apart" in text
    assert "say little about d," in text
    assert [line.split()[0] for line in text.splitlines() if "not identified" in line] == list(
        "bcd"
    )


def test_too_short_a_log_is_refused(logged):
    with pytest.raises(InputError, match="hold 9 transitions"):
        offline.fit(tank(), logged(tank(), tank_log(10)))


def test_hidden_states_with_missing_readings(logged):
    problem = Problem("rod", horizon=10)
    core, skin, u = problem.state("core"), problem.state("skin"), problem.action("u")
    loss, lag = (problem.learnable(name, 0.2, bounds=(0, 1)) for name in ("loss", "lag"))
    problem.step(core=core - loss * core + 0.1 * u, skin=skin + lag * (core - skin))
    problem.measure(T=skin, noise=0.1)
    problem.cost(error=skin**2 + u**2)

    random, state, readings = np.random.default_rng(0), np.array([3.0, 1.0]), []
    actions = np.repeat(random.uniform(-2, 2, 40), 15)
    for action in actions:
        readings.append(state[1] + 0.05 * random.normal() if random.random() > 0.2 else np.nan)
        state = np.array([[0.95, 0], [0.3, 0.7]]) @ state + [0.1 * action, 0]
    study = offline.fit(problem, logged(problem, {"T": readings, "u": actions}))
    misses = np.abs(study.theta - [0.05, 0.3])
    assert (misses < 4 * study.identified.standard_errors).all()
    assert (study.identified.standard_errors < [0.002, 0.02]).all()
    assert rms(study.free_run) < 0.07
    assert rms(study.unfitted) > 0.5


def mean_cost(loop, steps=400):
    plant, link = linear.Plant(1), loop.plant(explore=False)
    return np.mean([plant.step(link.step(plant.state).action) for _ in range(steps)])


def test_the_command_fits_plots_and_tunes_before_the_first_live_step(tmp_path, monkeypatch):
    plant, random, rows = linear.Plant(0), np.random.default_rng(1), []
    for _ in range(300):  # under another controller
        action = np.clip(1.2 - np.dot([2, 3], plant.state) + 0.5 * random.normal(), -1, 1)
        rows.append([*plant.state, action, plant.step([action])])
    monkeypatch.chdir(tmp_path)
    pl.DataFrame(rows, ["x[0]", "x[1]", "u", "cost"], orient="row").write_csv("log.csv")

    def run(words):
        result = CliRunner().invoke(main, f"{words} --store s.db", catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    assert "held-out transitions" in run("fit example:linear log.csv -o theta.json")
    assert not (tmp_path / "s.db").exists()
    assert (tmp_path / "linear-fit.png").read_bytes().startswith(b"\x89PNG")
    fitted = json.loads((tmp_path / "theta.json").read_text())["theta"]
    np.testing.assert_allclose(fitted["A"], [[0.9, 0.35], [0, 1.1]], atol=0.05)

    run("import example:linear log.csv")
    assert "Tuning: version 1" in run("fit example:linear --tune")
    with Loop(linear.problem) as untuned, Loop(linear.problem, store="s.db") as tuned:
        assert mean_cost(tuned) < 0.1 < 0.5 < mean_cost(untuned)


def test_a_predictors_errors_are_its_own_over_the_horizon(logged):
    problem = Problem("blind", horizon=5)
    problem.cost(error=problem.state("x") ** 2 + problem.action("u") ** 2)
    problem.predict(past=2)
    study = offline.fit(problem, logged(problem, tank_log(2000)))
    expected = 0.1 * np.sqrt(np.cumsum(0.81 ** np.arange(5)).mean())
    assert study.labels == ["x"]
    assert rms(study.horizon) == pytest.approx(expected, rel=0.12)
    assert "predictor of shape (5, 10)" in report(study)
