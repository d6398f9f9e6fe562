"""The steps that a plant keeps until a reply says that the store has them."""

from collections import deque

from mpcloop_client.messages import Reply, Step

MAX_STEPS = 10_000


class Backlog:
    def __init__(self) -> None:
        self.steps: deque[Step] = deque()
        self.dropped = 0
        self._evicted = 0  # no longer kept, but lost only if the replica that has them is
        self._unreported = 0

    def add(self, step: Step) -> None:
        self.steps.append(step)
        if len(self.steps) > MAX_STEPS:
            self.steps.popleft()
            self._evicted += 1

    def confirm(self, reply: Reply) -> None:
        """Forget what is stored. Steps go in order, so one vouches for all earlier episodes."""
        steps, episode, self._unreported = self.steps, reply.episode, 0
        while steps and (
            reply.flushed
            or (reply.stored and (steps[0].episode != episode or steps[0].number < reply.stored))
        ):
            steps.popleft()
            self._evicted = 0

    def resend(self) -> tuple[list[Step], int]:
        """Return the steps for a new connection, and how many lost ones to tell it of."""
        self.dropped += self._evicted
        self._unreported += self._evicted
        self._evicted = 0
        return list(self.steps), self._unreported
