"""`nextspan connect`, `disconnect` and `forget`. Each returns what it did, in words."""

from contextlib import ExitStack
from datetime import datetime, timedelta

from nextspan import files
from nextspan.errors import NextspanError
from nextspan.labelstudio.backends import add_backend, remove_backend
from nextspan.labelstudio.client import LabelStudioError, client_for
from nextspan.labelstudio.connection import keep_version
from nextspan.labelstudio.ledger import retired_version
from nextspan.labelstudio.predictions import Predictions
from nextspan.service.jobs import encode, erase
from nextspan.service.project import agenda
from nextspan.service.project.folder import Project, Store
from nextspan.service.project.journal import Journal
from nextspan.service.project.rows import open_ledger
from nextspan.service.project.state import Link, Progress
from nextspan.settings import Settings

DEFAULT_URL = "http://127.0.0.1:9090"
_LONGEST_OPEN = timedelta(days=1)  # for which a submitted task may stay on screen, to be updated


def connect(settings: Settings, project_id: int, url: str | None) -> str:
    """Add the backend to a project, resume a paused one, or accept a collapsed tagger."""
    client, project = client_for(settings), Store(settings.data_dir).project(project_id)
    client.project(project_id)
    url = (url or Link.of(project).connection.url or DEFAULT_URL).strip().rstrip("/")
    add_backend(client, project_id, url, settings.credentials)
    accepted = Progress.of(project).collapsed
    if accepted or Link.of(project).paused:
        with project.locked("round", wait=-1):
            link, progress = Link.of(project), Progress.of(project)
            if link.paused:
                link.connection.held = {}
            if accepted:
                progress.sound = {}
                progress.notice("collapse", None)
            link.save(project)
            progress.save(project)
    if project.exists():
        agenda.ask(project)
    return (
        f"Project {project_id} is connected to {url}." + " Its new tagger is accepted." * accepted
    )


def disconnect(settings: Settings, project_id: int) -> str:
    """Each step can be repeated, so running it again finishes one that was cut short."""
    client, project = client_for(settings), _known(settings, project_id)
    if not Link.of(project).connection.titles:
        raise NextspanError(f"nextspan has no record of being connected to project {project_id}.")
    with project.locked("round", wait=-1):
        link, progress, record = Link.of(project), Progress.of(project), client.project(project_id)
        if record["created_at"] != link.created:
            raise NextspanError(f"Project {project_id} is not the one that nextspan served.")
        connection = link.connection
        remove_backend(client, project_id, connection.backend, connection.url)
        link.paused, link.notices = "Paused, because it was disconnected.", {}
        link.save(project)
        with open_ledger(project, link) as ledger:
            finished = _finished_before(project, client.now - _LONGEST_OPEN)
            left = Predictions(client, project_id, ledger).withdraw(connection.titles, finished)
            emptied = len(ledger.rows)
        notes = connection.give_back(client, record)
        link.save(project)
        encode.discard(project)
        files.remove(project.upcoming)
        progress.queue, progress.drawn, progress.signature = [], [], ""
        progress.save(project)
    outcome = "is disconnected, and has" if notes else "has its earlier settings back, and"
    return "\n".join(
        [
            f"Project {project_id} {outcome} none of our spans.",
            *notes,
            *(f"{n} predictions of version {v!r} are not ours, and stay." for v, n in left.items()),
            *[
                f"{emptied:,} of our predictions are emptied and not deleted, under the version "
                f"{retired_version(connection.title)!r}, so that Submit works on a task that is "
                "open. `nextspan forget` deletes them."
            ]
            * bool(emptied),
            still_stored(project_id),
        ]
    )


def forget(settings: Settings, project_id: int) -> str:
    project = _known(settings, project_id)
    if not (link := Link.of(project)).has_ended:
        raise NextspanError(
            f"Project {project_id} is still connected, and its earlier settings would be lost. "
            f"First run: nextspan disconnect --project {project_id}"
        )
    with ExitStack() as stack:
        for kind in reversed(agenda.KINDS):  # a slow job may itself be waiting for the round's lock
            stack.enter_context(project.locked(kind, wait=-1))
        remains = _delete_emptied(project, link, settings)
        erase.everything(project, settings)
    said = f"{settings.data_dir} no longer holds project {project_id}'s texts, labels or taggers."
    return "\n".join([said, *remains])


def _finished_before(project: Project, time: datetime) -> set[int]:
    return {
        task.id
        for task in Journal.of(project).tasks.values()
        if (saved := [each.updated for each in task.annotations if not each.skip])
        and datetime.fromisoformat(max(saved)) < time
    }


def _delete_emptied(project: Project, link: Link, settings: Settings) -> list[str]:
    """Delete the predictions that `disconnect` left. Returns a sentence if that cannot be done."""
    titles = link.connection.titles
    with open_ledger(project, link) as ledger:
        versions = {row.version for row in ledger.rows.values()} & {*map(retired_version, titles)}
        if link.deleted or not versions:
            return []
        try:
            record = (client := client_for(settings)).project(project.id)
            if record["created_at"] == link.created:
                Predictions(client, project.id, ledger).delete(versions)
                keep_version(client, record)
        except NextspanError as error:
            if not (isinstance(error, LabelStudioError) and error.status == 404):
                return [
                    f"Its emptied predictions stay in Label Studio. {error} You can delete the "
                    f"version {min(versions)!r} under Settings > Predictions."
                ]
    return []


def still_stored(project_id: int) -> str:
    return (
        "Its tagger and a copy of its texts are still stored, for `nextspan export`. To delete "
        f"them: nextspan forget --project {project_id}"
    )


def connected(settings: Settings, project_id: int) -> Project:
    """The project, if a round has read its config."""
    if not Link.of(project := Store(settings.data_dir).project(project_id)).xml:
        raise NextspanError(
            f"{settings.data_dir} has no record of project {project_id}. Connect it first, and "
            "run this with the NEXTSPAN_DATA_DIR of `nextspan serve`."
        )
    return project


def _known(settings: Settings, project_id: int) -> Project:
    if not (project := Store(settings.data_dir).project(project_id)).exists():
        raise NextspanError(
            f"{settings.data_dir} has no record of project {project_id}. Run this with the "
            "NEXTSPAN_DATA_DIR of `nextspan serve`, which keeps the project's earlier settings."
        )
    return project
