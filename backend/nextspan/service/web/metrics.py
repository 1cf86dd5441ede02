"""Prometheus metrics. Workers count in the data folder, and the web process reads it."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from nextspan import files
from nextspan.service.jobs import encode as backlog
from nextspan.service.project.folder import Project, Store

_BY_JOB = {"jobs": "Jobs run", "job_seconds": "Time spent in jobs", "errors": "Jobs that failed"}


def count_job(project: Project, kind: str, seconds: float, *, failed: bool) -> None:
    with project.locked("counts", wait=5):
        counts = files.read_disposable(project.folder / "counts.json")
        before = counts.get(kind, [0, 0, 0])
        counts[kind] = [a + b for a, b in zip(before, (1, seconds, failed), strict=True)]
        files.write_json(project.folder / "counts.json", counts)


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
            state = project.state()
            asked = sum(map(bool, map(project.marker, ("wake", "waking", "estimate", "review"))))
            depth = asked + len(backlog.slices(project))
            values = state.round, state.labelled, len(state.queue), depth
            for metric, value in zip(by_project, values, strict=True):
                metric.add_metric([str(project.id)], value)
            for kind, counts in files.read_disposable(project.folder / "counts.json").items():
                for counter, count in zip(by_job, counts, strict=True):
                    counter.add_metric([str(project.id), kind], count)
        yield from (*by_project, *by_job)
