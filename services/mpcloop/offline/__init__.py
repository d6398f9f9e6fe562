"""Learning from logs, with no plant attached."""

from mpcloop.offline.data import transitions
from mpcloop.offline.identification import Identified
from mpcloop.offline.study import Study, fit

__all__ = ["Identified", "Study", "fit", "transitions"]
