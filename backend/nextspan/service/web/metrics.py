"""Prometheus metrics. Workers count in the data folder, and the web process reads it."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from nextspan.errors import NextspanError
from nextspan.service.jobs.table import JOBS
from nextspan.service.store import RoundState, Store, outcomes, schedule

_BY_JOB = {"jobs": "Jobs run", "job_seconds": "Time spent in jobs", "errors": "Jobs that failed"}


def exposition(store: Store) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Projects(store))
    return generate_latest(registry)


class _Projects(Collector):
    def __init__(self, store: Store):
        self.store = store

    def collect(self) -> Iterator[Metric]:
        by_job = [
            CounterMetricFamily(f"nextspan_{name}", about, labels=["project", "job"])
            for name, about in _BY_JOB.items()
        ]
        by_project = [
            family(f"nextspan_{name}", about, labels=["project"])
            for family, name, about in (
                (CounterMetricFamily, "rounds", "Rounds published"),
                (GaugeMetricFamily, "labelled", "Labelled tasks"),
                (GaugeMetricFamily, "queue_length", "Tasks in the published queue"),
                (GaugeMetricFamily, "queue_depth", "Jobs waiting or running"),
            )
        ]
        for project in self.store.projects():
            try:
                state = RoundState.of(project)
                counts = outcomes.of(project)
            except (NextspanError, OSError):  # the project's own status names the fault
                continue
            markers = schedule.markers_of(project)
            depth = sum(map(markers.is_pending, JOBS)) + len(markers.parts("encode"))
            values = state.round, state.labelled, len(state.queue), depth
            for metric, value in zip(by_project, values, strict=True):
                metric.add_metric([str(project.id)], value)
            for kind in counts.keys() & JOBS:
                for counter, name in zip(by_job, _BY_JOB, strict=True):
                    counter.add_metric([str(project.id), kind], getattr(counts[kind], name))
        yield from (*by_project, *by_job)
