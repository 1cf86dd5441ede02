"""What the service costs while nobody labels: python -m benchmarks.idle [PART]..."""

import time
from dataclasses import replace

from benchmarks.common import kept, run_parts, show
from benchmarks.live import fresh_studio
from nextspan.service.context import Context
from nextspan.service.store import Task
from nextspan.service.store.records import SyncCursor
from nextspan.service.sync.changes import Effort
from nextspan.settings import Settings
from tests.support.backend import Backend
from tests.support.studio import Project, sample_tasks
from tests.support.waiting import until

_WATCHED = 300  # seconds, in which every project is polled


def _idle_share(backend, projects):
    """Of one core, in per cent, summed over nextspan's processes."""

    def used():
        return sum(sum(process.cpu_times()[:2]) for process in backend.family())

    def metric(name):
        lines = backend.get("/metrics").text.splitlines()
        return sum(float(line.split()[1]) for line in lines if line.startswith(f"nextspan_{name}"))

    def polls():
        return metric('jobs_total{job="round"')

    for project in projects:
        until(lambda project=project: backend.status(project).get("score"), 3600, pause=2)
    until(lambda: not metric("queue_depth"), 3600, pause=2)
    counted, before, started = polls(), used(), time.monotonic()
    time.sleep(_WATCHED)
    share = 100 * (used() - before) / (time.monotonic() - started)
    return {"Per cent of a core": share, "Polls meanwhile": polls() - counted}


def _many():
    with fresh_studio() as (studio, folder), Backend(studio, folder) as backend:
        projects = [Project(studio, sample_tasks(100, labelled=30)) for _ in range(50)]
        for project in projects:
            backend.connect(project)
        return _idle_share(backend, projects)


def many():
    """50 projects of 100 tasks, 30 of them labelled."""
    show(kept("idle/many", _many))


def _as_if_read(stored, project, token):
    """Read the first pages alone: on SQLite, Label Studio takes over an hour to list so many tasks.

    Polls read those pages again, and a task that differed from its copy would start a round.
    """
    context = Context(
        stored, Settings(label_studio_url=project.api.url, label_studio_api_key=token)
    )
    remote = context.client.project(project.id)
    context.record.xml = remote["label_config"]
    context.serving.sync(remote, Effort(seconds=30))
    unread = project.data.keys() - context.table.tasks.keys()
    context.table.put({id: Task(id, project.data[id]["text"], []) for id in sorted(unread)})
    time.sleep(6)  # a round also reads what changed in the seconds before its last reading
    project.settings()
    now = project.api.now.isoformat()
    replace(SyncCursor.of(stored), read=project.ids[-1], since=now, begun=now).save(stored)


def _large():
    with (
        fresh_studio() as (studio, folder),
        Backend(studio, folder, NEXTSPAN_TAGGER="lexical") as backend,
    ):
        texts = [{"text": f"Parcel {number} went to Anna."} for number in range(399_700)]
        project = Project(studio, [*sample_tasks(300, labelled=300), *texts])
        _as_if_read(backend.store.project(project.id), project, studio.token)
        backend.connect(project)
        until(lambda: backend.status(project).get("tasks") == 400_000, 3600, pause=2)
        return _idle_share(backend, [project])


def large():
    """One project of 400,000 tasks. `lexical` spares the wait for the encoder."""
    show(kept("idle/large", _large))


if __name__ == "__main__":
    run_parts(many, large)
