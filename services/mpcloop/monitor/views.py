"""Stored versions, decisions and workers' reports, as the API shows them."""

from collections import Counter
from dataclasses import asdict

import numpy as np

from mpcloop.monitor import bodies
from mpcloop.monitor.meter import BUCKETS, Report, Tally
from mpcloop.problem import Schema
from mpcloop.store import Group, Head, Version


def problem(schema: Schema, groups: list[str]) -> bodies.ProblemInfo:
    return bodies.ProblemInfo(
        name=schema.name,
        horizon=schema.horizon,
        dt=schema.dt,
        states=schema.states.labels,
        actions=schema.actions.labels,
        forecasts=schema.forecasts.labels,
        groups=groups,
    )


def version(schema: Schema, shown: Version) -> bodies.VersionInfo:
    return bodies.VersionInfo(
        version=shown.number,
        parent=shown.parent,
        reason=shown.reason,
        time=shown.time,
        theta=schema.theta.named(shown.theta),
        fitted=schema.theta.named(shown.fitted),
        set_aside=list(shown.set_aside),
    )


def theta(schema: Schema, head: Head) -> bodies.Theta:
    return bodies.Theta(
        **dict(version(schema, head.stable)),
        initial=schema.theta.named(schema.theta_initial),
        candidate=version(schema, head.candidate) if head.candidate else None,
        pending=version(schema, head.pending) if head.pending else None,
        share=head.share,
    )


def learning(group: Group, decisions: int = 50) -> bodies.Learning:
    usage = group.steps.usage()
    size = usage.bytes + group.forecasts.usage().bytes
    return bodies.Learning(
        paused=group.head().paused,
        learner=group.learner(),
        status=group.last_report(),
        storage=bodies.Storage(steps=usage.records, bytes=size, expired=usage.dropped),
        decisions=[bodies.DecisionInfo(**asdict(made)) for made in group.decisions(decisions)],
    )


def service(problem: str, reports: list[Report]) -> bodies.Service:
    tallies = [report.tallies.get(problem, Tally()) for report in reports]
    alive = [report for report in reports if report.alive]
    counts = np.sum([tally.latency for tally in tallies], axis=0).tolist()
    events = sum((Counter(tally.events) for tally in tallies), Counter())
    lost = events.pop("exploration_cost", 0)
    return bodies.Service(
        workers=len(alive),
        buffered=int(sum(report.gauges.get("buffered", 0) for report in alive)),
        statuses=sum((Counter(tally.statuses) for tally in tallies), Counter()),
        events=events,
        exploration_cost=lost / events["explored"] if events["explored"] else None,
        latency=bodies.Latency(
            edges=list(BUCKETS),
            counts=counts,
            median=_quantile(counts, 0.5),
            p99=_quantile(counts, 0.99),
        ),
    )


def _quantile(counts: list[int], share: float) -> float | None:
    """Interpolate within a bucket, as Prometheus does."""
    if not sum(counts):
        return None
    return float(np.interp(share * sum(counts), np.cumsum([0, *counts[:-1]]), [0, *BUCKETS]))
