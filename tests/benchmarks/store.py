"""How fast the store takes and returns `linear` steps, and what a dashboard refresh costs.

python -m tests.benchmarks.store [STEPS]
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

from mpcloop.examples import linear
from mpcloop.monitor import costs, plants
from mpcloop.store import Store
from tests.servers import RedisServer
from tests.store.samples import steps

MODEL = linear.problem.build()


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def read_all(group):
    batch = group.steps.read()
    while batch.more:
        batch = group.steps.read(batch.cursor)


def refresh(group):
    costs.costs(MODEL, group, None)
    plants.plants(group)
    plants.path(group, "p")


def measure(name, store, size, total):
    group, block = store.group(MODEL.schema, f"blocks of {size}"), steps(MODEL.schema, size)

    def write():
        for _ in range(total // size):
            group.append(block)
            block.records["step"] += size

    written = total / seconds(write)
    read = total / min(seconds(lambda: read_all(group)) for _ in range(3))
    shown = 1000 * min(seconds(lambda: refresh(group)) for _ in range(3))
    print(f"{name:8}{size:7,}{total:12,}{written:12,.0f}{read:12,.0f}{shown:12.0f}")


def main(total):
    print(f"{'':8}{'block':>7}{'steps':>12}{'written/s':>12}{'read/s':>12}{'refresh ms':>12}")
    with tempfile.TemporaryDirectory() as folder:
        redis = RedisServer(Path(folder))
        try:
            for name, url in (("Redis", redis.url), ("SQLite", f"{folder}/store.db")):
                with Store(url) as store:
                    for size, count in ((1, 5_000), (100, total // 10), (1000, total)):
                        measure(name, store, size, count)
        finally:
            redis.kill()
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000_000)
