"""The learner service: read, propose, check, publish."""

from mpcloop.learner.learner import Learner
from mpcloop.learner.reading import read_transitions
from mpcloop.learner.service import LearnerService

__all__ = ["Learner", "LearnerService", "read_transitions"]
