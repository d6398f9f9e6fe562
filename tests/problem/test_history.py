import casadi as ca
import numpy as np
import pytest
from pytest import approx

from mpcloop import InputError, Problem, ProblemError, Solver


def delayed():
    problem = Problem("pipe", horizon=8)
    x, u = problem.state("x"), problem.action("u", bounds=(-1, 1), guess=0.2)
    problem.step(x=0.6 * x + 0.3 * problem.past(x) + problem.past(u, 2))
    later = problem.state("later")
    problem.step(later=later)
    problem.cost(stage=x**2 + u**2)
    return problem


def by_hand():
    problem = Problem("pipe", horizon=8)
    z, u = problem.state("z", size=4), problem.action("u", bounds=(-1, 1))
    problem.step(z=[0.6 * z[0] + 0.3 * z[1] + z[3], z[0], u, z[2]])
    problem.cost(stage=z[0] ** 2 + u**2)
    return problem


def test_past_equals_a_state_augmented_by_hand():
    solver, plain = Solver(delayed()), Solver(by_hand())
    assert solver.schema.states.labels == ["x", "later", "x.past1", "u.past1", "u.past2"]
    whole = solver.solve([1, 0, 0.5, -0.3, 0.1])
    assert whole.actions == approx(plain.solve([1, 0.5, -0.3, 0.1]).actions, abs=1e-6)


@pytest.mark.parametrize("state", [[1.0, 0.0], {"x": 1, "later": 0}])
def test_the_default_history_is_the_present_state_and_the_guess(state):
    short = Solver(delayed()).solve(state, gradients=True)
    whole = Solver(by_hand()).solve([1, 1, 0.2, 0.2], gradients=True)
    assert short.value == approx(whole.value)
    assert short.daction_dstate[0] == approx([whole.daction_dstate[0, :2].sum(), 0], abs=1e-6)


@pytest.mark.parametrize("delay", [12, 45])
def test_a_long_dead_time_has_its_closed_form(delay):
    problem = Problem("far", horizon=delay + 6)
    x, u = problem.state("x"), problem.action("u")
    problem.step(x=x + problem.past(u, delay))
    problem.cost(effort=u**2)
    problem.terminal_cost(end=x**2)
    solution = Solver(problem).solve(2.0, gradients=True)
    assert solution.actions[:6] == approx(-2 / 7) and solution.value == approx(4 / 7)
    assert solution.daction_dstate == approx(-1 / 7) and solution.iterations <= 2


def test_history_shifts_as_the_model_does():
    model, state, action = delayed().build(), np.arange(5.0), np.array([0.7])
    following = model.dynamics(state, action, [], [], []).full().ravel()
    history = model.schema.history
    assert history.following(state, action) == approx(following[history.places])


def test_faults():
    with pytest.raises(InputError, match=r"'u.past1' is missing"):
        Solver(delayed()).solve({"x": 1, "later": 0, "x.past1": 1})
    problem = Problem("pipe", horizon=2)
    x = problem.state("x")
    for bad in (problem.forecast("price"), ca.SX.sym("other"), problem.past(x)):
        with pytest.raises(ProblemError, match="past"):
            problem.past(bad)


def delayed_valve():
    problem = Problem("pipe", horizon=4)
    level, valve = problem.state("level"), problem.action("valve", bounds=(0, 1), guess=0.25)
    problem.step(level=0.4 * level + 0.1 * problem.past(level) + problem.past(valve))
    problem.cost(track=(level - 1) ** 2)
    return problem, level


@pytest.mark.parametrize("state", [{"level": 1}, [1], 1])
@pytest.mark.parametrize("offset_free", [False, True])
def test_a_steady_state_has_always_been_there(state, offset_free):
    problem, level = delayed_valve()
    problem.measure(gauge=level, noise=0.1)
    problem.estimator(offset_free=offset_free)
    problem.steady_state(state, 0.5)
    assert problem.build().steady_state[0].tolist() == [1, 1, 0.5] + [0] * offset_free


def test_the_estimator_starts_sure_of_past_actions_alone():
    problem, level = delayed_valve()
    problem.measure(gauge=level, noise=0.1)
    mean, spread = (part.full().ravel() for part in problem.build().sensors.prior([], [], []))
    assert mean[2] == 0.25 and spread[2] == 0 and (spread[:2] > 1).all()
