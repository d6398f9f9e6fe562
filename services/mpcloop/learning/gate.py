"""The check that every proposed θ must pass, on transitions that its method has not seen."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import stdtrit

from mpcloop.learning.comparison import GROUPS, Comparison, compare
from mpcloop.learning.equations import Equations
from mpcloop.learning.fidelity import mismatch
from mpcloop.learning.methods import Proposal
from mpcloop.learning.simulation import Simulator
from mpcloop.learning.space import action_moves
from mpcloop.learning.stability import Stability
from mpcloop.learning.transitions import Transitions
from mpcloop.learning.twin import Twin
from mpcloop.problem import Array, InputError

HELD_OUT = 0.3  # of the transitions, the newest
CONFIDENCE = 0.9
# Of the way to a proposal. Where two θs both carry the noise of their data, half way is better.
SHARES = (1.0, 0.5)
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
        if proposal.saving:
            caveat = f", and {proposal.saving:.2g} is saved by exploring less{caveat}"

        shares = SHARES if proposal.divisible else SHARES[:1]
        start = np.where(equations.schema.in_noise, theta, current)  # facts are not halved
        steps = {share: (1 - share) * start + share * theta for share in shares}
        stability = Stability(twin, self._rng)
        faults = {
            share: self._unsolved(step, current, states) or stability.objection(step)
            for share, step in steps.items()
        }
        if all(faults.values()):
            return Verdict(False, f"{faults[1]}{caveat}", theta, evidence)
        steps = {share: step for share, step in steps.items() if not faults[share]}

        later = Simulator(Twin(equations, held_out, twin.fit.theta, earlier=twin))
        # A plain fit owes nothing to the twin, and a trial is judged by the plant.
        plain = equations.refitted(current, proposal.fitted)
        tuned = not (proposal.trial or np.array_equal(proposal.theta, plain))
        if tuned and (wrong := mismatch(later.twin, current, held_out, self._rng)):
            return Verdict(False, f"the twin cannot judge a tuned θ: {wrong}", theta, evidence)
        later.price_states(steps[max(steps)], self._rng)
        found, verdicts = compare(later, np.array([current, *steps.values()]), self._rng), []
        for row, (share, step) in enumerate(steps.items(), 1):
            facts = evidence | {"share": share} | _facts(found, row, proposal.saving)
            passed, reason = _decide(facts, proposal.trial, stability.rescues(step, current))
            way = ", half way to the proposal" * (share < 1)
            verdicts.append(Verdict(passed, reason + way + caveat, step, facts))
        verdicts = [verdict for verdict in verdicts if verdict.passed] or verdicts[:1]
        return max(verdicts, key=lambda verdict: verdict.evidence["twin_gain"])

    def _unsolved(self, theta: Array, current: Array, states: Transitions) -> str | None:
        solution = self._equations.decide(states, np.array([current, theta])).solution
        before, after = (~solution.ok).reshape(2, -1).sum(axis=1)
        if after > before:
            return f"fails to solve {after} of {len(states)} held-out states, against {before}"
        return None

    def _shortened(self, theta: Array, current: Array, states: Transitions) -> Array:
        shares = np.r_[0, 0.5 ** np.arange(10)[::-1]]
        thetas = self._equations.schema.project_theta(current + np.outer(shares, theta - current))
        small = action_moves(self._equations, states.spread(64), thetas) <= SMALL_STEP
        return thetas[np.logical_and.accumulate(small).sum()]


def clearly_safer(breaches: float, other: float) -> bool:
    """Say whether one rate of broken hard limits is so far below another that cost is moot."""
    return breaches <= min(other / 2, other - 0.01)


def _facts(found: Comparison, row: int, saving: float) -> dict[str, Any]:
    pair = [0, row]
    return {
        "twin_cost": _pair(found.cost[pair]),
        "twin_gain": found.gain[row] + saving,
        "margin": stdtrit(GROUPS - 1, CONFIDENCE) * found.error[row],
        "breaches": _pair(found.breaches[pair]),
        "failures": _pair(found.failures[pair]),
    }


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
