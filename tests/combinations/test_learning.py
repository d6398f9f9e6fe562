"""Every pair of features works from the solver to the learner, or is refused by name."""

from itertools import combinations

import pytest

from mpcloop import InputError, Loop, ProblemError
from mpcloop.learning import METHODS
from tests.combinations.features import FEATURES, LARGE, drive, problem_with

REFUSED = {
    ("chance", "tree"): "disturbance",
    ("discrete", "tree"): "disturbance",
    ("discrete", "moving"): "no bounds",
    ("predictor", "tree"): "predict.. does not go with disturbance",
    ("chance", "predictor"): "predict.. does not go with .*noise",
    ("predictor", "sensors"): "predict.. does not go with measure",
    ("offsets", "predictor"): "call measure",
    ("discrete", "predictor"): "predict.. does not go with discrete",
    ("corrections", "predictor"): "predict.. does not go with learn_corrections",
    ("periodic", "predictor"): "predict.. does not go with periodic",
}
LQR = [method for method in METHODS if method.endswith("lqr")]
STEPPING = ["q-learning", "policy-gradient"]  # their first round proposes only the fit

# A round of tuning on a large problem takes many seconds, so the other methods get smaller ones.
_WIDE = "periodic moving constant terminal vector equality resting objective steady rate"
_MIXING = {"vector", "equality", "resting"}  # their continuous actions slow a rollout
CASES = [("fit", name) for name in LARGE if name != "discrete"]
CASES += [("fit", " ".join(name for name in LARGE["discrete"] if name not in _MIXING))]
CASES += [
    (method, names)
    for method in ("twin", "fit-multistep", *STEPPING, "bayesian")
    for names in (_WIDE, "rate kinks predictor")
]
CASES += [
    ("twin", "rate sensors constant corrections"),
    ("twin", "discrete corrections"),
    ("q-learning", "rate delay tree corrections"),
    ("q-learning", "discrete sensors corrections"),
    ("policy-gradient", "rate kinks chance corrections"),
    ("policy-gradient", "discrete corrections"),
    ("bayesian", "rate delay chance sensors corrections"),
]


def test_the_large_problems_hold_every_other_pair():
    covered = {pair for features in LARGE.values() for pair in combinations(sorted(features), 2)}
    assert set(combinations(FEATURES, 2)) - covered == set(REFUSED)


@pytest.mark.parametrize("pair", sorted(REFUSED), ids="+".join)
def test_a_pair_that_cannot_work_is_refused(pair):
    with pytest.raises(ProblemError, match=REFUSED[pair]):
        problem_with(*pair).build()


@pytest.mark.parametrize("method", LQR)
def test_the_lqr_methods_take_only_a_regulator(method):
    with pytest.raises(InputError, match="regulator"):
        Loop(problem_with(), method=method)


@pytest.mark.parametrize(("method", "names"), CASES)
def test_features_and_methods_work_together(method, names, monkeypatch):
    monkeypatch.setattr("mpcloop.learning.budget.MOST_SOLVES", 3000)
    features = LARGE.get(names) or names.split()
    with Loop(problem_with(*features), method=method) as loop:
        for _ in range(1 + (method in STEPPING and "predictor" not in features)):
            drive(loop, features, 60)
            before = len(loop.group().decisions())
            message = loop.learn()
            assert "nothing better" in message or len(loop.group().decisions()) > before
            assert "linearised" not in message
        drive(loop, features, 30)
