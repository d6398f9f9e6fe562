"""The long-running learner: it finds each problem's groups, and learns for those that it leases."""

import logging
import os
import secrets
import socket
import threading
from collections.abc import Sequence
from contextlib import suppress

from mpcloop.control import Controller
from mpcloop.learner.learner import Learner
from mpcloop.learning import Equations
from mpcloop.learning.methods import find_method
from mpcloop.problem import Problem
from mpcloop.store import Conflict, Store, StoreError, StoreUnavailable

POLL_SECONDS = 0.1
RETRY_SECONDS = 1.0
LEASE_SECONDS = 8.0
logger = logging.getLogger(__name__)


class LearnerService:
    """A second one on the same store stands by, and takes over when the first one's lease ends."""

    def __init__(
        self,
        problems: Sequence[Problem],
        store: Store,
        method: str = "twin",
        seed: int | None = None,
        approve: str = "auto",
        discount: float | None = None,
    ) -> None:
        find_method(method)
        self._store, self._settings = store, (method, seed, approve)
        self._problems = [Equations(Controller(problem), discount) for problem in problems]
        self._name = f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(2)}"
        self._learners: dict[tuple[str, str], Learner] = {}
        self._leased: dict[Learner, bool] = {}
        self._stop = threading.Event()

    def run(self) -> None:
        """Learn until `stop()` or an interrupt."""
        for equations in self._problems:
            equations.prepare()
        logger.info("Learning for %s", ", ".join(e.schema.name for e in self._problems))
        renewer = threading.Thread(target=self._renew_leases, name="leases", daemon=True)
        renewer.start()
        try:
            self._serve()
        finally:
            self.stop()
            renewer.join()
            with suppress(StoreUnavailable):
                for learner in self._leased:
                    learner.group.release(self._name)

    def stop(self) -> None:
        self._stop.set()

    def _serve(self) -> None:
        pause, away = 0.0, False
        while not self._stop.wait(pause):
            try:
                worked = [self._attend(learner) for learner in self._discover()]
                pause, away = 0.0 if any(worked) else POLL_SECONDS, False
            except StoreUnavailable as error:
                if not away:
                    logger.warning("The store is unavailable, so learning waits: %s", error)
                pause, away = RETRY_SECONDS, True

    def _discover(self) -> list[Learner]:
        for equations in self._problems:
            for name in self._store.groups(equations.schema):
                if (equations.schema.name, name) not in self._learners:
                    group = self._store.group(equations.schema, name)
                    learner = Learner(group, equations, *self._settings)
                    self._lease(learner)
                    self._learners[equations.schema.name, name] = learner
        return list(self._learners.values())

    def _attend(self, learner: Learner) -> bool:
        try:
            return self._leased[learner] and learner.poll()
        except Conflict as error:
            logger.info("A round's result is dropped: %s", error)
        except (StoreUnavailable, StoreError):
            raise
        except Exception as error:  # one group's data must not stop the others' learning
            logger.exception("A round failed for %s", learner.group.name)
            learner.report(f"the last round failed: {error}")
        return False

    def _lease(self, learner: Learner) -> None:
        group = learner.group
        leased = group.lease(self._name, LEASE_SECONDS)
        if not leased and self._leased.get(learner, True):
            where = f"{group.schema.name}/{group.name}"
            logger.warning("%s already has a learner, %s; standing by", where, group.learner())
        self._leased[learner] = leased

    def _renew_leases(self) -> None:
        while not self._stop.wait(LEASE_SECONDS / 4):
            with suppress(StoreUnavailable):
                for learner in list(self._leased):
                    self._lease(learner)
