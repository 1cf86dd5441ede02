"""Reading what has changed in Label Studio, in a round or for a command."""

from nextspan.core import Json, NextspanError
from nextspan.service.context import Context
from nextspan.service.round import notices
from nextspan.service.store import ProjectRecord, open_index, recovery
from nextspan.service.sync import imports
from nextspan.service.sync.attach import take_config
from nextspan.service.sync.changes import Effort


def read_for_a_round(context: Context, remote: Json, effort: Effort) -> bool:
    """Read the changes, and renew the warnings that follow from them. Returns if all is read."""
    record = context.record
    notices_before = dict(record.notices)
    context.serving.attach(remote)
    is_all_read = context.serving.sync(remote, effort)
    _check_version(context)
    if is_all_read:
        imports.check(context)

    table = context.table
    record.notice("others", notices.hidden_predictions(record, +table.versions))
    versions = [*filter(None, (*+table.versions, context.settings.llm_version))]
    record.notice("teachers", is_all_read and record.settings.stray_teachers(versions))
    record.notice("renamed", notices.followed(context.project.id, record))
    record.notice("import", imports.warning(context.project))
    record.notice("addresses", notices.addresses(table.addresses))
    if notices_before != record.notices:
        record.save(context.project)
    return is_all_read


def catch_up(context: Context) -> None:
    """Read all that has changed in a project, its config too. The context must be unused so far."""
    project = context.project
    with project.locked("round", wait=-1):
        recovery.repair_if_damaged(project)
        record = context.record = ProjectRecord.of(project)
        remote = context.client.project(project.id)
        if record.created not in ("", remote["created_at"]):
            raise NextspanError(f"Project {project.id} is not the one that nextspan served.")
        if remote["label_config"] != record.xml:
            take_config(context, remote, record.chosen)
            record.save(project)
        context.serving.sync(remote, Effort(to_the_end=True))


def _check_version(context: Context) -> None:
    """Raise if another model's predictions would be mixed into our order."""
    for mirror in context.serving.mirrors:
        connection = mirror.record.connection
        with open_index(mirror.project) as index:
            if connection.orders and index.shared:
                raise NextspanError(
                    f"Another model's predictions have the version {connection.title!r}, which is "
                    "this backend's name. Rename the backend under Settings > Model."
                )
