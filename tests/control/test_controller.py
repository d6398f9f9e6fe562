import numpy as np
import pytest

from mpcloop import Solver
from mpcloop.control import Controller, Memory, Source
from mpcloop.examples import battery, linear
from tests import tank

CALM, BROKEN, TARGET = np.array(tank.CALM), np.array(tank.BROKEN), np.array([1.5])


@pytest.fixture(scope="module")
def controller():
    return Controller(tank.problem)


@pytest.fixture
def step(controller):
    def step(level, forecast=CALM, memory=None, constants=TARGET, **options):
        state = np.array(level, float)[..., None]
        return controller.step(state, forecast, memory, constants=constants, **options)

    return step


def test_it_plays_the_solvers_action_given_the_last_one(step):
    first = step(0.0, applied=np.zeros(1))
    second = step(0.0, memory=first.memory)
    plain = Solver(tank.problem).solve(
        [0], forecast=CALM, previous_action=first.action, constants=TARGET
    )
    assert first.action == pytest.approx([0.5], abs=1e-5)
    assert second.action == pytest.approx(plain.action, abs=1e-5)
    assert (second.source, second.fallback) == (Source.MPC, False)


def test_applied_overrides_memory(step):
    first = step(0.0)
    assert first.action > 0.7
    assert step(0.0, memory=first.memory, applied=np.zeros(1)).action <= 0.5 + 1e-6


def test_a_seed_decides_the_exploration(step):
    one, again, other = (step(1.4, seed=seed) for seed in (1, 1, 2))
    assert one.action == again.action != other.action
    assert one.source == Source.EXPLORATION
    assert one.solution.action == pytest.approx(step(1.4).action)


@pytest.mark.parametrize(
    ("example", "state"), [(linear, [0.3, 0.0]), (linear, [0.1, 0.0]), (battery, [0.6])]
)
def test_exploration_has_about_the_declared_size(example, state):
    controller = Controller(example.problem)
    decision = controller.step(np.tile(state, (1000, 1)), seed=0)
    moved = (decision.action - decision.solution.action) / controller.schema.explore
    assert 0.5 < np.sqrt(np.mean(moved**2)) < 1.1


def test_exploration_keeps_hard_limits(step):
    decision = step(np.full(500, 1.95), constants=np.array([5.0]), seed=0)
    assert decision.solution.states[:, 1] == pytest.approx(2, abs=1e-4)  # the limit is active
    assert (1.95 + decision.action - 0.2 <= 2 + 1e-6).all()
    assert (decision.source == Source.EXPLORATION).all()


def test_an_impossible_limit_is_broken_least_and_named(controller, step):
    decision = step(2.5, constants=np.array([5.0]))
    assert (decision.solution.status, decision.source) == ("infeasible", Source.RECOVERY)
    assert decision.states[:3, 0] == pytest.approx([2.5, 2.3, 2.1], abs=1e-4)
    assert controller.limits.broken(decision, None, CALM, None, TARGET) == ["overflow"]


def test_failures_play_out_the_plan_and_then_the_safe_action(step):
    good = decision = step(0.9)
    played = []
    for _ in range(7):
        decision = step(0.9, BROKEN, decision.memory)
        played.append((decision.source, decision.action[0]))
        assert decision.fallback and not decision.solution.ok
    assert played == [(Source.PLAN, move) for move in good.plan[1:, 0]] + 2 * [(Source.SAFE, 0.25)]
    assert step(0.9, memory=decision.memory).source == Source.MPC


def test_a_fallback_keeps_to_max_change_and_above_all_to_the_bounds(step):
    full = np.ones(1)
    assert step(1.0, BROKEN, applied=full).action == [0.5]
    assert step(1.0, np.array([[-1.0, 0.1]]), applied=full).action == [0.1]


def test_a_late_solve_falls_back(step):
    good = step(0.9)
    late = step(0.2, memory=good.memory, deadline=1e-9)
    assert (late.solution.status, late.source) == ("deadline", Source.PLAN)
    assert late.action == good.plan[1]


def test_a_batch_is_its_plants_one_by_one(step):
    rng, plants = np.random.default_rng(0), 19
    theta = rng.uniform(0.5, 2, (plants, 2))
    previous = np.where(rng.random((plants, 1)) < 0.5, np.nan, 0.3)
    together = Memory(previous)
    alone = [Memory(None if np.isnan(row[0]) else row) for row in previous]
    seen = set()
    for _ in range(8):
        levels = rng.choice([0.3, 1.0, 1.7, 2.6], plants)
        forecast = np.where(rng.random((plants, 1, 1)) < 0.4, BROKEN, CALM)
        batch = step(levels, forecast, together, theta=theta)
        together = batch.memory
        for i in range(plants):
            one = step(levels[i], forecast[i], alone[i], theta=theta[i])
            alone[i] = one.memory
            seen.add(one.source)
            assert one.source == batch.source[i]
            np.testing.assert_allclose(batch.plan[i], one.plan, atol=1e-3)
        assert ((batch.action >= 0) & (batch.action <= 1)).all()
    assert seen == set(Source) - {Source.EXPLORATION}


def test_one_failure_does_not_stop_the_others_exploring(step):
    forecast = np.stack([CALM, BROKEN, CALM])
    sources = step([1.0, 1.0, 2.6], forecast, seed=0).source
    assert list(sources) == [Source.EXPLORATION, Source.SAFE, Source.RECOVERY]


def test_the_cost_of_exploring_is_q_less_v(step):
    explored = step(1.4, seed=1)
    pinned = step(1.4, action=explored.action)
    assert explored.exploration_cost > 1e-4
    assert explored.exploration_cost == pytest.approx(
        pinned.solution.value - explored.solution.value, abs=1e-5
    )
    assert step(1.4).exploration_cost == 0
