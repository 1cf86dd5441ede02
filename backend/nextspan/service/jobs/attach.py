"""The start of every round: read the project, find our place in it, and take its settings."""

import time
from copy import deepcopy

from nextspan.core import Json, files
from nextspan.errors import NextspanError
from nextspan.labelstudio import backends
from nextspan.labelstudio.client import LabelStudio, LabelStudioError, client_for
from nextspan.labelstudio.config import parse_config
from nextspan.labelstudio.connection import NO_PRELABELLING, REFUSED
from nextspan.labelstudio.prediction_index import live_version, off_version
from nextspan.service.store import Project, ProjectRecord, schedule
from nextspan.settings import Settings

_TRIAL_SECONDS = 3600  # for which a project that never connected keeps its status


class NeverConnectedError(NextspanError):
    """Raised for a project that never connected, of which nothing is worth keeping."""


def attach(project: Project, settings: Settings) -> tuple[ProjectRecord, Json]:
    """Bring our record of a project up to date. Returns it, and the project from the API."""
    record, client = ProjectRecord.of(project), client_for(settings)
    before = deepcopy(record) if record.created else None
    is_unknown = not record.connection.titles and not project.holds_texts()
    try:
        remote = client.project(project.id)
    except LabelStudioError as error:
        if error.status != 404:
            raise
        if is_unknown:
            raise NeverConnectedError(str(error)) from None
        record.paused, record.deleted, record.notices = f"Paused. {error}", True, {}
        record.save(project)
        return record, {}
    if record.created != remote["created_at"]:
        _make_way(project, record.created, remote["created_at"])
    record.created, record.title, record.deleted = remote["created_at"], remote["title"], False
    rows = backends.listed_backends(client, project.id)
    version = record.version or project.store.placeholder
    is_ours = any(
        record.connection.backend == r["id"] or version == r["model_version"] for r in rows
    )
    if rows and not is_ours and schedule.markers_of(project).is_running("round"):  # never on a poll
        # This read makes Label Studio call `/setup`, and note its answer in the backend's row.
        rows = client.get("/api/ml/", project=project.id)
    row = record.connection.find(rows, version)
    if not row and is_unknown and time.time() > record.first_seen + _TRIAL_SECONDS:
        raise NeverConnectedError(f"Project {project.id} never connected.")
    if row and not row["title"]:  # the order needs a model version, which is the backend's name
        backends.add_backend(client, project.id, record.connection.url, settings.credentials)
        record.save(project)
        return attach(project, settings)
    try:
        if row:
            _take_settings(project, record, remote, row, client, settings)
            _check_spans_show(record, remote, row, rows)
        else:
            record.paused, record.notices = not_connected(project.id, record), {}
            if not record.connection.titles:  # the usual reason why connecting failed
                parse_config(remote["label_config"] or "")
    finally:
        if record != before:
            record.save(project)
    return record, remote


def _make_way(project: Project, stored: str, found: str) -> None:
    """Set aside another project with this id, and bring this one back if it was set aside.

    Both are creation times. They differ after a reinstall, or with another server at one address.
    """
    if stored:
        files.remove(aside := project.set_aside(stored).folder)
        project.folder.rename(aside)
    if is_back := project.set_aside(found).exists():
        files.remove(project.folder)
        project.set_aside(found).folder.rename(project.folder)
    if stored or is_back:
        raise schedule.PostponedError


def not_connected(id: int, record: ProjectRecord) -> str:
    connect = f"nextspan connect --project {id}"
    if record.has_ended:
        return (
            f"Paused, because nextspan is not connected to this project. To connect it: {connect}"
        )
    return (
        "Paused, because nextspan is not connected: its model was deleted in Label Studio. That "
        "leaves its settings, predictions and webhook in the project. To remove them: nextspan "
        f"disconnect --project {id}. To go on instead: {connect}"
    )


def _take_settings(
    project: Project,
    record: ProjectRecord,
    remote: Json,
    row: Json,
    client: LabelStudio,
    settings: Settings,
) -> None:
    connection = record.connection
    chosen = settings.for_project(row["extra_params"])
    record.take_config(remote["label_config"] or "", chosen.model_dump())
    config, allows = record.config, chosen.allows
    backends.sign_webhooks(client, project.id, connection.url, settings.credentials)
    record.paused = connection.claim(client, remote, allows, lambda: record.save(project))
    # Label Studio shows a stored prediction of this version, and else asks `/predict`.
    title, orders = connection.title, connection.orders and not record.paused
    prefilled = title if orders else live_version(title)
    record.version = prefilled if allows.prefills else off_version(title)
    record.notice(
        "refused", allows.orders and not connection.orders and not record.paused and REFUSED
    )
    record.notice("terms", record.settings_with_terms(project).stray_terms(config.labels))
    record.notice(
        "tags",
        bool(config.faults)
        and f"Some spans are not learned, because in the labelling config {config.faults[0]}.",
    )


def _check_spans_show(record: ProjectRecord, remote: Json, row: Json, rows: list[Json]) -> None:
    wanted = record.settings.allows.prefills and not record.paused
    record.notice(
        "prelabelling", wanted and not remote["show_collab_predictions"] and NO_PRELABELLING
    )
    record.notice("overshadowed", wanted and backends.overshadowed(row, rows))
    record.notice(
        "unreachable",
        row["state"] != "CO"
        and f"Label Studio could not reach nextspan at {record.connection.url} when it last tried, "
        "and then shows no spans. `nextspan doctor` has it try again, and says why it fails.",
    )
