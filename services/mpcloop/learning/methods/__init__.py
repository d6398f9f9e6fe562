"""The learning methods, by name. A method's module is imported only when it is used."""

from importlib import import_module

from mpcloop.learning.methods.method import Lesson, Method, Proposal
from mpcloop.problem import InputError

__all__ = ["METHODS", "Lesson", "Method", "Proposal", "find_method"]

METHODS = {
    "twin": ("twin", "TwinTuning"),
    "fit": ("fit", "OneStepFit"),
    "fit-multistep": ("fit", "MultiStepFit"),
    "q-learning": ("q_learning", "QLearning"),
    "policy-gradient": ("policy_gradient", "PolicyGradient"),
    "bayesian": ("bayesian", "BayesianSearch"),
    "robust-lqr": ("lqr", "RobustLQR"),
    "adaptive-lqr": ("lqr", "AdaptiveLQR"),
}
EXTRAS = {
    "policy-gradient": "torch",
    "bayesian": "bayesian",
    "robust-lqr": "lqr",
    "adaptive-lqr": "lqr",
}


def find_method(method: str | type[Method]) -> type[Method]:
    if not isinstance(method, str):
        return method
    if method not in METHODS:
        raise InputError("method", f"expected one of {', '.join(METHODS)}, got {method!r}")
    module, name = METHODS[method]
    try:
        return getattr(import_module(f"{__name__}.{module}"), name)
    except ModuleNotFoundError as error:
        if method not in EXTRAS:
            raise
        advice = f"pip install '.[{EXTRAS[method]}]'"
        raise InputError("method", f"{method} needs {error.name}: {advice}") from None
