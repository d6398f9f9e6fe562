import casadi as ca
import numpy as np
import pytest

from mpcloop import Problem, ProblemError, Solver

N, GAMMA = 5, 0.9


@pytest.fixture(scope="module")
def solver():
    problem = Problem("general", horizon=N, discount=GAMMA)
    y, used = problem.state("y", 2), problem.state("used")
    u = problem.action("u", 2, bounds=(-1, 1))
    target, wind = problem.forecast("target"), problem.forecast("wind")
    problem.step(used=used + u[0])
    problem.predict(past=3, inputs=wind)
    problem.cost(
        error=ca.sumsqr(y - target) + used**2 / 10 + (y[0] - problem.past(y[0])) ** 2,
        moves=problem.learnable("calm", 0.5) * ca.sumsqr(problem.change(u)),
    )
    problem.terminal_cost(error=ca.sumsqr(y))
    problem.prefer("ceiling", y[1] <= 0.3, penalty=2)
    return Solver(problem)


def situation(solver, seed):
    schema, random = solver.schema, np.random.default_rng(seed)
    theta = schema.project_theta(schema.theta_initial + 0.3 * random.normal(size=schema.theta.size))
    theta[0] = 0.5
    return {
        "state": random.normal(size=schema.states.size) / 2,
        "theta": theta,
        "forecast": random.normal(size=(N, 2)) / 2,
        "previous_action": random.normal(size=2) / 2,
    }


def by_ipopt(schema, state, theta, forecast, previous_action):
    x, opti = schema.states.named(state), ca.Opti()
    u, excess = opti.variable(2, N), opti.variable(N)
    window = [*x["y"], *(x[f"y[{i}].past{k}"] for k in (1, 2) for i in (0, 1))]
    window += [x[f"u[{i}].past{k}"] for k in (1, 2, 3) for i in (0, 1)]
    plan = ca.vec(ca.vertcat(u, forecast[None, :, 1]))
    ahead = ca.DM(schema.theta.named(theta)["predictor"]) @ ca.vertcat(*window, plan, 1)
    y = ca.horzcat(ca.DM(x["y"]), ca.reshape(ahead, 2, N))
    cost, used, before, last = GAMMA**N * ca.sumsqr(y[:, N]), x["used"], window[2], previous_action
    for k in range(N):
        stage = ca.sumsqr(y[:, k] - forecast[k, 0]) + used**2 / 10 + (y[0, k] - before) ** 2
        cost += GAMMA**k * (stage + 0.5 * ca.sumsqr(u[:, k] - last) + GAMMA * 2 * excess[k])
        used, before, last = used + u[0, k], y[0, k], u[:, k]
    opti.minimize(cost)
    opti.subject_to([opti.bounded(-1, u, 1), excess >= 0, excess >= y[1, 1:].T - 0.3])
    opti.solver("ipopt", {"print_time": False}, {"print_level": 0, "sb": "yes", "tol": 1e-10})
    found = opti.solve()
    return found.value(u).T, found.value(y).T, found.value(cost)


@pytest.mark.parametrize("seed", range(3))
def test_the_chain_solves_the_dense_problem(solver, seed):
    given = situation(solver, seed)
    actions, outputs, value = by_ipopt(solver.schema, **given)
    solution = solver.solve(**given)
    np.testing.assert_allclose(solution.actions, actions, atol=1e-4)
    np.testing.assert_allclose(solution.states[:, :2], outputs, atol=1e-4)
    assert solution.value == pytest.approx(value, rel=1e-5)
    history = solver.schema.history
    shifted = history.following(solution.states[:-1], solution.actions)
    np.testing.assert_allclose(solution.states[1:, history.places], shifted, atol=1e-9)


@pytest.mark.parametrize("name", ["state", "theta", "forecast", "previous_action"])
@pytest.mark.parametrize("pinned", [None, np.array([0.2, -0.1])])
def test_gradients_match_finite_differences(solver, name, pinned):
    given, random = situation(solver, 1) | {"action": pinned}, np.random.default_rng(5)
    nudge = 1e-5 * random.normal(size=given[name].shape)
    up, down = (
        solver.solve(**given | {name: given[name] + sign * nudge}, gradients=True)
        for sign in (1, -1)
    )
    solution, short = solver.solve(**given, gradients=True), name.removesuffix("_action")
    for output in ("action", "value"):
        change = (getattr(up, output) - getattr(down, output)) / 2
        slope = getattr(solution, f"d{output}_d{short}")
        np.testing.assert_allclose(np.tensordot(slope, nudge, nudge.ndim), change, 1e-3, 1e-9)
    weights = random.normal(size=solution.states.shape)
    product = solver.vjp(solution, dstates=weights, **{k: given[k] for k in given if k != "state"})
    change = np.sum(weights * (up.states - down.states)) / 2
    assert np.sum(getattr(product, name) * nudge) == pytest.approx(change, rel=1e-3, abs=1e-9)


def test_a_batch_and_a_warm_start_agree_with_single_solves(solver):
    each = [situation(solver, seed) for seed in range(5)]
    stacked = {name: np.array([given[name] for given in each]) for name in each[0]}
    states = stacked.pop("state")
    batch = solver.solve_batch(
        states, **stacked, warm=solver.solve_batch(states, **stacked), gradients=True
    )
    for i, given in enumerate(each):
        alone = solver.solve(**given, warm=batch[i], gradients=True)
        np.testing.assert_allclose(batch.states[i], alone.states, atol=1e-5)
        np.testing.assert_allclose(batch.daction_dtheta[i], alone.daction_dtheta, atol=1e-4)


def test_the_outputs_alone_will_do_and_nan_is_named(solver):
    given = situation(solver, 0)
    short = solver.solve(**given | {"state": {"y": [0.1, 0.2], "used": 0}}, gradients=True)
    assert short.ok and short.daction_dstate.shape == (2, 3)
    given["state"][-1] = np.nan
    with pytest.raises(ValueError, match="past3 is nan"):
        solver.solve(**given)
    given = situation(solver, 0)
    given["theta"][-1] = np.nan
    with pytest.raises(ValueError, match="is nan"):
        solver.solve(**given)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda p, y: p.step(y=y), "a state that has no step"),
        (lambda p, y: p.learn_corrections(), "learn_corrections"),
        (lambda p, y: p.predict(2, inputs=y), "must be forecasts"),
        (lambda p, y: p.predict(2, quantile=1), "between 0 and 1"),
        (lambda p, y: p.state("many", 100), "outputs times horizon is 505"),
    ],
)
def test_what_cannot_be_predicted_is_refused(edit, message):
    problem = Problem("faulty", horizon=N)
    y = problem.state("y")
    problem.cost(error=y**2 + problem.action("u") ** 2)
    problem.predict(past=2)
    with pytest.raises(ProblemError, match=message):
        edit(problem, y)
        problem.build()
