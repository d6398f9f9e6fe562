"""What one solver worker has done. Workers post this to the store, so any can speak for all."""

import os
import secrets
import socket
import threading
import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from mpcloop.problem import Array
from mpcloop.store import Group, Steps, Store, StoreError, plant_key

# Upper edges in seconds, five to a decade. One more bucket takes what is slower still.
BUCKETS = tuple(float(f"{10 ** (fifth / 5):.2g}") for fifth in range(-25, 6))
POST_SECONDS = 1.0
SILENT_SECONDS = 10  # a worker that has not posted for this long is taken to be gone
KEPT_SECONDS = 300  # its counts stay visible for this long
PLANS_PER_POST, PLANS_WAITING = 50, 10_000


@dataclass
class Tally:
    """One worker's counts for one problem, since it started."""

    statuses: dict[str, int] = field(default_factory=Counter)
    events: dict[str, float] = field(default_factory=lambda: defaultdict(int))
    latency: list[int] = field(default_factory=lambda: [0] * (len(BUCKETS) + 1))
    seconds: float = 0.0


@dataclass
class Report:
    tallies: dict[str, Tally]
    gauges: dict[str, float]
    alive_until: float

    @property
    def alive(self) -> bool:
        return self.alive_until > time.time()


class Plan(NamedTuple):
    episode: int
    step: int
    time: float
    states: Array
    actions: Array


class Meter:
    """`step`, `count` and `gauge` do no I/O. A thread posts what they gather."""

    def __init__(self, store: Store) -> None:
        self.worker = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}"
        self._store = store
        self._tallies: dict[str, Tally] = defaultdict(Tally)
        self._gauges: dict[str, Callable[[], float]] = {}
        self._plans: dict[tuple[Group, str], Plan] = {}
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="meter", daemon=True)

    def step(
        self,
        group: Group,
        plant: str,
        episode: int,
        step: int,
        status: str,
        fallback: bool,
        seconds: float,
        states: Array | None,
        actions: Array | None,
    ) -> None:
        with self._lock:
            tally = self._tallies[group.schema.name]
            tally.statuses[status] += 1
            tally.latency[bisect_left(BUCKETS, seconds)] += 1
            tally.seconds += seconds
            if fallback:
                tally.events["fallbacks"] += 1
            if states is not None and actions is not None and len(self._plans) < PLANS_WAITING:
                self._plans[group, plant] = Plan(episode, step, time.time(), states, actions)

    def count(self, event: str, problem: str, n: int = 1) -> None:
        with self._lock:
            self._tallies[problem].events[event] += n

    def explored(self, problem: str, cost: float) -> None:
        """Count an exploring step, and what the MPC expects to lose by it."""
        with self._lock:
            events = self._tallies[problem].events
            events["explored"] += 1
            events["exploration_cost"] += max(0.0, cost)  # a solve's tolerance can give less

    def gauge(self, name: str, read: Callable[[], float]) -> None:
        self._gauges[name] = read

    def report(self) -> Report:
        with self._lock:
            tallies = {
                name: Tally(dict(t.statuses), dict(t.events), list(t.latency), t.seconds)
                for name, t in self._tallies.items()
            }
        gauges = {name: read() for name, read in self._gauges.items()}
        return Report(
            tallies, gauges, 0 if self._closing.is_set() else time.time() + SILENT_SECONDS
        )

    def reports(self) -> dict[str, Report]:
        """Return every worker's last report, and this one's as of now."""
        posted = {
            worker: Report(**r | {"tallies": {k: Tally(**t) for k, t in r["tallies"].items()}})
            for worker, r in self._store.workers.all().items()
        }
        return posted | {self.worker: self.report()}

    def post(self) -> None:
        self._store.workers.post({self.worker: asdict(self.report())}, KEPT_SECONDS)
        by_group: dict[Group, dict[str, Plan]] = defaultdict(dict)
        with self._lock:  # a plant keeps its place in the queue, so all get their turn
            for group, plant in list(islice(self._plans, PLANS_PER_POST)):
                by_group[group][plant] = self._plans.pop((group, plant))
        for group, plans in by_group.items():
            records = [(plant_key(plant), *plan) for plant, plan in plans.items()]
            plants = {plant_key(plant): plant for plant in plans}
            group.append_plans(Steps(np.array(records, group.plans.dtype), plants))

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        if self._thread.is_alive():
            self._thread.join()

    def _run(self) -> None:
        with suppress(StoreError):
            self._store.workers.all()  # takes down what workers long gone have left
        closing = False
        while not closing:
            closing = self._closing.wait(POST_SECONDS)
            with suppress(StoreError):  # counts are totals, so the next post makes up for it
                self.post()
