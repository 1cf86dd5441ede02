"""Noticing that Label Studio dropped an import's annotations, from the upload that it kept."""

from nextspan.labelstudio.api import uploads
from nextspan.service.store import Mirror, Project
from nextspan.service.store.records import Imports
from nextspan.service.sync.task_reader import EPOCH, MICROSECOND


def check(mirror: Mirror) -> None:
    """Compare each new upload with its tasks, once: later, the user may have deleted some."""
    project = mirror.project
    client = mirror.client
    stored = Imports.of(project)
    lost = {
        name: count
        for name, count in stored.lost.items()
        if uploads.has_tasks(client, project.id, name)
    }
    checked = stored.checked or round(mirror.record.first_seen * 1e6)
    newest = mirror.table.newest
    if newest > checked:
        for name in uploads.uploads_since(client, project.id, EPOCH + checked * MICROSECOND):
            if count := uploads.dropped_from(client, project.id, mirror.record.config, name):
                lost[name] = count
    imports = Imports(max(newest, checked), lost)
    if imports != stored:
        imports.save(project)


def warning(project: Project) -> str | None:
    lost = Imports.of(project).lost
    if not lost:
        return None
    return (
        f"Label Studio dropped {sum(lost.values()):,} annotations and predictions while it "
        f"imported {', '.join(lost)}, because its database was busy. To put them back: "
        f"nextspan restore --project {project.id}"
    )
