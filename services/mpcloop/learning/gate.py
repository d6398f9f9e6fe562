"""The check that every proposed θ must pass, on transitions that its method has not seen."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import stdtrit

from mpcloop.learning.equations import Equations
from mpcloop.learning.methods import Proposal
from mpcloop.learning.scenarios import draw, usual_length
from mpcloop.learning.simulation import Simulator
from mpcloop.learning.space import action_moves
from mpcloop.learning.stability import Stability
from mpcloop.learning.transitions import Transitions
from mpcloop.learning.twin import Twin
from mpcloop.problem import Array, InputError

HELD_OUT = 0.3  # of the transitions, the newest
CONFIDENCE = 0.9
GROUPS = 24  # bootstraps of the held-out data
STATES = 256  # held-out ones to solve
POOR_TWIN = 2.0  # times its errors on its own data
SMALL_STEP = 0.25  # of an ordinary move of the actions
NEGLIGIBLE = 1e-4  # of the cost


@dataclass(frozen=True, eq=False)
class Verdict:
    passed: bool
    reason: str
    theta: Array  # what was judged: the proposal, or a shorter step towards it
    evidence: dict[str, Any] = field(default_factory=dict)


class Gate:
    def __init__(self, equations: Equations, rng: np.random.Generator) -> None:
        self._equations, self._rng = equations, rng

    def judge(
        self, proposal: Proposal, current: Array, seen: Transitions, held_out: Transitions
    ) -> Verdict:
        """Compare a proposal with the `current` θ. Its method learned from `seen`."""
        equations, theta = self._equations, proposal.theta
        try:
            equations.schema.check_theta(equations.schema.theta.vector(theta))
            equations.schema.theta.vector(proposal.fitted, field="fitted")
        except InputError as error:
            return Verdict(False, f"not a valid θ: {error.reason}", theta)

        twin, states = Twin(equations, seen, proposal.fitted), held_out.spread(STATES)
        evidence: dict[str, Any] = {"held_out": len(held_out), "surprise": twin.surprise(held_out)}
        caveat = ""
        if evidence["surprise"] > POOR_TWIN:
            theta = self._shortened(theta, current, states)
            caveat = (
                f"; the twin's errors are {evidence['surprise']:.1f} times larger on held-out data,"
                " so only a small step is allowed"
            )
        solved = equations.decide(states, np.array([current, theta])).solution.ok.reshape(2, -1)
        evidence["unsolved"] = _pair((~solved).sum(axis=1))
        if solved[1].sum() < solved[0].sum():
            failed, before = (~solved[1]).sum(), (~solved[0]).sum()
            reason = f"fails to solve {failed} of {len(states)} held-out states, against {before}"
            return Verdict(False, reason + caveat, theta, evidence)
        stability = Stability(twin, self._rng)
        if objection := stability.objection(theta):
            return Verdict(False, objection + caveat, theta, evidence)

        later = Twin(equations, held_out, twin.fit.theta, earlier=twin.fit)
        evidence |= self._compare(Simulator(later), current, theta)
        if proposal.saving:
            evidence["twin_gain"] += proposal.saving
            caveat = f", and {proposal.saving:.2g} is saved by exploring less{caveat}"
        passed, reason = _decide(evidence, proposal.trial, stability.rescues(theta, current))
        return Verdict(passed, reason + caveat, theta, evidence)

    def _shortened(self, theta: Array, current: Array, states: Transitions) -> Array:
        shares = np.r_[0, 0.5 ** np.arange(10)[::-1]]
        thetas = self._equations.schema.project_theta(current + np.outer(shares, theta - current))
        small = action_moves(self._equations, states.spread(64), thetas) <= SMALL_STEP
        return thetas[np.logical_and.accumulate(small).sum()]

    def _compare(self, simulator: Simulator, current: Array, theta: Array) -> dict[str, Any]:
        simulator.price_states(theta, self._rng)
        each = max(2, round(12_000 / usual_length(simulator.twin) / GROUPS))
        scenarios = draw(simulator.twin, self._rng, each * GROUPS, GROUPS)
        outcome = simulator.run(np.array([current, theta]), scenarios)
        costs = np.minimum(outcome.cost, 1e100)
        gains = (costs[0] - costs[1]).reshape(GROUPS, each)
        # Groups differ by chance, which more runs average out, and by their data, which they don't.
        between, chance = gains.mean(axis=1).var(ddof=1), gains.var(axis=1, ddof=1).mean() / each
        error = np.sqrt(max(between - chance, 0) + between / GROUPS)
        return {
            "twin_cost": _pair(costs.mean(axis=1)),
            "twin_gain": gains.mean(),
            "margin": stdtrit(GROUPS - 1, CONFIDENCE) * error,
            "breaches": _pair(outcome.breaches.mean(axis=1)),
            "failures": _pair(outcome.failures.mean(axis=1)),
        }


def clearly_safer(breaches: float, other: float) -> bool:
    """Say whether one rate of broken hard limits is so far below another that cost is moot."""
    return breaches <= min(other / 2, other - 0.01)


def _decide(evidence: dict[str, Any], trial: bool, rescues: bool) -> tuple[bool, str]:
    for key, trouble in (("breaches", "breaks hard limits"), ("failures", "needs a fallback")):
        before, after = evidence[key].values()
        if after > before:
            return False, f"{trouble} more often: in {after:.2%} of steps, against {before:.2%}"
    before, after = evidence["breaches"].values()
    if clearly_safer(after, before):
        return True, f"safer: breaks hard limits in {after:.2%} of steps, against {before:.2%}"
    if rescues:
        return True, "stabilises the plant, which diverges under the current θ"
    before, after = evidence["twin_cost"].values()
    gain, margin = evidence["twin_gain"], evidence["margin"]
    figures = f"{after:.4g} against {before:.4g} (±{margin:.2g}) on the held-out twin"
    if trial:
        ruinous = gain + margin < -abs(before)
        return not ruinous, f"{'too costly to try' if ruinous else 'safe to try'}: {figures}"
    if gain - margin > NEGLIGIBLE * abs(before):
        return True, f"better: {figures}"
    return False, f"{'worse' if gain + margin < 0 else 'not clearly better'}: {figures}"


def _pair(values: Array) -> dict[str, float]:
    return {"current": float(values[0]), "candidate": float(values[1])}
