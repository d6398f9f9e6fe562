"""Every pair of features works from the solver to the learner, or is refused by name."""

from itertools import combinations

import casadi as ca
import numpy as np
import pytest

from mpcloop import Loop, Problem, ProblemError, table

FEATURES = ["rate", "delay", "implicit", "table", "tree", "chance", "sensors", "discrete", "kinks"]
FEATURES += ["terminal", "constant", "corrections", "predictor"]
REFUSED = {("tree", "chance"): "disturbance", ("tree", "discrete"): "disturbance"}
REFUSED |= {
    (feature, "predictor"): f"predict.. does not go with .*{name}"
    for feature, name in [
        ("tree", "disturbance"),
        ("chance", "noise"),
        ("sensors", "measure"),
        ("discrete", "discrete"),
        ("corrections", "learn_corrections"),
    ]
}

# Compiling each pair by itself takes minutes, so a few larger problems hold them all.
_COMMON = "rate delay implicit table kinks terminal constant corrections"
TOGETHER = [
    ("fit", f"{_COMMON} tree sensors"),
    ("fit", f"{_COMMON} chance discrete sensors"),
    ("q-learning", "rate delay tree corrections"),
    ("policy-gradient", "rate kinks chance corrections"),
    ("twin", "rate sensors constant corrections"),
    ("fit", "rate delay implicit table kinks terminal constant predictor"),
    ("twin", "rate kinks predictor"),
    ("q-learning", "rate predictor"),
    ("policy-gradient", "rate predictor"),
    ("bayesian", "rate predictor"),
    ("bayesian", "rate delay chance sensors corrections"),
    ("twin", "discrete corrections"),
    ("q-learning", "discrete sensors corrections"),
    ("policy-gradient", "discrete corrections"),
]


def problem_with(*features):
    """A lag that should follow its forecast. `features` say in which words it is stated."""
    has = set(features).__contains__
    problem = Problem("pair", horizon=6, dt=0.5, discount=0.95)
    x, goal = problem.state("x"), problem.forecast("goal")
    choices = {"values": [-1, 0, 1]} if has("discrete") else {"bounds": (-1, 1), "explore": 0.05}
    u = problem.action("u", max_change=1 if has("rate") else None, **choices)
    push = problem.learnable("gain", 1.2, bounds=(0.1, 5)) * (
        problem.past(u) if has("delay") else u
    )
    push += problem.disturbance("w", [-0.1, 0.1]) if has("tree") else 0
    drag = table([-9, -1, 1, 9], [-9, -1, 1, 9])(x) if has("table") else x
    drag *= problem.constant("drag") if has("constant") else 1
    method = "implicit" if has("implicit") else "rk4"
    if has("predictor"):  # x has no model then, so the model's features go to a second state
        problem.predict(past=2)
        wear = problem.state("wear")
        problem.ode(wear=push - drag - wear, method=method)
        problem.cost(wear=wear**2 / 1000)
    else:
        problem.ode(x=push - drag, method=method)
    problem.cost(track=(x - goal) ** 2, effort=u**2 / 100)
    if has("kinks"):
        problem.cost(peak=ca.fmax(0, ca.fabs(x - goal) - 0.1))
    if has("terminal"):
        problem.require("end", x <= 0.9, at="end")
    if has("chance"):
        problem.noise(x=0.02)
        problem.require("cap", x <= 2, probability=0.95)
    if has("sensors"):
        problem.measure(x=x, noise=0.02)
    if has("corrections"):
        problem.learn_corrections()
    return problem


def test_the_cases_hold_every_pair():
    covered = {frozenset(pair) for _, names in TOGETHER for pair in combinations(names.split(), 2)}
    assert {pair for pair in combinations(FEATURES, 2) if frozenset(pair) not in covered} == {
        *REFUSED
    }


@pytest.mark.parametrize("pair", sorted(REFUSED), ids="+".join)
def test_a_pair_that_cannot_work_is_refused(pair):
    with pytest.raises(ProblemError, match=REFUSED[pair]):
        problem_with(*pair).build()


@pytest.mark.parametrize(("method", "names"), TOGETHER)
def test_features_work_together(method, names):
    features = names.split()
    rng, x, waiting, errors = np.random.default_rng(0), 0.0, 0.0, []
    sent = "measurement" if "sensors" in features else "state"
    with Loop(problem_with(*features), method=method) as loop:
        plant = loop.plant(constants=[1.0] if "constant" in features else None)
        given, driven = {"wear": 0} if "predictor" in features else {}, None
        watching = 120 * ("predictor" in features)  # it can only control once it has been fitted
        for step in range(-watching, 120):
            if watching and step == 0:
                assert loop.learn().startswith("version 1")
            goal = 0.5 * np.sign(np.sin(step / 6 + 0.1))
            reply = plant.step(**{sent: {"x": x} | given}, forecast={"goal": goal}, applied=driven)
            assert not reply.fallback or step < 0, reply.status
            assert "discrete" not in features or reply.action[0] in (-1, 0, 1)
            driven = rng.uniform(-0.5, 0.5, 1) if step < 0 else None
            (action,) = reply.action if driven is None else driven
            applied, waiting = waiting if "delay" in features else action, action
            given = {name: 0.6 * wear + 0.4 * (0.8 * applied - x) for name, wear in given.items()}
            x = 0.8 * applied + (x - 0.8 * applied) * np.exp(-0.5) + rng.normal(0, 0.01)
            errors.append(abs(x - goal))
        assert np.median(errors[watching:]) < 0.2
        before = len(loop.group().decisions())
        assert "nothing better" in loop.learn() or len(loop.group().decisions()) > before
