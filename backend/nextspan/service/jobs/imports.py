"""Noticing that Label Studio dropped an import's annotations, from the upload that it kept."""

from nextspan import files
from nextspan.labelstudio import uploads
from nextspan.labelstudio.client import LabelStudio
from nextspan.service.jobs.reading import EPOCH, MICROSECOND
from nextspan.service.project.folder import Project
from nextspan.service.project.journal import Journal
from nextspan.service.project.state import Link


def check(project: Project, link: Link, client: LabelStudio) -> None:
    """Compare each new upload with its tasks, once: later, the user may have deleted some."""
    stored, newest = files.read_disposable(project.imports), Journal.of(project).newest
    before = stored.get("lost", {})
    lost = {name: n for name, n in before.items() if uploads.has_tasks(client, project.id, name)}
    is_upgrade = link.first_format < files.FORMAT  # and so the uploads that are there are old
    since = stored.get("checked", newest if is_upgrade else round(link.first_seen * 1e6))
    new = uploads.uploads_since(client, project.id, EPOCH + since * MICROSECOND)
    for name in new if newest > since else ():
        if count := uploads.dropped_from(client, project.id, link.config, name):
            lost[name] = count
    if (content := {"checked": max(newest, since), "lost": lost}) != stored:
        files.write_json(project.imports, content)


def lost_uploads(project: Project) -> dict[str, int]:
    """By an upload's name, the annotations and predictions that its tasks lacked."""
    return files.read_disposable(project.imports).get("lost", {})


def mark_restored(project: Project, name: str) -> None:
    stored = files.read_disposable(project.imports)
    stored["lost"].pop(name)
    files.write_json(project.imports, stored)


def warning(project: Project) -> str | None:
    if not (lost := lost_uploads(project)):
        return None
    return (
        f"Label Studio dropped {sum(lost.values()):,} annotations and predictions while it "
        f"imported {', '.join(lost)}, because its database was busy. To put them back: "
        f"nextspan restore --project {project.id}"
    )
