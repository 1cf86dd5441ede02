"""The start of every round: read the project, find our place in it, and take its settings."""

import time
from copy import deepcopy
from datetime import datetime

from nextspan.core import Json, NextspanError, files
from nextspan.labelstudio import LabelStudioError, parse_config
from nextspan.labelstudio.api import backends
from nextspan.labelstudio.api.client import timestamp
from nextspan.labelstudio.api.connection import NO_PRELABELLING, REFUSED
from nextspan.labelstudio.api.prediction_index import live_version, off_version
from nextspan.service.store import Mirror, Project, ProjectRecord, TaskTable, schedule
from nextspan.service.store.records import SyncCursor
from nextspan.settings import Mode, ProjectSettings

_TRIAL_SECONDS = 3600  # for which a project that never connected keeps its status


class NeverConnectedError(NextspanError):
    """Raised for a project that never connected, of which nothing is worth keeping."""


def attach(mirror: Mirror) -> Json:
    """Bring our record of a user's project up to date. Returns the project from the API."""
    project = mirror.project
    record = mirror.record
    before = deepcopy(record) if record.created else None
    is_unknown = not record.connection.titles and not project.holds_texts()
    try:
        remote = mirror.client.project(project.id)
    except LabelStudioError as error:
        if error.status != 404:
            raise
        if is_unknown:
            raise NeverConnectedError(str(error)) from None
        record.paused = f"Paused. {error}"
        record.deleted = True
        record.notices = {}
        record.save(project)
        return {}
    if record.created != remote["created_at"]:
        for id in record.own_projects:
            schedule.ask(project.store.project(id))  # its id is stale too
        _make_way(project, record.created, remote["created_at"])
    record.created = remote["created_at"]
    record.title = remote["title"]
    record.deleted = False
    try:
        if not find_our_place(mirror, remote) and not record.connection.titles:
            if is_unknown and time.time() > record.first_seen + _TRIAL_SECONDS:
                raise NeverConnectedError(f"Project {project.id} never connected.")
            parse_config(remote["label_config"] or "")  # the usual reason why connecting failed
    finally:
        if record != before:
            record.save(project)
    return remote


def find_our_place(mirror: Mirror, remote: Json, chosen: ProjectSettings | None = None) -> bool:
    """Find our backend in a project, and set the project up. Returns whether we are connected.

    A project of our own is given its settings. A user's has them in its backend's extra params.
    """
    project = mirror.project
    record = mirror.record
    client = mirror.client
    rows = backends.listed_backends(client, project.id)
    version = record.version or project.store.placeholder
    backend = record.connection.backend
    is_ours = any(row["id"] == backend or row["model_version"] == version for row in rows)
    if rows and not is_ours and schedule.markers_of(project).is_running("round"):  # never on a poll
        # This read makes Label Studio call `/setup`, and note its answer in the backend's row.
        rows = client.get("/api/ml/", project=project.id)
    row = record.connection.find(rows, version)
    if not row:
        record.paused = not_connected(project.id, record)
        record.notices = {}
        return False
    if backends.remove_duplicates(client, remote, row, rows):
        record.save(project)
        return find_our_place(mirror, client.project(project.id), chosen)
    if not row["title"]:  # the order needs a model version, which is the backend's name
        backends.add_backend(client, project.id, record.connection.url, mirror.settings.credentials)
        record.save(project)
        return find_our_place(mirror, client.project(project.id), chosen)
    if not chosen:
        chosen = mirror.settings.for_project(row["extra_params"])
        take_config(mirror, remote, chosen.model_dump())
    _claim(mirror, remote, chosen.allows)
    _check_spans_show(record, remote, row, rows)
    return True


def take_config(mirror: Mirror, remote: Json, chosen: Json) -> None:
    """Adopt a project's config, with these settings."""

    def last_read() -> str:
        """The time of the newest annotation that we have, or of our last look for one."""
        store = mirror.project.store
        projects = [mirror.project, *map(store.project, mirror.record.own_projects)]
        tasks = (task for project in projects for task in TaskTable.of(project).tasks.values())
        times = [annotation.updated for task in tasks for annotation in task.annotations]
        if looked := SyncCursor.of(mirror.project).since:
            times.append(timestamp(datetime.fromisoformat(looked)))
        return max(times, default="")

    mirror.record.take_config(remote["label_config"] or "", chosen, last_read)


def _make_way(project: Project, stored: str, current: str) -> None:
    """Set aside another project with this id, and bring this one back if it was set aside.

    Both are creation times. They differ after a reinstall, or with another server at one address.
    """
    if stored:
        aside = project.set_aside(stored).folder
        files.remove(aside)
        project.folder.rename(aside)
    is_back = project.set_aside(current).exists()
    if is_back:
        files.remove(project.folder)
        project.set_aside(current).folder.rename(project.folder)
    if stored or is_back:
        raise schedule.PostponedError


def not_connected(id: int, record: ProjectRecord) -> str:
    connect = f"nextspan connect --project {id}"
    if record.has_ended:
        return f"Paused, because nextspan is not connected to this project. To connect: {connect}"
    return (
        "Paused, because nextspan is not connected: its model was deleted in Label Studio. That "
        "leaves its settings, predictions and webhook in the project. To remove them: nextspan "
        f"disconnect --project {id}. To go on instead: {connect}"
    )


def _claim(mirror: Mirror, remote: Json, allows: Mode) -> None:
    project = mirror.project
    record = mirror.record
    connection = record.connection
    config = record.config
    backends.sign_webhooks(mirror.client, project.id, connection.url, mirror.settings.credentials)
    record.paused = connection.claim(mirror.client, remote, allows, lambda: record.save(project))
    # Label Studio shows a stored prediction of this version, and else asks `/predict`.
    title = connection.title
    prefilled = title if mirror.is_ordered else live_version(title)
    record.version = prefilled if allows.prefills else off_version(title)
    is_refused = allows.orders and not connection.orders and not record.paused
    record.notice("refused", is_refused and REFUSED)
    record.notice("terms", mirror.method().stray_terms(config.labels))
    unlearned = "Some spans are not learned, because in the labelling config {}."
    record.notice("tags", next(map(unlearned.format, config.faults), None))


def _check_spans_show(record: ProjectRecord, remote: Json, row: Json, rows: list[Json]) -> None:
    wanted = record.settings.allows.prefills and not record.paused
    is_off = not remote["show_collab_predictions"]
    record.notice("prelabelling", wanted and is_off and NO_PRELABELLING)
    record.notice("overshadowed", wanted and backends.overshadowed(row, rows))
    record.notice(
        "unreachable",
        row["state"] != "CO"
        and f"Label Studio could not reach nextspan at {record.connection.url} when it last tried, "
        "and then shows no spans. `nextspan doctor` has it try again, and says why it fails.",
    )
