"""The commands take problems with any features."""

import json
import re

import gymnasium
import numpy as np
import pytest
from click.testing import CliRunner
from pytest import approx

from mpcloop import Loop
from mpcloop.assessment import assessing
from mpcloop.cli import main
from tests.combinations.features import COUPLING, GAIN, LARGE, Plant, drive, problem_with

SOURCE = """
from tests.combinations.features import Plant, problem_with
problem, constants = problem_with(*{0}), Plant({0}).constants
forecast = lambda observation, info: info
"""
# An assessment compiles six horizons, so it gets only the features that it treats apart.
ASSESSED = ["delay", "periodic", "moving", "constant", "sensors", "offsets"]


class Environment(gymnasium.Env):
    def __init__(self, features):
        self._features, plant = features, Plant(features)
        self.observation_space = gymnasium.spaces.Box(
            -9, 9, np.hstack([*plant.seen.values()]).shape
        )
        self.action_space = gymnasium.spaces.Box(-3, 3, (plant.actions,))

    def reset(self, *, seed=None, options=None):
        self._plant = Plant(self._features, seed)
        return self._seen(), self._plant.forecast

    def step(self, action):
        miss = self._plant.step(action)
        return self._seen(), -(miss**2), False, False, self._plant.forecast

    def _seen(self):
        return np.hstack([*self._plant.seen.values()]).astype(np.float32)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """run(features, command, *options) gives the command's output, in a folder of its own."""
    monkeypatch.chdir(tmp_path)

    def invoke(features, command, *options, code=0):
        (tmp_path / "pair.py").write_text(SOURCE.format(features))
        result = CliRunner().invoke(main, [command, "pair.py", *options], catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.output

    return invoke


def log(features):
    with Loop(problem_with(*features), method="fit", store="store.db") as loop:
        drive(loop, features)


@pytest.mark.parametrize("features", LARGE.values(), ids=LARGE)
def test_check(run, features):
    plant = Plant(features)
    given = "--state", json.dumps(plant.seen), "--forecast", json.dumps(plant.forecast)
    assert "solved in" in run(features, "check", *given)


@pytest.mark.parametrize("features", LARGE.values(), ids=LARGE)
def test_fit_finds_the_truth_in_an_exported_log(run, features):
    log(features)
    run(features, "export", "log.csv", "--store", "store.db")
    report = run(features, "fit", "log.csv", "--store", "memory:", "--plot", "fit.svg")
    values = [float(v) for v in re.findall(r"^  (?:gain|coupling\S+) +(\S+)", report, re.MULTILINE)]
    assert values == approx([GAIN, *COUPLING.ravel()], abs=0.03)


@pytest.mark.parametrize("features", LARGE.values(), ids=LARGE)
def test_train(run, features):
    """The episode is too short for a round, which the tests of learning have."""
    gymnasium.register("Lag-v0", lambda: Environment(features), max_episode_steps=25)
    try:
        options = "--episodes", "1", "--score", "1"
        output = run(features, "train", "--env", "Lag-v0", *options)
    finally:
        del gymnasium.registry["Lag-v0"]
    assert "1 episodes, 25 steps" in output and "no solution" not in output


def test_assess_works_from_measurements(run, monkeypatch):
    monkeypatch.setattr(assessing, "ROUNDS", 1)
    monkeypatch.setattr("mpcloop.learning.budget.MOST_SOLVES", 3000)
    log(ASSESSED)
    output = run(ASSESSED, "assess", "--store", "store.db")
    with Loop(problem_with(*ASSESSED), method="fit") as loop:
        mean = np.mean(2 - 2 * np.cos(drive(loop, ASSESSED, 600)))
    assert float(re.search(r"costs ([\d.]+)", output)[1]) == approx(mean / (1 - 0.95), rel=0.5)


def test_assess_refuses_a_predictor(run):
    log(["predictor"])
    assert "predict() cannot" in run(["predictor"], "assess", "--store", "store.db", code=1)
