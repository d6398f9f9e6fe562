"""What each REST view takes over a large store, in milliseconds of CPU, with the HTTP client's.

python -m tests.benchmarks.monitor [STEPS]
"""

import sys
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np

from mpcloop.store import End, Steps, plant_key
from tests.replicas import replica
from tests.servers import RedisServer
from tests.store.samples import publish, steps, tank

PLANTS, VERSIONS, EPISODE, BLOCK = 200, 1000, 100, 200
ROUTES = [
    "costs",
    "episodes?limit=1000&spread=1",
    "plants",
    "plants/path?id=plant-7",
    "theta",
    "learning",
    "service",
    "theta/history?limit=1000",
    "episodes?limit=10000",
]


def fleet(schema, start, count, total):
    """Plants that step together, with episodes that end in turn and costs that fall."""
    records = steps(schema, count, start).records
    number = records["step"].copy()
    names = {plant_key(f"plant-{i}"): f"plant-{i}" for i in range(PLANTS)}
    records["plant"] = np.array(list(names), np.uint64)[number % PLANTS]
    records["episode"], records["step"] = np.divmod(number // PLANTS + number % PLANTS, EPISODE + 1)
    ending = np.where(records["state"][:, 0] > 0, End.TERMINAL, End.TRUNCATED)
    records["end"] = np.where(records["step"] == EPISODE, ending, End.NO)
    records["time"], records["source"] = 1.8e9 + number / PLANTS, number % PLANTS > 20
    records["version"] = np.minimum(number * VERSIONS // total, VERSIONS)
    records["previous_cost"] += 1 + 2 * np.exp(-3 * number / total)
    return Steps(records, names)


def fill(group, total):
    for start in range(0, total, BLOCK):
        group.append(fleet(group.schema, start, BLOCK, total))
    for version in range(VERSIONS):
        publish(group, 1 + version / VERSIONS)


def measure(name, url, total):
    model = tank()
    with replica(url, [model]) as served, httpx.Client(timeout=120) as client:
        group = served.store.group(model.schema)
        fill(group, total)
        print(f"{name:30}{'first':>8}{'later':>8}{'kB':>8}")
        for route in [*(f"v1/problems/tank/{route}" for route in ROUTES), "metrics"]:
            times = []
            for _ in range(6):
                group.append(fleet(model.schema, group.steps.usage().records, BLOCK, total))
                started = time.process_time()
                size = len(client.get(f"{served.url}/{route}").raise_for_status().content)
                times.append(1000 * (time.process_time() - started))
            shown = route.removeprefix("v1/problems/tank/")
            print(f"{shown:30}{times[0]:8.0f}{np.median(times[1:]):8.0f}{size / 1000:8.0f}")


def main(total):
    with tempfile.TemporaryDirectory() as folder:
        redis = RedisServer(Path(folder))
        try:
            for name, url in (("SQLite", f"{folder}/store.db"), ("Redis", redis.url)):
                measure(name, url, total)
        finally:
            redis.kill()


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
