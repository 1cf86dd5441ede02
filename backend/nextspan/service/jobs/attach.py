"""The start of every round: read the project, find our place in it, and take its settings."""

import time
from copy import deepcopy

from nextspan.errors import NextspanError
from nextspan.files import Json
from nextspan.labelstudio import backends
from nextspan.labelstudio.client import LabelStudio, LabelStudioError, client_for
from nextspan.labelstudio.config import parse_config
from nextspan.labelstudio.connection import NO_PRELABELLING, REFUSED
from nextspan.labelstudio.ledger import live_version, off_version
from nextspan.service.project import agenda, termlist
from nextspan.service.project.folder import Project
from nextspan.service.project.state import Link
from nextspan.settings import Settings

_TRIAL_SECONDS = 3600  # for which a project that never connected keeps its status


class StrangerError(NextspanError):
    """The project never connected, and nothing of it is worth keeping."""


def attach(project: Project, settings: Settings) -> tuple[Link, Json]:
    """The link brought up to date, and Label Studio's record of the project."""
    link, client = Link.of(project), client_for(settings)
    before = deepcopy(link) if project.link.exists() else None
    is_stranger = not link.connection.titles and not project.holds_texts()
    try:
        record = client.project(project.id)
    except LabelStudioError as error:
        if error.status != 404:
            raise
        if is_stranger:
            raise StrangerError(str(error)) from None
        link.paused, link.deleted, link.notices = f"Paused. {error}", True, {}
        link.save(project)
        return link, {}
    if link.created not in ("", record["created_at"]):
        project.start_afresh()
        link = Link()
    link.created, link.title, link.deleted = record["created_at"], record["title"], False
    rows, version = (
        backends.listed_backends(client, project.id),
        link.version or project.store.placeholder,
    )
    is_ours = any(link.connection.backend == r["id"] or version == r["model_version"] for r in rows)
    if rows and not is_ours and agenda.facts_of(project).is_running("round"):  # never on a poll
        # This read makes Label Studio call `/setup`, and note its answer in the backend's row.
        rows = client.get("/api/ml/", project=project.id)
    row = link.connection.find(rows, version)
    if not row and is_stranger and time.time() > link.first_seen + _TRIAL_SECONDS:
        raise StrangerError(f"Project {project.id} never connected.")
    if row and not row["title"]:  # the order needs a model version, which is the backend's name
        backends.add_backend(client, project.id, link.connection.url, settings.credentials)
        link.save(project)
        return attach(project, settings)
    try:
        if row:
            _take_settings(project, link, record, row, client, settings)
            _check_spans_show(link, record, row, rows)
        else:
            link.paused, link.notices = not_connected(project.id, link), {}
            if not link.connection.titles:  # the usual reason why connecting failed
                parse_config(record["label_config"] or "")
    finally:
        if link != before:
            link.save(project)
    return link, record


def not_connected(id: int, link: Link) -> str:
    connect = f"nextspan connect --project {id}"
    if link.has_ended:
        return (
            f"Paused, because nextspan is not connected to this project. To connect it: {connect}"
        )
    return (
        "Paused, because nextspan is not connected: its model was deleted in Label Studio. That "
        "leaves its settings, predictions and webhook in the project. To remove them: nextspan "
        f"disconnect --project {id}. To go on instead: {connect}"
    )


def _take_settings(
    project: Project, link: Link, record: Json, row: Json, client: LabelStudio, settings: Settings
) -> None:
    connection = link.connection
    chosen = settings.for_project(row["extra_params"])
    link.take_config(record["label_config"] or "", chosen.model_dump())
    config, able = link.config, chosen.able
    backends.sign_webhooks(client, project.id, connection.url, settings.credentials)
    link.paused = connection.claim(client, record, able, lambda: link.save(project))
    # Label Studio shows a stored prediction of this version, and else asks `/predict`.
    title, orders = connection.title, connection.orders and not link.paused
    prefilled = title if orders else live_version(title)
    link.version = prefilled if able.prefills else off_version(title)
    link.notice("refused", able.orders and not connection.orders and not link.paused and REFUSED)
    link.notice("terms", termlist.method_of(project, link).stray_terms(config.labels))
    link.notice(
        "tags",
        bool(config.faults)
        and f"Some spans are not learned, because in the labelling config {config.faults[0]}.",
    )


def _check_spans_show(link: Link, record: Json, row: Json, rows: list[Json]) -> None:
    wanted = link.settings.able.prefills and not link.paused
    link.notice(
        "prelabelling", wanted and not record["show_collab_predictions"] and NO_PRELABELLING
    )
    link.notice("overshadowed", wanted and backends.overshadowed(row, rows))
    link.notice(
        "unreachable",
        row["state"] != "CO"
        and f"Label Studio could not reach nextspan at {link.connection.url} when it last tried, "
        "and then shows no spans. `nextspan doctor` has it try again, and says why it fails.",
    )
