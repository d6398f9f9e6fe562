from itertools import product

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from mpcloop import InputError, dp
from tests.benchmarks.dynamic_programming import random_mdp, slippery_world

METHODS = [dp.value_iteration, dp.policy_iteration, dp.optimistic_policy_iteration]
every_method = pytest.mark.parametrize("method", METHODS)


@every_method
@pytest.mark.parametrize("seed", range(3))
def test_finds_the_best_of_all_policies(method, seed):
    costs, matrix = random_mdp(5, actions=3, successors=2, seed=seed)
    costs[1, 0], odds, states = np.inf, matrix.toarray().reshape(5, 3, 5), np.arange(5)
    values = {
        policy: np.linalg.solve(np.eye(5) - 0.95 * odds[states, policy], costs[states, policy])
        for policy in product(range(3), repeat=5)
        if policy[1]
    }
    best = min(values, key=lambda policy: values[policy].sum())
    for transitions in (odds, matrix):
        process = dp.MDP(costs, transitions, 0.95)
        result = method(process)
        assert tuple(result.policy) == best
        np.testing.assert_allclose(result.values, values[best], rtol=1e-7)
    other = (0, 1, 2, 0, 1)
    np.testing.assert_allclose(dp.evaluate(process, other).values, values[other], rtol=1e-7)


@every_method
def test_shortest_paths_are_dijkstras(method):
    rng = np.random.default_rng(0)
    tails = np.r_[np.arange(199), rng.integers(200, size=600)]
    heads = np.r_[np.arange(1, 200), rng.integers(200, size=600)]
    tails, heads = rng.permutation(np.unique(np.c_[tails, heads], axis=0)).T
    lengths = rng.uniform(1, 9, len(tails))
    edges = sparse.eye_array(200, format="csr")[heads]
    result = method(dp.MDP(lengths, edges, states=tails, terminal=[199]))
    known = dijkstra(sparse.csr_array((lengths, (heads, tails)), (200, 200)), indices=199)
    np.testing.assert_allclose(result.values, known, rtol=1e-7)
    edge = np.flatnonzero(tails == 0)[result.policy[0]]
    assert lengths[edge] + known[heads[edge]] == pytest.approx(known[0])
    assert result.policy[199] == -1


@every_method
def test_a_grid_world_costs_its_distances(method):
    result = method(dp.MDP(*slippery_world(6, slip=0), terminal=[35]))
    np.testing.assert_allclose(result.values, (10 - np.indices((6, 6)).sum(axis=0)).ravel())


def test_a_random_walk_has_the_textbook_values():
    """Sutton and Barto's 4 × 4 grid world, under moves drawn at random."""
    _, matrix = slippery_world(4, slip=0)
    walk = matrix.toarray().reshape(16, 4, 16).mean(axis=1, keepdims=True)
    values = dp.evaluate(dp.MDP(np.ones((16, 1)), walk, terminal=[0, 15]), np.zeros(16)).values
    np.testing.assert_allclose(values[:8], [0, 14, 20, 22, 14, 18, 20, 20], rtol=1e-7)


@every_method
def test_a_free_cycle_is_no_way_out(method):
    stay_or_leave = [[[1, 0], [0, 1]], [[0, 1], [0, 1]]]
    result = method(dp.MDP([[0, 3], [0, 0]], stay_or_leave, terminal=[1]))
    assert (result.values[0], result.policy[0]) == (3, 1)


@every_method
def test_the_mean_cost_of_a_periodic_chain(method):
    swap_or_stay = [[[0, 1], [1, 0]], [[1, 0], [0, 1]]]
    result = method(dp.MDP([[1, 2.5], [3, 9]], swap_or_stay))
    assert result.mean_cost == pytest.approx(2)
    assert result.policy.tolist() == [0, 0]


def test_a_finite_horizon_is_the_backward_recursion():
    costs, matrix = random_mdp(20, 3, 4)
    values = terminal = np.arange(20.0)
    result = dp.finite_horizon(dp.MDP(costs, matrix), 4, terminal)
    for stage in (3, 2, 1, 0):
        q = costs + (matrix @ values).reshape(20, 3)
        values = q.min(axis=1)
        np.testing.assert_allclose(result.values[stage], values)
        np.testing.assert_array_equal(result.policy[stage], q.argmin(axis=1))
    np.testing.assert_array_equal(result.values[4], terminal)


def test_threads_change_nothing_and_progress_shows(capsys):
    tables = random_mdp(8000)
    one = dp.value_iteration(dp.MDP(*tables, 0.9, threads=1))
    assert not capsys.readouterr().err
    three = dp.value_iteration(dp.MDP(*tables, 0.9, threads=3), progress=True)
    np.testing.assert_array_equal(one.values, three.values)
    assert "error" in capsys.readouterr().err


STAY = np.eye(2)[:, None]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dp.MDP([[1], [1]], 0.9 * STAY), "state 0, action 0 sum to 0.9"),
        (lambda: dp.MDP([[1], [1]], [[[2, -1]], [[0, 1]]]), "negative"),
        (lambda: dp.MDP([[1], [np.nan]], STAY), "NaN"),
        (lambda: dp.MDP([[1], [np.inf]], STAY), "state 1 has no action"),
        (lambda: dp.MDP([[1, 2]], STAY), "does not fit"),
        (lambda: dp.MDP([[1], [1]], STAY, terminal=[2]), "from 0 to 1"),
        (lambda: dp.MDP([[1], [1]], STAY, 1.5), "discount"),
        (lambda: dp.value_iteration(dp.MDP([[1], [1]], STAY, terminal=[1])), "0 cannot reach"),
        (lambda: dp.evaluate(dp.MDP([[1], [1]], STAY), [0, 1]), "1 does not allow action 1"),
        (lambda: dp.finite_horizon(dp.MDP([[1], [1]], STAY), 10**13), "GB"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


@every_method
@pytest.mark.filterwarnings("error")
def test_values_that_never_settle_are_an_error(method):
    with pytest.raises(dp.NotConverged, match="where the process starts"):
        method(dp.MDP([[1], [2]], STAY), max_iterations=3)
    gaining = dp.MDP([[-1, 0], [0, 0]], [[[1, 0], [0, 1]], [[0, 1], [0, 1]]], terminal=[1])
    with pytest.raises(dp.NotConverged, match="negative cost"):
        method(gaining, max_iterations=3)
