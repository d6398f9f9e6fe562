import json
import math
import re
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from click.testing import CliRunner
from gymnasium import spaces
from matplotlib.image import imread

from mpcloop import Loop, Problem
from mpcloop.cli import main, theta_file
from mpcloop.cli.environment import Environment
from mpcloop.examples import pendulum
from mpcloop.learner.reading import read_transitions
from tests.learning.errand import errand


class Corridor(gymnasium.Env):
    """Ends at 5, refuses actions outside its space, and may press Ctrl-C."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)

    def __init__(self, actions, patience=math.inf):
        self.action_space, self.patience = actions, patience

    def reset(self, *, seed=None, options=None):
        self.place = 0.0
        return np.array([self.place]), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.patience -= 1
        if self.patience < 0:
            raise KeyboardInterrupt
        self.place += float(np.sum(action))
        return np.array([self.place]), -2.0, self.place >= 5, False, {}


@pytest.fixture
def corridor():
    def register(actions, **more):
        gymnasium.register("Corridor-v0", lambda: Corridor(actions, **more))
        return "Corridor-v0"

    yield register
    del gymnasium.registry["Corridor-v0"]


def train(*arguments):
    return CliRunner().invoke(main, ["train", *map(str, arguments)])


def logged_episode(id, longest=None, **names):
    with Loop(errand()) as loop:
        Environment(id, loop.schema, names, longest).run(loop.plant(), seed=0)
        return read_transitions(loop.group())


def test_the_pendulum_learns_to_swing_up(tmp_path):
    flags = "--env=Pendulum-v1", "--episodes=4", "--score=5"
    result = train("example:pendulum", *flags, "--out", tmp_path)
    assert result.exit_code == 0, result.output
    before, after = map(float, re.findall(r"over 5 episodes: (\S+)", result.output))
    assert before < -900 and after > -250
    with Loop(pendulum.problem) as loop:
        text, current = (tmp_path / "theta.json").read_bytes(), loop.group().head().stable
        _, fitted = theta_file.loads(loop.schema, text, "theta.json", current)
    assert fitted == pytest.approx([1, 1], rel=0.05)
    assert imread(tmp_path / "curve.png").std() > 0


def test_a_theta_that_scores_worse_than_the_first_is_set_aside(tmp_path, monkeypatch):
    def spoil(loop):
        loop.group().put({"mass": 10, "length": 10})
        loop.refresh()

    source = Path(pendulum.__file__).read_text("utf-8").replace('", 0.5, ', '", 1, ')
    (tmp_path / "right.py").write_text(source, "utf-8")
    monkeypatch.setattr(Loop, "learn", spoil)
    flags = "--env=Pendulum-v1", "--episodes=1", "--score=3"
    assert "keeps the first θ" in train(tmp_path / "right.py", *flags, "--out", tmp_path).output
    kept, worse = (json.loads((tmp_path / f"{n}.json").read_bytes()) for n in ("theta", "worse"))
    assert (kept["theta"]["mass"], worse["theta"]["mass"]) == (1, 10)


@pytest.mark.parametrize(("longest", "terminal"), [(None, True), (5, True), (4, False)])
def test_only_termination_is_terminal(corridor, longest, terminal):
    data = logged_episode(corridor(spaces.Box(1, 2)), longest)
    assert data.last.tolist() == [False] * (len(data) - 1) + [True]
    assert data.terminal.tolist() == [False] * (len(data) - 1) + [terminal]
    assert (data.cost == 2).all()


@pytest.mark.parametrize(
    "actions",
    [spaces.Box(1, 2, (1, 1)), spaces.Discrete(2, start=1), spaces.MultiDiscrete([2], start=[1])],
)
def test_the_nearest_allowed_action_is_taken_and_logged(corridor, actions):
    assert logged_episode(corridor(actions)).action.ravel().tolist() == [1] * 5


def test_the_file_may_translate_states_and_actions(corridor):
    id = corridor(spaces.MultiBinary(2))
    data = logged_episode(id, observe=lambda seen: -seen, act=lambda _: np.ones(2, np.int8))
    assert data.next_state.ravel().tolist() == [-2, -4, -6]


def test_a_problem_with_sensors_is_sent_measurements(corridor):
    problem = Problem("sensed", horizon=2)
    place, drift = problem.state("place"), problem.state("drift")
    speed = problem.action("speed", bounds=(0, 9))
    problem.step(place=place + speed + drift, drift=0.5 * drift)
    problem.cost(pace=(speed - 2) ** 2)
    problem.measure(gps=place, noise=0.1)
    with Loop(problem) as loop:
        environment = Environment(corridor(spaces.Box(0, 9)), loop.schema, {}, None)
        episode = environment.run(loop.plant(), seed=0)
    assert (episode.steps, episode.fallbacks) == (3, 0)


def test_an_environment_with_no_end_is_cut_short(corridor):
    assert len(logged_episode(corridor(spaces.Discrete(1)))) == 1000


def test_forecasts_and_constants_reach_the_controller_and_ctrl_c_keeps_the_result(
    corridor, tmp_path
):
    (tmp_path / "walk.py").write_text(
        "from mpcloop import Problem\n"
        "problem = Problem('walk', horizon=2)\n"
        "place, speed = problem.state('place'), problem.action('speed')\n"
        "problem.step(place=place + speed)\n"
        "problem.cost(pace=(speed - problem.forecast('wind') - problem.constant('legs')) ** 2)\n"
        "constants = {'legs': 1}\n"
        "def forecast(observation, info): return [[2.0]]\n"
    )
    id = corridor(spaces.Box(0, 9), patience=7)
    result = train(tmp_path / "walk.py", "--env", id, "--out", tmp_path / "new" / "run")
    assert "Stopped early" in result.output and "3 episodes, 6 steps" in result.output
    assert json.loads((tmp_path / "new/run/theta.json").read_bytes())["problem"] == "walk"


@pytest.mark.parametrize(
    ("example", "id", "message"),
    [
        ("pendulum", "Pendulm-v1", "Did you mean: `Pendulum`"),
        ("pendulum", "no_such_module:Thing-v0", "no_such_module"),
        ("linear", "Pendulum-v1", "define observe(observation)"),
        ("home", "Pendulum-v1", "define forecast(observation, info)"),
    ],
)
def test_a_mismatch_is_explained_before_anything_is_written(tmp_path, example, id, message):
    result = train(f"example:{example}", "--env", id, "--out", tmp_path / "run")
    assert result.exit_code == 1 and message in result.output
    assert not (tmp_path / "run").exists()


def test_an_earlier_result_is_never_replaced(tmp_path):
    (tmp_path / "theta.json").write_text("precious")
    result = train("example:pendulum", "--env", "Pendulum-v1", "--out", tmp_path)
    assert result.exit_code == 1 and "theta.json exists" in result.output
    assert (tmp_path / "theta.json").read_text() == "precious"


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    monkeypatch.delitem(sys.modules, "mpcloop.cli.environment")
    result = train("example:pendulum", "--env", "Pendulum-v1")
    assert result.exit_code == 1 and "pip install '.[gym]'" in result.output
