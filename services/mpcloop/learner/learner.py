"""One group's rounds of learning: judge the θ on probation, then propose, check and publish."""

import logging
import time
from contextlib import suppress
from dataclasses import replace

import numpy as np
from threadpoolctl import ThreadpoolController

from mpcloop.learner.reading import WINDOW, join, read_steps
from mpcloop.learner.supervision import (
    FEWEST_TRIED,
    TRIAL,
    Standing,
    learned,
    on_trial,
    share_for,
    supervise,
)
from mpcloop.learning import Equations, Gate, Lesson, Method, Proposal, Transitions, Verdict
from mpcloop.learning.gate import HELD_OUT
from mpcloop.learning.hidden.completion import Completion
from mpcloop.learning.methods import find_method
from mpcloop.learning.screening import since_last_change, without_glitches, without_stuck_sensors
from mpcloop.problem import Array, InputError
from mpcloop.store import Group, Head, Steps

APPROVALS = ("auto", "manual")
FEWEST = 30  # transitions, to learn from
logger = logging.getLogger(__name__)


class Learner:
    """Keeps nothing but its method's state: each round reads the store afresh."""

    def __init__(
        self,
        group: Group,
        equations: Equations,
        method: str | type[Method] = "twin",
        seed: int | None = None,
        approve: str = "auto",
    ) -> None:
        if approve not in APPROVALS:
            raise InputError("approve", f"expected {' or '.join(APPROVALS)}, got {approve!r}")
        self.group, self._equations, self._manual = group, equations, approve == "manual"
        self._rng = np.random.default_rng(seed)
        self._method = find_method(method)(equations, self._rng)
        self._name = method if isinstance(method, str) else method.__name__
        self._gate, self._blas = Gate(equations, self._rng), ThreadpoolController()
        self._complete = equations.model.sensors and Completion(equations.model, self._rng)
        self._thetas: dict[int, Array] = {}
        self._refused, self._rounds, self._transitions = False, 0, 0
        self._proposed_at = self._reviewed_at = 0  # counts of steps stored

    def poll(self) -> bool:
        """Run a round, or just review a probation, if enough has arrived. Say if it did."""
        stored, head = self._stored(), self.group.head()
        if head.paused or head.pending:
            return False
        if abs(stored - self._proposed_at) >= np.clip(stored // 10, 20, WINDOW // 40):
            self.learn()
        elif head.candidate and stored - self._reviewed_at >= 2 * FEWEST_TRIED:
            self.learn(propose=False)
        else:
            return False
        return True

    def learn(self, propose: bool = True) -> str:
        """Run one round, and return a line that says what came of it."""
        started, self._reviewed_at = time.perf_counter(), self._stored()
        if propose:
            self._proposed_at = self._reviewed_at
        revision = self.group.head().revision
        # Matrices here are small: BLAS's threads would only spin, on the solver's cores.
        with self._blas.limit(limits=1), np.errstate(all="ignore"):
            message = self._round(propose)
        self._rounds += 1
        if propose or self.group.head().revision != revision:
            logger.info("%s/%s: %s", self.group.schema.name, self.group.name, message)
        self.report(message, round_seconds=time.perf_counter() - started)
        return message

    def report(self, message: str, **more: float) -> None:
        counts = {"rounds": self._rounds, "transitions": self._transitions}
        self.group.report({"method": self._name, "message": message, **counts, **more})

    def _stored(self) -> int:
        usage = self.group.steps.usage()
        return usage.records + usage.dropped

    def _round(self, propose: bool) -> str:
        head = self.group.head()
        if head.paused:
            return "paused"
        if head.pending:
            return f"version {head.pending.number} is waiting for approval"
        steps, forecasts = read_steps(self.group)
        data = join(steps, forecasts)
        self._transitions = len(data)
        if self._complete and len(data) >= FEWEST:
            data = self._complete(data, learned(head).fitted)
        if len(data) >= FEWEST:
            data = without_glitches(self._equations, data)
        if len(data) < FEWEST:
            return f"waiting for data: {len(data)} of {FEWEST} transitions"
        standing = supervise(self.group, head, self._equations, data, self._rng)
        if propose and standing.open:
            return self._improve(standing, data, steps)
        return standing.reason

    def _improve(self, standing: Standing, data: Transitions, steps: Steps) -> str:
        head = standing.head
        trial, current = head.candidate if on_trial(head) else None, learned(head)
        sound = without_stuck_sensors(data)
        data = since_last_change(self._equations, sound, current.fitted)
        if self._complete and FEWEST <= len(data) < len(sound):
            data = self._complete(data, current.fitted)  # with a model of the changed plant
        if len(data) < FEWEST:
            return f"waiting for data: {len(data)} of {FEWEST} transitions can be used"
        seen, held_out = data.split(round(HELD_OUT * len(data)))
        thetas = self._thetas_behind(data, head)
        number = trial.number if trial else None
        lesson = Lesson(seen, current.theta, current.fitted, data, thetas, number, self._refused)
        proposal = self._method.propose(lesson)
        if proposal is None:
            return f"{self._name} is waiting for {self._method.awaited}"
        caveat = proposal.caveat and f"; {proposal.caveat}"
        if np.array_equal(proposal.theta, current.theta) and not proposal.trial:
            self._end_trial(head)
            return f"{self._name} has found nothing better{caveat}"
        verdict = self._gate.judge(proposal, current.theta, seen, held_out)
        verdict = replace(verdict, reason=verdict.reason + caveat)
        self._refused = not verdict.passed
        return self._publish(standing, proposal, verdict, steps)

    def _publish(
        self, standing: Standing, proposal: Proposal, verdict: Verdict, steps: Steps
    ) -> str:
        head = self._end_trial(standing.head)
        evidence = {"method": self._name, **proposal.evidence, **verdict.evidence}
        if not verdict.passed:
            self.group.reject(verdict.reason, evidence)
            return f"refused: {verdict.reason}"
        if head.candidate:
            head = self.group.promote(head, standing.reason, standing.evidence)
        reason, share = TRIAL * proposal.trial + verdict.reason, share_for(head.latest + 1, steps)
        head = self.group.publish(
            head, verdict.theta, proposal.fitted, reason, evidence, share, pending=self._manual
        )
        return f"version {head.latest}: {reason}"

    def _end_trial(self, head: Head) -> Head:
        return (
            self.group.rollback(reason="the trial is over", head=head) if on_trial(head) else head
        )

    def _thetas_behind(self, data: Transitions, head: Head) -> dict[int, Array]:
        known, self._thetas = self._thetas, {}
        for number in np.unique(data.version).tolist():
            if number in known:
                self._thetas[number] = known[number]
            elif 0 <= number <= head.latest:
                with suppress(InputError):  # the store has lost it
                    self._thetas[number] = self.group.version(number).theta
        return self._thetas
