import casadi as ca
import numpy as np
import pytest

from mpcloop.control import Controller, Estimator, Memory
from mpcloop.engine import vectorize
from mpcloop.problem import InputError, Problem, ProblemError

A = np.array([[0.95, 0.2, 0], [-0.1, 0.9, 0.1], [0, 0, 0.8]])
B, C = np.array([0, 0.1, 0.3]), np.array([[1.0, 0, 0], [0.5, 0, 1]])
NOISE, FIRST = np.array([0.1, 0.3]), np.array([1.0, 0, -1])


@pytest.fixture(scope="module")
def linear():
    problem = Problem("linear", horizon=5)
    x, u, push = problem.state("x", 3), problem.action("u"), problem.forecast("push")
    drift, spread = problem.learnable("drift", [0.05, 0.1, 0.2]), problem.learnable("spread", 2.0)
    problem.step(x=A @ x + B * (u + push))
    problem.cost(all=ca.sumsqr(x) + u**2)
    problem.measure(a=C[:1] @ x, noise=NOISE[0])
    problem.measure(b=C[1:] @ x + problem.constant("zero"), noise=NOISE[1])
    problem.estimator(
        process_noise={"x": drift}, initial={"x": FIRST}, uncertainty={"x": spread}, window=4
    )
    return Estimator(problem)


@pytest.mark.parametrize(
    ("drift", "spread"), [([0.05, 0.1, 0.2], 2.0), ([0, 0, 0.2], 1e3), ([0, 0, 0], 0.0)]
)
def test_it_equals_the_kalman_filter_with_measurements_missing(linear, drift, spread):
    rng = np.random.default_rng(0)
    state, mean, covariance = FIRST + rng.normal(size=3), FIRST, spread**2 * np.eye(3)
    estimate = action = None
    for _ in range(100):
        seen, push = rng.random(2) < 0.7, rng.normal()
        y = np.where(seen, C @ state + NOISE * rng.normal(size=2), np.nan)
        given = {"forecast": [push], "theta": [*drift, spread], "constants": [3.0]}
        estimate = linear.estimate(y + np.array([0, 3]), estimate, action, **given)

        c = C[seen]
        gain = covariance @ c.T @ np.linalg.inv(c @ covariance @ c.T + np.diag(NOISE[seen] ** 2))
        mean, rest = mean + gain @ (y[seen] - c @ mean), np.eye(3) - gain @ c
        covariance = rest @ covariance @ rest.T + (gain * NOISE[seen] ** 2) @ gain.T
        assert estimate.ok
        np.testing.assert_allclose(estimate.state, mean, atol=1e-6, rtol=0)

        action = rng.normal(size=1)
        state = A @ state + B * (action + push) + drift * rng.normal(size=3)
        mean, covariance = A @ mean + B * (action + push), A @ covariance @ A.T
        covariance = covariance + np.diag(drift) ** 2


def test_a_measurement_is_missing_if_it_is_left_out_none_or_nan(linear):
    given = {"forecast": [0], "constants": [0]}
    ways = {"a": 2}, {"a": 2, "b": None}, [2, None], np.array([2, np.nan])
    states = [linear.estimate(y, **given).state for y in ways]
    assert np.ptp(states, axis=0).max() == 0
    np.testing.assert_allclose(linear.estimate({}, **given).state, FIRST)
    for wrong, words in ([1, np.inf], "b is inf"), ({"c": 1}, "unknown name"), ([1], "2 numbers"):
        with pytest.raises(InputError, match=words):
            linear.estimate(wrong, **given)
    with pytest.raises(InputError, match="applied"):
        linear.estimate([1, 1], linear.estimate([1, 1], **given), **given)


def reactor():
    """2A → B, with only the total pressure measured. A Kalman filter goes negative here."""
    problem = Problem("reactor", horizon=5, dt=0.1)
    a, b, feed = problem.state("a"), problem.state("b"), problem.action("feed", bounds=(-5, 5))
    rate, gain = problem.learnable("rate", 0.16), problem.learnable("gain", 1.0)
    problem.ode(a=feed - 2 * rate * a**2, b=rate * a**2)
    problem.cost(aim=(a - 1) ** 2 + feed**2)
    problem.measure(pressure=gain * (a + b), noise=problem.learnable("noise", 0.1))
    problem.estimator(
        process_noise={"a": problem.learnable("drift", 0.01), "b": 0.01},
        initial={"a": 0.1, "b": problem.learnable("first", 4.5)},
        uncertainty={"a": 6, "b": 6},
        bounds={"a": (0, None), "b": (0, None)},
        window=10,
    )
    return problem


@pytest.fixture(scope="module")
def bounded():
    return Controller(reactor())


def pressures(model, steps):
    rng, state = np.random.default_rng(1), np.array([3.0, 1.0])
    for _ in range(steps):
        yield state, np.array([state.sum() + 0.1 * rng.normal()])
        state = model.dynamics(state, 0, [], model.schema.theta_initial, []).full().ravel()


def test_with_bounds_it_is_the_constrained_optimum_and_finds_the_true_state(bounded):
    model, estimate, readings = bounded.model, None, []
    for step, (state, y) in enumerate(pressures(model, 80)):
        estimate = bounded.estimator.estimate(y, estimate, [0])
        readings.append(y)
        assert estimate.ok
        assert (estimate.state >= 0).all()
        if step in (0, 4, 10):
            np.testing.assert_allclose(estimate.state, by_ipopt(model, readings), atol=1e-4)
        error = np.abs(estimate.state - state).max()
    assert error < 0.1


def by_ipopt(model, readings):
    opti = ca.Opti()
    x = opti.variable(2, len(readings))
    cost = ca.sumsqr((x[:, 0] - ca.DM([0.1, 4.5])) / 6)
    cost += ca.sumsqr((ca.sum1(x).T - np.ravel(readings)) / 0.1)
    for k in range(len(readings) - 1):
        following = model.dynamics(x[:, k], 0, [], model.schema.theta_initial, [])
        cost += ca.sumsqr((x[:, k + 1] - following) / 0.01)
    opti.minimize(cost)
    opti.subject_to(ca.vec(x) >= 0)
    opti.set_initial(x, 2)
    opti.solver("ipopt", {"print_time": False}, {"print_level": 0, "sb": "yes", "tol": 1e-10})
    return opti.solve().value(x[:, -1])


def test_the_gradient_of_the_action_passes_through_the_estimator(bounded):
    theta, memory, none = bounded.schema.theta_initial, Memory(), np.zeros(1)
    for step, (_, y) in enumerate(pressures(bounded.model, 16)):
        decision = bounded.observe(y, None, memory, theta, applied=none, gradients=True)
        if step in (0, 6, 15):  # on a bound, then a window that is filling, and one that slides
            nudges = 1e-4 * np.diag(theta)
            up, down = (
                [bounded.observe(y, None, memory, t, applied=none, gradients=True) for t in thetas]
                for thetas in (theta + nudges, theta - nudges)
            )
            for name, field in ("daction_dtheta", "action"), ("dvalue_dtheta", "value"):
                ends = [[getattr(d.solution, field) for d in side] for side in (up, down)]
                slopes = np.subtract(*ends).ravel() / (2e-4 * theta)
                found = getattr(decision.solution, name).ravel()
                np.testing.assert_allclose(
                    found, slopes, rtol=1e-3, atol=1e-4 if step == 0 else 1e-6
                )
        memory = decision.memory
    assert (np.abs(decision.solution.daction_dtheta[0, :4]) > 1e-4).all()


def test_a_batch_equals_its_plants_one_by_one(bounded):
    rng, together, apart = np.random.default_rng(2), Memory(), [Memory()] * 3
    for _, y in pressures(bounded.model, 14):
        ys = np.where(rng.random((3, 1)) < 0.8, y + 0.1 * rng.normal(size=(3, 1)), np.nan)
        batch = bounded.observe(ys, None, together)
        alone = [bounded.observe(y, None, memory) for y, memory in zip(ys, apart, strict=True)]
        np.testing.assert_allclose(batch.action, [d.action for d in alone], atol=1e-3)
        together, apart = batch.memory, [d.memory for d in alone]


@pytest.mark.parametrize("wild", [-1e30, 1e300])
def test_it_recovers_from_a_reading_that_no_solve_can_explain(bounded, wild):
    memory = Memory()
    for step, (state, y) in enumerate(pressures(bounded.model, 150)):
        y = np.array([wild]) if step == 20 else y
        decision = bounded.observe(y, None, memory, applied=np.zeros(1))
        memory, error = decision.memory, decision.memory.estimate.state - state
        assert np.isfinite(decision.action).all()
    assert abs(error.sum()) < 0.2


def cart(offset_free):
    problem = Problem("cart", horizon=15, dt=0.2)
    place, speed, force = problem.state("place"), problem.state("speed"), problem.action("force")
    problem.ode(place=speed, speed=force - 0.5 * speed)
    problem.cost(aim=(place - 1) ** 2, wear=0.1 * problem.change(force) ** 2)
    problem.measure(place=place, noise=0.01)
    problem.estimator(offset_free=offset_free, process_noise={"speed": 0.05})
    return problem


def test_offset_free_removes_the_steady_error_of_a_wrong_model():
    errors = []
    for offset_free in (False, True):
        controller, memory, place, speed = Controller(cart(offset_free)), Memory(), 0.0, 0.0
        for _ in range(300):
            decision = controller.observe(np.array([place]), None, memory)
            memory = decision.memory
            place += 0.2 * speed
            speed += 0.2 * (0.8 * decision.action[0] - 0.7 * speed - 0.3 * place - 0.5)
        errors.append(abs(place - 1))
    assert list(controller.schema.states) == ["place", "speed", "speed.offset"]
    assert errors[0] > 0.1
    assert errors[1] < 1e-6


def test_an_angle_is_followed_across_its_seam():
    problem = Problem("wheel", horizon=2)
    angle, speed = problem.state("angle", periodic=True), problem.state("speed")
    problem.step(angle=angle + speed, speed=speed + problem.action("push"))
    problem.measure(angle=angle, noise=0.01)
    estimator, estimate = Estimator(problem), None
    for step in range(40):
        estimate = estimator.estimate([(0.7 * step + np.pi) % (2 * np.pi) - np.pi], estimate, [0])
        assert step < 2 or estimate.state[1] == pytest.approx(0.7, abs=1e-4)


def test_pendulums_are_found_from_any_start_with_no_guess_at_all():
    problem = Problem("pendulum", horizon=2, dt=0.05)
    angle, speed = problem.state("angle", periodic=True), problem.state("speed")
    problem.ode(angle=speed, speed=10 * ca.sin(angle) + problem.action("torque"))
    problem.measure(x=ca.cos(angle), y=ca.sin(angle), noise=0.02)
    controller, memory, rng = Controller(problem), Memory(), np.random.default_rng(0)
    states, move = rng.uniform(-3, 3, (200, 2)), vectorize(controller.model.dynamics)
    for step in range(25):
        y = np.c_[np.cos(states[:, 0]), np.sin(states[:, 0])] + 0.02 * rng.normal(size=(200, 2))
        memory = controller.observe(y, None, memory, applied=np.zeros(1)).memory
        assert step < 2 or np.abs(memory.estimate.state - states)[:, 1].max() < 1.5
        states = move(states, [0], [], [], [])


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda p, x, u: p.measure(y=x + u, noise=1), "measurement 'y' cannot depend on 'u'"),
        (lambda p, x, u: p.measure(y=x, noise=0), "noise of measurement 'y' must be above 0"),
        (lambda p, x, u: p.measure(y=x, noise=x), "noise of measurement 'y' cannot depend"),
        (lambda p, x, u: p.measure(y=2, noise=1), "holds no state"),
        (lambda p, x, u: p.measure(x=x, noise=1), "declared twice"),
        (lambda p, x, u: p.measure(u=x, noise=1), "has the name of an action"),
        (lambda p, x, u: p.estimator(initial={"z": 1}), "'z' is not a state"),
        (lambda p, x, u: p.estimator(process_noise=0.1), "must be a dict"),
        (lambda p, x, u: p.estimator(process_noise={"x": -1}), "process_noise of 'x' is below 0"),
        (lambda p, x, u: p.estimator(bounds={"x": (1, 0)}), "crossed"),
        (lambda p, x, u: p.estimator(window=0), "window: expected"),
    ],
)
def test_a_faulty_declaration_is_named(fault, words):
    problem = Problem("faulty", horizon=2)
    x, u = problem.state("x"), problem.action("u")
    problem.step(x=x + u)
    problem.measure(x=x, noise=1)
    with pytest.raises(ProblemError, match=words):
        fault(problem, x, u)
        problem.build()
