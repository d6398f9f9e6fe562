"""What a worker remembers of recent episodes. Losing it costs only a warm start."""

import secrets
import threading
from collections import OrderedDict
from dataclasses import dataclass

from mpcloop.control import Memory
from mpcloop.problem import InputError
from mpcloop.solver.memory import MemoryCodec
from mpcloop.store import Group, check_name, plant_key
from mpcloop_client.messages import EPISODES, Step

KEPT = 4_096


@dataclass(slots=True, eq=False)
class Episode:
    group: Group
    plant: str
    key: int
    stored: int = 0  # one past the last step that the store has taken
    sent: tuple[bytes, Memory] | None = None  # the last memory, as bytes and with its warm start


class Episodes:
    def __init__(self) -> None:
        self._recent: OrderedDict[tuple[Group, str, int], Episode] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, group: Group, plant: str, episode: int) -> Episode:
        key = group, plant, episode
        with self._lock:
            if found := self._recent.get(key):
                self._recent.move_to_end(key)
                return found
            check_name(plant, "plant")
            if len(self._recent) >= KEPT:
                self._recent.popitem(last=False)
            found = self._recent[key] = Episode(group, plant, plant_key(plant))
            return found

    def recall(
        self, group: Group, plant: str, step: Step, data: bytes, codec: MemoryCodec
    ) -> tuple[Episode, Memory]:
        """Find a step's episode and its memory, numbering the step if the plant did not."""
        if not data:
            if not step.episode:
                step.episode, step.number = 1 + secrets.randbelow(EPISODES - 1), 0
            return self.get(group, plant, step.episode), Memory()
        made_in, made_at = codec.place(data)
        if not step.episode:
            step.episode, step.number = made_in, made_at + 1
        if not (made_in == step.episode < EPISODES and made_at < step.number < EPISODES):
            raise InputError("memory", "does not come from an earlier step of this episode")
        episode, missed = self.get(group, plant, step.episode), step.number - made_at - 1
        if (sent := episode.sent) and not missed and sent[0] == data:
            return episode, sent[1]
        return episode, codec.decode(data, missed)
