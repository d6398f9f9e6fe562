"""Prometheus metrics. Every worker answers for all workers, each under its own `worker` label."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from mpcloop.monitor.meter import BUCKETS, Meter, Report, Tally
from mpcloop.problem import Schema
from mpcloop.store import Group, Head, Store, StoreError, Usage

GROUPS_SHOWN = 100  # for each problem, since plants choose the names of groups
EVENTS = {
    "fallbacks": ("fallbacks", "Steps answered with a fallback action"),
    "retried": ("cold_retries", "Failed warm starts that were solved again from cold"),
    "predicted": ("failed_estimates", "Steps solved from a prediction, as the estimator failed"),
    "explored": ("exploring_steps", "Steps answered with an exploring action"),
    "exploration_cost": ("exploration_cost", "What the MPC expects these steps to have lost"),
    "solves": ("solves", "Problems solved through Solve and SolveBatch"),
    "invalid": ("invalid_requests", "Requests refused for bad input"),
    "refused": ("overloaded_requests", "Requests refused for overload"),
    "dropped": ("dropped_steps", "Steps lost before they reached the store"),
}
GAUGES = {
    "streams": ("streams", "Open control streams"),
    "buffered": ("buffered_steps", "Steps waiting to be stored"),
}
GROUP_GAUGES: dict[str, tuple[str, Callable[[Group, Head, Usage], float]]] = {
    "theta_version": ("The stable version of θ", lambda g, head, u: head.stable.number),
    "candidate_share": (
        "The share of plants on a candidate",
        lambda g, head, u: head.share if head.candidate else 0,
    ),
    "approval_pending": ("1 while a version waits", lambda g, head, u: bool(head.pending)),
    "learning_paused": ("1 while learning is paused", lambda g, head, u: head.paused),
    "learner_up": ("1 while a learner holds the lease", lambda group, h, u: bool(group.learner())),
    "stored_steps": ("Steps in the store", lambda g, h, usage: usage.records),
    "stored_bytes": (
        "Bytes of steps and forecasts in the store",
        lambda group, h, usage: usage.bytes + group.forecasts.usage().bytes,
    ),
}


@dataclass
class Collector:
    store: Store
    meter: Meter
    schemas: list[Schema]

    def collect(self) -> Iterator[Metric]:
        try:
            reports, stored, up = self.meter.reports(), list(self._groups()), 1
        except StoreError:
            reports, stored, up = {self.meter.worker: self.meter.report()}, [], 0
        yield GaugeMetricFamily("mpcloop_store_up", "1 if the store answered this scrape", up)
        yield from stored
        yield from self._tallies(reports)
        alive = {worker: report for worker, report in reports.items() if report.alive}
        yield GaugeMetricFamily("mpcloop_workers", "Solver workers that are running", len(alive))
        for key, (name, meaning) in GAUGES.items():
            gauge = GaugeMetricFamily(f"mpcloop_{name}", meaning, labels=["worker"])
            for worker, report in alive.items():
                gauge.add_metric([worker], report.gauges.get(key, 0))
            yield gauge

    def _tallies(self, reports: dict[str, Report]) -> Iterator[Metric]:
        names = ["problem", "worker"]
        steps = CounterMetricFamily("mpcloop_steps", "Control steps", labels=[*names, "status"])
        latency = HistogramMetricFamily("mpcloop_step_seconds", "Time to answer", labels=names)
        events = {
            key: CounterMetricFamily(f"mpcloop_{name}", meaning, labels=names)
            for key, (name, meaning) in EVENTS.items()
        }
        edges = [*map(str, BUCKETS), "+Inf"]
        for worker, report in reports.items():
            # Zeros are shown too, or Prometheus would miss each counter's first increase.
            unused = {schema.name: Tally() for schema in self.schemas}
            for problem, tally in (unused | report.tallies).items():
                labels = [problem, worker]
                for status, count in {"solved": 0, **tally.statuses}.items():
                    steps.add_metric([*labels, status], count)
                buckets = list(zip(edges, accumulate(tally.latency), strict=True))
                latency.add_metric(labels, buckets, tally.seconds)
                for key, family in events.items():
                    family.add_metric(labels, tally.events.get(key, 0))
        yield from (steps, latency, *events.values())

    def _groups(self) -> Iterator[Metric]:
        names = ["problem", "group"]
        gauges = {
            name: GaugeMetricFamily(f"mpcloop_{name}", meaning, labels=names)
            for name, (meaning, _) in GROUP_GAUGES.items()
        }
        expired = CounterMetricFamily("mpcloop_expired_steps", "Removed by retention", labels=names)
        for schema in self.schemas:
            for name in group_names(self.store, schema)[:GROUPS_SHOWN]:
                group, labels = self.store.group(schema, name), [schema.name, name]
                head, usage = group.head(), group.steps.usage()
                for metric, (_, read) in GROUP_GAUGES.items():
                    gauges[metric].add_metric(labels, read(group, head, usage))
                expired.add_metric(labels, usage.dropped)
        yield from (*gauges.values(), expired)


def group_names(store: Store, schema: Schema) -> list[str]:
    """Return the groups in use, the default one first."""
    return sorted(store.groups(schema), key=lambda name: name != "default") or ["default"]
