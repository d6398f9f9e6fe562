"""Each feature through each call, in microseconds and as a multiple of the call's floor."""

import inspect
import time
from contextlib import ExitStack
from itertools import cycle, product

import numpy as np

from mpcloop.control import Controller
from mpcloop.store import Store
from tests.benchmarks.width.interfaces import Network, in_process
from tests.benchmarks.width.problems import FEATURES, SIZES, problem_with, write_problem
from tests.benchmarks.width.runs import run_of, theta_of
from tests.benchmarks.width.tables import print_table, print_wide_gaps

BATCH, TURNS = 256, 5
TURN_SECONDS = 0.05  # after which a slow call's turn is cut short
NO_ESTIMATOR = {"estimator": 0, "estimator ∇": 0}
TRANSPORTS = "empty stream", "empty asyncio", "empty call", "empty POST"

# A column's call, and the calls whose times add up to its floor. "least" is the same call on the
# small plain problem. The batches have no floor: they are the engine itself.
LOCAL = {
    "`solve`": ("solve", "batch", "least solve"),
    "`solve` ∇": ("solve ∇", "batch ∇", "least solve ∇"),
    "`solve_batch`": ("batch",),
    "`solve_batch` ∇": ("batch ∇",),
    "torch, by the action": ("torch batch", "batch ∇", "empty torch batch"),
    "torch, by the plan": ("torch batch, whole plan", "batch ∇", "batch ∇", "empty torch batch"),
    "`Loop` step": ("step", "solve", "estimator", "least step"),
    "`Loop` step ∇": ("step ∇", "solve ∇", "estimator ∇", "least step ∇"),
}


def over_network(mark):
    columns = {
        "gRPC step": (f"gRPC step{mark}", "empty stream", f"step{mark}"),
        "asyncio step": (f"asyncio step{mark}", "empty asyncio", f"step{mark}"),
        "HTTP step": (f"HTTP step{mark}", "empty POST", f"parsed step{mark}", f"step{mark}"),
        "gRPC `Solve`": (f"gRPC solve{mark}", "empty call", f"cold solve{mark}"),
        "HTTP `solve`": (
            f"HTTP solve{mark}",
            "empty POST",
            f"parsed solve{mark}",
            f"cold solve{mark}",
        ),
        "`SolveBatch`": (f"gRPC batch{mark}", "empty batch", f"threaded batch{mark}"),
    }
    return {name + mark: calls for name, calls in columns.items()}


IN_PROCESS = {"In process": LOCAL}
SERVED = {"Served": over_network(""), "Served ∇": over_network(" ∇")}


def turn(call, inputs):
    times, end = [], time.perf_counter() + TURN_SECONDS
    for given in inputs:
        start = time.perf_counter()
        answer = call(given)
        times.append(time.perf_counter() - start)
        assert np.all(getattr(answer, "ok", True)) and not np.any(getattr(answer, "fallback", 0))
        if start + times[-1] > end:
            break
    return np.median(times)


async def awaited_turn(call, inputs):
    times = []
    for given in inputs:
        start = time.perf_counter()
        await call(given)
        times.append(time.perf_counter() - start)
    return np.median(times)


def microseconds(calls, states, network):
    """The calls take turns, so that they meet the same noise. Each counts with its best turn."""
    batches, best = [np.resize(states, (BATCH, states.shape[1]))] * 3, {}
    for _ in range(TURNS):
        for name, call in calls.items():
            if network:
                network.reconnect()
            if inspect.iscoroutinefunction(call):
                seconds = network.runner.run(awaited_turn(call, states))
            else:
                seconds = turn(call, batches) / BATCH if "batch" in name else turn(call, states)
            best[name] = min(best.get(name, np.inf), 1e6 * seconds)
    return best


def serve(lab):
    with Store(lab.redis.url) as store:
        for model in (problem_with(f, size).build() for f in FEATURES for size in SIZES):
            Controller(model).prepare()  # or the server would take long to be ready
            store.group(model.schema).put(theta_of(model))
    return lab.solver(*(write_problem(lab.folder, f, size) for f in FEATURES for size in SIZES))


def least_calls(lab):
    """Return the calls on the small plain problem, with its own states."""
    problem = problem_with("plain", "small")
    states = run_of(problem)[0]

    def on_its_own(call, endless):
        return lambda _: call(next(endless))

    calls = in_process(lab, problem, states).items()
    return {f"least {name}": on_its_own(call, cycle(states)) for name, call in calls}


def measure(lab, tables, network=None):
    """Return the microseconds of the calls that the tables name, by feature and then size."""
    wanted = {name for columns in tables.values() for names in columns.values() for name in names}
    least, times = least_calls(lab), {feature: [] for feature in FEATURES}
    for feature, size in product(FEATURES, SIZES):
        problem = problem_with(feature, size)
        states = run_of(problem_with("plain", size) if feature == "predictor" else problem)[0]
        with ExitStack() as stack:
            calls = in_process(stack, problem, states) | least
            calls |= network.calls(stack, problem) if network else {}
            calls = {name: call for name, call in calls.items() if name in wanted}
            times[feature].append(NO_ESTIMATOR | microseconds(calls, states, network))
    return times


def report(tables, times):
    every_gap = {feature: {} for feature in times}
    for title, columns in tables.items():
        cells, gaps = ({feature: {} for feature in times} for _ in range(2))
        for (feature, pair), (name, (call, *floor)) in product(times.items(), columns.items()):
            cells[feature][name] = [us[call] for us in pair]
            if floor:
                gap = [us[call] / sum(us[part] for part in floor) for us in pair]
                gaps[feature][name] = every_gap[feature][name] = gap
        print_table(f"{title}, µs", cells, 0)
        print_table(f"{title}, gap", gaps, 1)
    print_wide_gaps(every_gap)


def local(lab):
    report(IN_PROCESS, measure(lab, IN_PROCESS))


def served(lab):
    times = measure(lab, SERVED, Network(lab, serve(lab)))
    report(SERVED, times)
    runs = [us for pair in times.values() for us in pair]
    typical = (f"{name} {np.median([us[name] for us in runs]):.0f} µs" for name in TRANSPORTS)
    print(f"\nThe transports alone: {', '.join(typical)}")
