"""Simulated plants that keep stepping over gRPC while something else goes wrong."""

import threading
from concurrent.futures import ThreadPoolExecutor

from mpcloop.examples import linear
from mpcloop.store import Store, plant_key
from mpcloop_client import Unavailable, connect
from tests.replicas import LINEAR, PATIENT
from tests.servers import wait_until


class Fleet:
    def __init__(self, address, plants=4, period=0.01, token=None):
        self.steps = {f"plant-{i}": [] for i in range(plants)}  # (state, reply) for each action
        self._client = connect(address, token, timeout=PATIENT)
        self._period, self._stop = period, threading.Event()

    def __enter__(self):
        self._threads = ThreadPoolExecutor(len(self.steps))
        self._runs = [self._threads.submit(self._run, *item) for item in enumerate(self.steps)]
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self._stop.set()
        self._threads.shutdown()
        self._client.close()
        for run in self._runs:
            run.result()

    @property
    def replies(self):
        return [reply for steps in self.steps.values() for _, reply in steps]

    def wait(self, count=20, condition=lambda reply: not reply.fallback):
        """Wait until every plant has had so many further replies of some kind."""
        starts = {name: len(steps) for name, steps in self.steps.items()}

        def had_them(name):
            return sum(condition(reply) for _, reply in self.steps[name][starts[name] :]) >= count

        wait_until(lambda: any(r.done() for r in self._runs) or all(map(had_them, starts)))

    def check(self, url):
        """Every step that got an action is stored as it was sent, and versions only rose."""
        with Store(url) as store:
            records = store.group(LINEAR).steps.read(None, limit=10**7).steps.unique().records
        for name, steps in self.steps.items():
            own = records[records["plant"] == plant_key(name)]
            found = {record["step"]: record["state"].tolist() for record in own}
            missing = [r.number for state, r in steps if found.get(r.number) != state]
            assert not missing, f"{name} lost {missing} of {len(steps)} steps"
            versions = [reply.theta_version for _, reply in steps]
            assert versions == sorted(versions), f"{name} went back to an earlier θ"

    def _run(self, seed, name):
        link = self._client.plant("linear", name, deadline=PATIENT)
        plant, cost = linear.Plant(seed), None
        while not self._stop.wait(self._period):
            try:
                reply = link.step(plant.state, cost=cost)
            except Unavailable:
                continue
            self.steps[name].append((plant.state.tolist(), reply))
            cost = plant.step(reply.action)
