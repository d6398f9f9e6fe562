"""Which plants get a new θ, and when it is confirmed or rolled back."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mpcloop.learning import Equations, Transitions, Twin
from mpcloop.learning.probation import review
from mpcloop.learning.screening import since_last_change, without_stuck_sensors
from mpcloop.store import End, Group, Head, Steps, Version, trial_rank

FEWEST_TRIED = 16  # transitions, to judge a θ by
PROBATION = 500  # transitions, unless a better θ comes first
LONGEST_PROBATION = 4 * PROBATION  # for a θ that seems dearer; it is then rolled back
SHARE = 0.25  # of the plants
TRIAL = "trial, "  # opens the reason of a version that is only being measured


@dataclass(frozen=True, eq=False)
class Standing:
    head: Head
    open: bool  # another θ may be proposed now
    reason: str
    evidence: dict[str, Any] = field(default_factory=dict)


def supervise(
    group: Group, head: Head, equations: Equations, data: Transitions, rng: np.random.Generator
) -> Standing:
    """Roll the candidate back if the plant says it is worse; confirm it if its time is served."""
    candidate = head.candidate
    if candidate is None:
        return Standing(head, True, "no version is on probation")
    under, name = data.version == candidate.number, f"version {candidate.number}"
    if under.sum() < FEWEST_TRIED:
        if _abandoned(candidate, data):
            reason = f"{name} is withdrawn: the plants that were to try it have gone"
            return Standing(group.rollback(reason=reason, head=head), False, reason)
        return Standing(head, on_trial(head), f"{name} is on probation")

    others = without_stuck_sensors(data[~under])
    others = others if len(others) >= FEWEST_TRIED else data
    twin = Twin(equations, since_last_change(equations, others, candidate.fitted), candidate.fitted)
    tried = data[under].latest(LONGEST_PROBATION)
    finding = review(twin, tried, head.stable.theta, candidate.theta, rng)
    reason, evidence = f"{name} is {finding.reason}", finding.evidence
    if finding.worse or (finding.doubtful and len(tried) == LONGEST_PROBATION):
        after = group.rollback(reason=reason, evidence=evidence, head=head)
        return Standing(after, on_trial(head), f"rolled back: {reason}")
    if len(tried) >= PROBATION and not on_trial(head):
        if finding.doubtful:
            return Standing(head, False, reason, evidence)
        return Standing(group.promote(head, reason, evidence), True, reason)
    # A fleet soon has the evidence. A lone plant should not have to wait for it to do better still.
    return Standing(head, head.share == 1 or on_trial(head), reason, evidence)


def on_trial(head: Head) -> bool:
    return head.candidate is not None and head.candidate.reason.startswith(TRIAL)


def learned(head: Head) -> Version:
    """Return the newest version in force that is more than an experiment."""
    return head.stable if on_trial(head) else head.candidate or head.stable


def share_for(number: int, steps: Steps) -> float:
    """Return the share that puts version `number` on `SHARE` of the running plants, or on one."""
    recent = steps.records[-max(30, len(steps) // 4) :][::-1]
    plants, newest = np.unique(recent["plant"], return_index=True)
    running = plants[recent["end"][newest] == End.NO].tolist()
    if len(running) < 2:
        return 1.0
    ranks = sorted(trial_rank(plant, number) for plant in running)
    count = int(np.ceil(SHARE * len(ranks)))
    return (ranks[count - 1] + ranks[count]) / 2


def _abandoned(candidate: Version, data: Transitions) -> bool:
    """Say whether other versions have run for long since every replica must have had this one."""
    return candidate.time is not None and (data.time > candidate.time + 60).sum() > PROBATION
