"""What Gymnasium allows, and a plain reading of its arrays would get wrong."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from mpcloop import InputError, Loop, Problem
from mpcloop.cli.environment import Environment
from mpcloop.learner.reading import read_transitions


class Still(gymnasium.Env):
    """Its observation is a `Dict`, which Gymnasium sorts, and its reward is an array."""

    observation_space = spaces.Dict({name: spaces.Box(-9, 9) for name in ("x", "v")})
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return {"x": np.float32([1]), "v": np.float32([2])}, {}

    def step(self, action):
        return self.reset()[0], np.array([-3.0]), False, False, {}


@pytest.fixture(autouse=True)
def registered():
    gymnasium.register("Still-v0", Still, disable_env_checker=True)
    yield
    del gymnasium.registry["Still-v0"]


def cart(speed="v", **choices):
    problem = Problem("cart", horizon=3)
    x, v, u = problem.state("x"), problem.state(speed), problem.action("u", **choices)
    problem.step({"x": x + v, speed: v + problem.past(u)})
    problem.cost(stage=x**2 + u**2)
    return problem


def test_a_dict_is_read_by_name_and_the_past_is_not_asked_for():
    with Loop(cart(bounds=(0, 1)), method="fit") as loop:
        episode = Environment("Still-v0", loop.schema, {}, 4).run(loop.plant(), seed=0)
        assert episode.total_reward == -12
        assert read_transitions(loop.group()).state[0, :2].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("problem", "words"),
    [
        (cart("speed", bounds=(0, 1)), "define observe"),
        (cart(values=[-1, 1]), "u = -1; define act"),
    ],
)
def test_what_would_be_misread_is_refused(problem, words):
    with pytest.raises(InputError, match=words):
        Environment("Still-v0", problem.build().schema, {}, 4)
