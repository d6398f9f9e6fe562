"""From measurements to a state: moving-horizon estimation on the controller's own engine."""

from mpcloop.control.estimation.estimator import Estimate, Estimator

__all__ = ["Estimate", "Estimator"]
