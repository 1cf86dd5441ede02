"""`nextspan connect`, `disconnect` and `forget`. Each returns what it did, in words."""

from nextspan import files
from nextspan.errors import NextspanError
from nextspan.labelstudio.backends import add_backend, remove_backend
from nextspan.labelstudio.client import client_for
from nextspan.labelstudio.predictions import Predictions
from nextspan.service.jobs import encode
from nextspan.service.project import agenda
from nextspan.service.project.folder import Project, Store
from nextspan.service.project.rows import open_ledger
from nextspan.service.project.state import Link, Progress
from nextspan.settings import Settings

DEFAULT_URL = "http://127.0.0.1:9090"
OPEN_TASKS = (
    "Anyone who has a task open must reload the page before pressing Submit: Label Studio "
    "refuses an annotation whose prediction is gone."
)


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
            left = Predictions(client, project_id, ledger).remove_all(connection.titles)
        notes = connection.give_back(client, record)
        link.save(project)
        encode.discard(project)
        files.remove(project.upcoming)
        progress.queue, progress.drawn, progress.signature = [], [], ""
        progress.save(project)
    outcome = "is disconnected, and has" if notes else "has its earlier settings back, and"
    return "\n".join(
        [
            f"Project {project_id} {outcome} none of our predictions.",
            *notes,
            *(f"{n} predictions of version {v!r} are not ours, and stay." for v, n in left.items()),
            OPEN_TASKS,
            still_stored(project_id),
        ]
    )


def forget(settings: Settings, project_id: int) -> str:
    project = _known(settings, project_id)
    with project.locked("round", wait=-1), project.locked("review", wait=-1):
        if not Link.of(project).has_ended:
            raise NextspanError(
                f"Project {project_id} is still connected, and its earlier settings would be lost. "
                f"First run: nextspan disconnect --project {project_id}"
            )
        project.remove()
    return f"{settings.data_dir} no longer holds project {project_id}'s texts, labels or taggers."


def still_stored(project_id: int) -> str:
    return (
        "Its tagger and a copy of its texts are still stored, for `nextspan export`. To delete "
        f"them: nextspan forget --project {project_id}"
    )


def _known(settings: Settings, project_id: int) -> Project:
    if not (project := Store(settings.data_dir).project(project_id)).exists():
        raise NextspanError(
            f"{settings.data_dir} has no record of project {project_id}. Run this with the "
            "NEXTSPAN_DATA_DIR of `nextspan serve`, which keeps the project's earlier settings."
        )
    return project
