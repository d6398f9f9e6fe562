"""Certified static gains for a problem made by `mpcloop.lqr.regulator`."""

from dataclasses import replace

import casadi as ca
import numpy as np
from scipy.linalg import solve_discrete_lyapunov
from scipy.optimize import brentq
from scipy.special import gammainc, gammaincc

from mpcloop.learning.equations import Equations
from mpcloop.learning.methods.method import Lesson, Method, Proposal
from mpcloop.lqr import identify, robust_gain
from mpcloop.lqr.serving import WIDEST_PROBE
from mpcloop.problem import Array, InputError

FIRST_EPOCH = 30  # transitions


class RobustLQR(Method):
    """Least squares, bootstrap bounds, and a gain that is stable on every plant within them."""

    confidence = 0.95

    def __init__(self, equations: Equations, rng: np.random.Generator) -> None:
        super().__init__(equations, rng)
        n, m = self.schema.states.size, self.schema.actions.size
        shapes = {"gain": (m, n), "probe": (), "A": (n, n), "B": (n, m)}
        if self.schema.theta.shapes != shapes:
            raise InputError("method", "the LQR methods need a problem from mpcloop.lqr.regulator")
        x, u, *rest = equations.model.stage_cost.sx_in()
        hessian, _ = ca.hessian(equations.model.stage_cost(x, u, *rest), ca.vertcat(x, u))
        weights = ca.evalf(hessian).full() / 2
        self._q, self._r = weights[:n, :n], weights[n:, n:]

    def propose(self, lesson: Lesson) -> Proposal | None:
        # Centred, so that a steady offset does not bias A; and scaled, so that one bound for all
        # of A's entries suits states in any units.
        data = lesson.data
        x, u = (
            np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1)
            for values in (data.state, data.action)
        )
        estimate = identify(
            _centred(data.state) / x,
            _centred(data.action) / u,
            _centred(data.next_state) / x,
            self.confidence,
            self.rng,
        )
        design = robust_gain(estimate, self._q * np.outer(x, x), self._r * np.outer(u, u))
        if not design.ok:
            self.awaited = f"a certificate ({design.reason})"
            return None
        model = {"A": estimate.a * np.outer(x, 1 / x), "B": estimate.b * np.outer(x, 1 / u)}
        gain, fields = design.controller * np.outer(u, 1 / x), self.schema.theta
        evidence = {
            "certified_gain": gain.tolist(),
            "cost_bound": design.cost_bound,
            "confidence": self.confidence,
        }
        theta = fields.vector({"gain": gain, **model}, lesson.theta)
        return Proposal(theta, fields.vector(model, self.schema.theta_initial), evidence)


class AdaptiveLQR(RobustLQR):
    """A certified gain for each epoch. Epochs double, and the probing's variance falls as 1/√T.

    Probing costs its variance, and the gain's error costs 1 / (T × variance), so regret grows as
    √T. The epoch is read from the log: a restart loses nothing, and a changed plant starts anew.
    """

    def propose(self, lesson: Lesson) -> Proposal | None:
        steps, versions = len(lesson.everything), lesson.everything.version
        earlier = [n for n, theta in lesson.thetas.items() if (theta != lesson.theta).any()]
        left = 2 * np.isin(versions, earlier).sum() - steps
        if left > 0:
            self.awaited = f"the end of this epoch (steps left: {left})"
            return None
        proposal = super().propose(lesson)
        if proposal is None:
            return None
        place, theta = self.schema.theta.slices["probe"], proposal.theta.copy()
        wanted = _variance(WIDEST_PROBE) * min(1, np.sqrt(FIRST_EPOCH / steps))
        theta[place] = brentq(lambda probe: _variance(probe) - wanted, 0, WIDEST_PROBE)
        less = max(_variance(lesson.theta[place].item()) - wanted, 0)
        return replace(proposal, theta=theta, saving=less * self._price_of_probing(theta))

    def _price_of_probing(self, theta: Array) -> float:
        """Return what the full probing noise adds to a step's cost, by the fitted model."""
        named = self.schema.theta.named(theta)
        a, b, gain = (np.array(named[name]) for name in ("A", "B", "gain"))
        value = solve_discrete_lyapunov((a + b @ gain).T, self._q + gain.T @ self._r @ gain)
        return float(np.diag(self._r + b.T @ value @ b) @ self.schema.explore**2)


def _centred(values: Array) -> Array:
    return values - values.mean(axis=0)


def _variance(probe: float) -> float:
    """Return the variance of a standard normal number that is cut off at ±probe."""
    return gammainc(1.5, probe**2 / 2) + probe**2 * gammaincc(0.5, probe**2 / 2)
