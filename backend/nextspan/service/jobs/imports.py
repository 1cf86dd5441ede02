"""Noticing that Label Studio dropped an import's annotations, from the upload that it kept."""

from nextspan.labelstudio import LabelStudio
from nextspan.labelstudio.api import uploads
from nextspan.service.jobs.task_reader import EPOCH, MICROSECOND
from nextspan.service.store import Project, ProjectRecord, TaskTable


def check(project: Project, record: ProjectRecord, client: LabelStudio) -> None:
    """Compare each new upload with its tasks, once: later, the user may have deleted some."""
    stored, newest = project.db.read("imports"), TaskTable.of(project).newest
    before = stored.get("lost", {})
    lost = {name: n for name, n in before.items() if uploads.has_tasks(client, project.id, name)}
    since = stored.get("checked", round(record.first_seen * 1e6))
    new = uploads.uploads_since(client, project.id, EPOCH + since * MICROSECOND)
    for name in new if newest > since else ():
        if count := uploads.dropped_from(client, project.id, record.config, name):
            lost[name] = count
    if (content := {"checked": max(newest, since), "lost": lost}) != stored:
        project.db.write("imports", content)


def lost_uploads(project: Project) -> dict[str, int]:
    """The number of annotations and predictions that each upload's tasks lacked."""
    return project.db.read("imports").get("lost", {})


def mark_restored(project: Project, name: str) -> None:
    stored = project.db.read("imports")
    stored["lost"].pop(name)
    project.db.write("imports", stored)


def warning(project: Project) -> str | None:
    if not (lost := lost_uploads(project)):
        return None
    return (
        f"Label Studio dropped {sum(lost.values()):,} annotations and predictions while it "
        f"imported {', '.join(lost)}, because its database was busy. To put them back: "
        f"nextspan restore --project {project.id}"
    )
