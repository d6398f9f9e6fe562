"""How fast the learner takes steps in, and what a round costs as the store fills.

    python -m tests.benchmarks.learner_scale STORE_URL [--stored 10000000]

The store must be one that may be written to; a group of its own is filled with `linear` steps.
"""

import argparse
import secrets
import time
import tracemalloc

import numpy as np

from mpcloop import Loop
from mpcloop.examples import linear
from mpcloop.learner import read_transitions
from mpcloop.store import Steps

RUN = 20_000


def recorded():
    with Loop(linear.problem) as loop:
        link, plant, cost = loop.plant(), linear.Plant(0), None
        for _ in range(RUN):
            cost = plant.step(link.step(plant.state, cost=cost).action)
        return loop.group().steps.latest(RUN)


def fill(group, steps, count, block=100):
    """Store the run again and again as new episodes, in blocks as a solver writes them."""
    while group.steps.usage().records < count:
        records = steps.records.copy()
        records["episode"] = secrets.randbits(63)
        records["time"] = time.time() + 1e-9 * np.arange(RUN)
        for start in range(0, RUN, block):
            group.append(Steps(records[start : start + block], steps.plants))


def measure(loop, name):
    group, started = loop.group(name), time.perf_counter()
    rate = len(read_transitions(group)) / (time.perf_counter() - started)
    started = time.process_time()
    loop.learn(name)
    seconds = time.process_time() - started
    group.rollback(0)
    tracemalloc.start()
    loop.learn(name)
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    group.rollback(0)
    stored = group.steps.usage().records
    print(f"{stored:>11,} stored: reads and joins {rate:,.0f} a second;", end=" ")
    print(f"a round takes {seconds:.1f} CPU s and {peak:.0f} MiB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    parser.add_argument("--stored", type=int, default=10_000_000)
    args = parser.parse_args()
    steps, name = recorded(), f"scale-{secrets.token_hex(4)}"
    with Loop(linear.problem, store=args.store) as loop:
        for count in (RUN, args.stored // 10, args.stored):
            fill(loop.group(name), steps, count)
            measure(loop, name)


if __name__ == "__main__":
    main()
