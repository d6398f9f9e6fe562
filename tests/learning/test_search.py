import numpy as np

from mpcloop import Loop, Problem
from mpcloop.examples import linear
from mpcloop.learning import Simulator, Twin
from mpcloop.learning.budget import affordable
from mpcloop.learning.space import Space
from tests.learning.plants import equations_of, transitions


def heater(trim=False, **options):
    problem = Problem("heater", horizon=30)
    heat, power = problem.state("heat"), problem.action("power", **options)
    problem.step(heat=0.9 * heat + power + (problem.action("trim", bounds=(0, 1)) if trim else 0))
    problem.cost(track=(heat - 5) ** 2)
    return problem.build()


def test_the_budget_counts_the_rollout_behind_a_discrete_action():
    assert affordable(heater(values=[0, 1]), 5) < affordable(heater(bounds=(0, 1)), 5) / 10


def test_the_budget_counts_a_solve_for_each_candidate_beside_a_continuous_action():
    few, many = (affordable(heater(trim=True, values=[*range(n)])) for n in (2, 12))
    assert many < few / 4


def test_a_search_far_beyond_the_budget_gives_way_to_gradient_steps(monkeypatch):
    monkeypatch.setattr("mpcloop.learning.budget.MOST_SOLVES", 300)
    run, tried = Simulator.run, []

    def counted(self, thetas, scenarios):
        tried.append(thetas)
        return run(self, thetas, scenarios)

    monkeypatch.setattr(Simulator, "run", counted)
    with Loop(linear.problem, seed=0) as loop:
        link, plant, cost = loop.plant(), linear.Plant(seed=0), None
        for _ in range(300):
            cost = plant.step(link.step(plant.state, cost=cost).action)
        assert loop.learn().startswith("version 1: better")
    assert sum(map(len, tried)) < 100  # CMA-ES alone tries 256 θs
    starts = next(thetas for thetas in tried if len(thetas) > 1)
    assert not (starts == loop.schema.theta_initial).all(axis=1).any()


def test_an_action_that_jumps_in_one_state_does_not_set_a_parameters_scale():
    problem = Problem("switch", horizon=1)
    price, buy = problem.state("price"), problem.action("buy", bounds=(0, 1))
    problem.step(price=price)
    problem.cost(loss=(price - problem.learnable("worth", 1.0)) * buy + 1e-6 * buy**2)
    prices = np.r_[1.0001, np.linspace(0.5, 1.5, 32)]
    data = transitions(prices, prices[:-1] < 1)
    equations = equations_of(problem)
    space = Space.around(Twin(equations, data), np.ones(1), np.zeros(1, int), data)
    assert 0.05 < space.scales[0] < 0.3  # far enough to change a few of the 32 purchases
