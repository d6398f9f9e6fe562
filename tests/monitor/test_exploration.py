import httpx
import pytest
from scipy.linalg import solve_discrete_are

from mpcloop import Problem
from mpcloop_client import connect
from tests.replicas import PATIENT, replica
from tests.servers import wait_until


def test_the_cost_of_exploring_is_what_a_known_plant_pays_for_it():
    """With the true model and value, the losses add up to the cost above the optimal one."""
    value = solve_discrete_are([[0.9]], [[0.5]], [[1.0]], [[0.3]]).item()
    problem = Problem("known", horizon=3)
    x, u = problem.state("x"), problem.action("u", explore=0.2)
    problem.step(x=0.9 * x + 0.5 * u)
    problem.cost(error=x**2, effort=0.3 * u**2)
    problem.terminal_cost(rest=value * x**2)
    with replica(problems=[problem]) as served, connect(served.address, timeout=PATIENT) as client:
        paid = 0.0
        for explore, count in ((True, 30), (False, 10)):
            plant, state = client.plant("known", id="p", explore=explore, deadline=PATIENT), 1.0
            for _ in range(count):
                (action,) = plant.step([state]).action
                paid, state = paid + state**2 + 0.3 * action**2, 0.9 * state + 0.5 * action
            plant.end([state])
            paid += value * (state**2 - 1)

        def get(route):
            return httpx.get(f"{served.url}/v1/problems/known/{route}", timeout=PATIENT).json()

        wait_until(lambda: len(get("episodes")["episodes"]) == 2)
        assert get("costs")["explored"] == 0.75
        assert get("service")["events"] == {"explored": 30}
        assert 30 * get("service")["exploration_cost"] == pytest.approx(paid, rel=1e-3)
        metrics = httpx.get(f"{served.url}/metrics", timeout=PATIENT).text
    (line,) = [line for line in metrics.splitlines() if line.startswith("mpcloop_exploration_cost")]
    assert float(line.split()[-1]) == pytest.approx(paid, rel=1e-3)
