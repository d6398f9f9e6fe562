"""What a learning method is given, and what it gives back. It only proposes: the gate decides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mpcloop.learning.equations import Equations
from mpcloop.learning.transitions import Transitions
from mpcloop.problem import Array


@dataclass(frozen=True, eq=False)
class Lesson:
    """One round's material. The transitions have been screened."""

    data: Transitions  # to learn from; the newest are held out of it, for the gate
    theta: Array  # the θ to beat
    fitted: Array  # the model that it was made with
    everything: Transitions  # the held-out ones too: only for reading what a θ cost on the plant
    thetas: Mapping[int, Array]  # the θ behind each `version` in the transitions
    trial: int | None = None  # the version under which the last proposal is on trial
    refused: bool = False  # the gate turned the last proposal down


@dataclass(frozen=True, eq=False)
class Proposal:
    """A `trial` asks only to be measured on the plant, until the method's next proposal.

    It must be safe and not plainly ruinous, but need not be better, and it never becomes stable.
    The lesson's own θ says that the method has nothing better, and ends any trial.
    """

    theta: Array
    fitted: Array  # the initial θ with the model as fitted; the lesson's, if nothing was fitted
    evidence: dict[str, Any] = field(default_factory=dict)  # stored with the decision
    trial: bool = False
    saving: float = 0.0  # of a step's cost, by exploring less: the twin's loops do not explore
    divisible: bool = False  # the gate may promote the θ half way there instead
    caveat: str = ""  # for the operator, added to what the round reports


class Method(ABC):
    """One instance serves one group, round after round, so it may keep state.

    That state is lost when the learner restarts; the θ in force is not.
    """

    awaited = "data"  # what it lacks, when it proposes nothing

    def __init__(self, equations: Equations, rng: np.random.Generator) -> None:
        self.equations, self.schema, self.rng = equations, equations.schema, rng

    @abstractmethod
    def propose(self, lesson: Lesson) -> Proposal | None:
        """Return a θ for the gate, or None to wait for more data."""
