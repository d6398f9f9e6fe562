"""One plant, a lag that should follow its forecast, and problems for it with any of the features.

Compiling each pair by itself takes minutes, so a few large problems hold them all.
"""

import casadi as ca
import numpy as np

from mpcloop import Problem, offline, table

_ANYWHERE = """rate delay implicit table kinks terminal constant vector equality resting objective
    steady"""
LARGE = {
    "tree": f"{_ANYWHERE} corrections periodic moving tree sensors offsets".split(),
    "chance": f"{_ANYWHERE} corrections periodic moving chance".split(),
    "discrete": f"{_ANYWHERE} corrections periodic chance discrete sensors offsets".split(),
    "predictor": f"{_ANYWHERE} moving predictor".split(),
}
FEATURES = sorted({feature for features in LARGE.values() for feature in features})
GAIN, COUPLING = 0.8, np.array([[0.5, 0.3], [-0.1, 0.4]])  # the truth


def problem_with(*features):
    has = set(features).__contains__
    problem = Problem("pair", horizon=6, dt=0.5, discount=0.95)
    x, goal = problem.state("x", periodic=has("periodic")), problem.forecast("goal")
    u = _action(problem, has)
    _dynamics(problem, has, x, u)
    miss = 2 - 2 * ca.cos(x - goal) if has("periodic") else (x - goal) ** 2
    problem.cost(track=miss, effort=u**2 / 100)
    if has("kinks"):
        problem.cost(peak=ca.fmax(0, ca.fabs(ca.sin(x - goal)) - 0.1))
    if has("terminal"):
        problem.require("end", ca.sin(x) <= 0.8, at="end")
    if has("objective"):
        problem.objective(miss + problem.change(u) ** 2 / 100)
    if has("sensors"):
        problem.measure(x=x, noise=0.02)
    if has("vector"):
        _side_plant(problem, has, u)
    if has("chance"):
        problem.noise(x=0.02)
        problem.require("cap", ca.sin(x) <= 0.95, probability=0.95)
    if has("offsets"):
        problem.estimator(offset_free=True)
    if has("steady"):
        plant = Plant(features)
        problem.steady_state(plant.seen, np.zeros(plant.actions), plant.forecast | {"goal": 0})
    if has("corrections"):
        problem.learn_corrections()
    return problem


def _action(problem, has):
    most = problem.forecast("most") if has("moving") else 1
    choices = {"bounds": (-most, most), "explore": 0.05}
    if has("discrete"):
        choices = {"values": [-1, 0, 1]} | (choices if has("moving") else {})
    return problem.action("u", max_change=1 if has("rate") else None, **choices)


def _dynamics(problem, has, x, u):
    push = problem.learnable("gain", 1.2, bounds=(0.1, 5)) * (
        problem.past(u) if has("delay") else u
    )
    push += problem.disturbance("w", [-0.1, 0.1]) if has("tree") else 0
    drag = ca.sin(x) if has("periodic") else x
    drag = table([-9, -1, 1, 9], [-9, -1, 1, 9])(drag) if has("table") else drag
    drag *= problem.constant("drag") if has("constant") else 1
    method = "implicit" if has("implicit") else "rk4"
    if has("predictor"):  # x has no model then, so the model's features go to a second state
        problem.predict(past=2)
        wear = problem.state("wear")
        problem.ode(wear=push - drag - wear, method=method)
        problem.cost(wear=wear**2 / 1000)
    else:
        problem.ode(x=push - drag, method=method)


def _side_plant(problem, has, u):
    """Vectors and a matrix, and the equalities, which need actions to spare."""
    z, v = problem.state("z", size=2), problem.action("v", size=2, bounds=(-2, [2, 3]), explore=0.1)
    problem.step(z=problem.learnable("coupling", [[0.5, 0.1], [0, 0.4]]) @ z + v)
    problem.cost(side=ca.sumsqr(z - problem.forecast("aim", size=2)) / 10 + ca.sumsqr(v) / 100)
    if has("equality"):
        problem.require("tied", v[0] == u / 2)
    if has("resting"):
        problem.require("rest", z[1] == 0, at="end")
    if has("sensors"):
        problem.measure(z=z, noise=0.02)


class Plant:
    """It shares no code with the problem. An angle is sent in [0, 2π), so it wraps all the time."""

    def __init__(self, features, seed=0):
        self.has, self._rng = set(features).__contains__, np.random.default_rng(seed)
        self.x = self._waiting = self._wear = self._time = 0.0
        self._z, self.actions = np.zeros(2), 3 if self.has("vector") else 1
        self.constants = {"drag": 1.0} if self.has("constant") else None
        self.sends = "measurement" if self.has("sensors") else "state"

    @property
    def seen(self):
        seen = {"x": self.x % (2 * np.pi) if self.has("periodic") else self.x}
        seen |= {"wear": self._wear} if self.has("predictor") else {}
        return seen | ({"z": self._z.tolist()} if self.has("vector") else {})

    @property
    def forecast(self):
        row = {"goal": float(0.5 * np.sign(np.sin(self._time / 6 + 0.1)))}
        row |= {"most": float(0.8 + 0.15 * np.sin(self._time))} if self.has("moving") else {}
        return row | ({"aim": [0, float(np.cos(self._time / 3))]} if self.has("vector") else {})

    def step(self, action):
        """Return how far x then is from its goal."""
        goal, push = self.forecast["goal"], self._waiting if self.has("delay") else action[0]
        self._waiting, self._time = action[0], self._time + 1
        self._wear += (1 - np.exp(-0.5)) * (GAIN * push - self.x - self._wear)
        for _ in range(50):
            self.x += (GAIN * push - (np.sin(self.x) if self.has("periodic") else self.x)) / 100
        self.x += self._rng.normal(0, 0.01)
        if self.has("vector"):
            self._z = COUPLING @ self._z + action[1:] + self._rng.normal(0, 0.01, 2)
        return abs(self.x - goal)


def drive(loop, features, steps=120):
    """Control the plant, and check each action. A predictor must first watch it being shaken."""
    plant, rng = Plant(features), np.random.default_rng(1)
    link, applied, errors = loop.plant(constants=plant.constants), None, []
    if plant.has("predictor") and not loop.group().head().latest:
        for _ in range(120):
            link.step(plant.seen, plant.forecast, applied=applied)
            plant.step(applied := rng.uniform(-0.5, 0.5, plant.actions))
        loop.group().put(offline.fit(problem_with(*features), loop.group().steps.latest(120)).theta)
        loop.refresh()
    for _ in range(steps):
        reply = link.step(**{plant.sends: plant.seen}, forecast=plant.forecast, applied=applied)
        assert not reply.fallback, reply.status
        _check(plant, reply.action, applied)
        errors.append(plant.step(applied := reply.action))
    assert np.median(errors) < 0.2
    return np.array(errors)


def _check(plant, action, previous):
    assert abs(action[0]) <= plant.forecast.get("most", 1) + 1e-9
    assert not plant.has("discrete") or action[0] in (-1, 0, 1)
    assert not plant.has("equality") or abs(action[1] - action[0] / 2) < 1e-4
    assert not plant.has("rate") or previous is None or abs(action[0] - previous[0]) <= 1 + 1e-6
