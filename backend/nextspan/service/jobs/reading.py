"""Reading what has changed in a project and its passage project, in a round or for a command."""

from nextspan.core import Json, NextspanError, files
from nextspan.labelstudio.api.predictions import Predictions
from nextspan.service.jobs import erase, imports, notices, passage_project, publish
from nextspan.service.jobs.passage_reader import as_record, passage_of
from nextspan.service.jobs.sync import Sync
from nextspan.service.store import Context, ProjectRecord, TaskTable, open_index, recovery


def read_changes(context: Context, remote: Json, *, thorough: bool, seconds: float | None) -> bool:
    """Read for a round, with so many seconds for a backlog. Returns whether all is read."""
    project, record = context.project, context.record
    before, passages = dict(record.notices), passage_project.attach_passages(context)
    if whole := _synced(context, remote, thorough, seconds):
        imports.check(project, record, context.client)
    if context.passages and passages:
        whole &= _synced(context.passages, passages, thorough, 15, context.table)
    elif context.passages:
        _follow_edits(context.passages, context.table)

    table = context.table
    record.notice("others", notices.hidden_predictions(record, +table.versions))
    versions = [*filter(None, (*+table.versions, context.settings.llm_version))]
    record.notice("teachers", whole and record.settings.stray_teachers(versions))
    record.notice("renamed", notices.followed(project.id, record))
    record.notice("import", imports.warning(project))
    record.notice(
        "addresses",
        bool(table.addresses)
        and f"{table.addresses:,} tasks hold only an address, which is shown and learned as their "
        'text. To label the files, give the text\'s tag valueType="url" in the config.',
    )
    if before != record.notices:
        record.save(project)
    return whole


def catch_up(context: Context) -> None:
    """Read all that has changed in a project, its config too, for work outside of a round."""
    with (project := context.project).locked("round", wait=-1):
        recovery.repair_if_damaged(project)
        record = context.record = ProjectRecord.of(project)
        remote = context.client.project(project.id)
        if record.created not in ("", remote["created_at"]):
            raise NextspanError(f"Project {project.id} is not the one that nextspan served.")
        if remote["label_config"] != record.xml:
            record.take_config(remote["label_config"] or "", record.chosen, context.last_read)
            record.save(project)
        _read_all(context, remote)
        if context.passages and (passages := passage_project.follow(context)):
            _read_all(context.passages, passages, context.table)
        elif context.passages:
            _follow_edits(context.passages, context.table)


def _synced(
    context: Context,
    remote: Json,
    thorough: bool,
    seconds: float | None,
    documents: TaskTable | None = None,
) -> bool:
    client, titles = context.client, context.record.connection.titles
    with open_index(context.project) as index:
        predictions = Predictions(client, context.project.id, index)
        if unread := index.titles != titles:
            predictions.read(titles)
        whole = Sync(context, index, documents).run(remote, thorough=thorough, seconds=seconds)
        is_checked = unread or not titles
        if not is_checked and not client.could_count(
            remote, index.total, "total_predictions_number"
        ):
            predictions.read(titles)
        publish.check_version(context.record, index)
    return whole


def _read_all(context: Context, remote: Json, documents: TaskTable | None = None) -> None:
    with open_index(context.project) as index:
        sync = Sync(context, index, documents)
        sync.reread_labels()
        while not sync.run(remote):
            pass


def _follow_edits(passages: Context, documents: TaskTable) -> None:
    """Keep a deleted passage project's labels on their words, and under today's names."""
    project, record, table = passages.project, passages.record, passages.table
    mark = files.digest(documents.departures, record.config)
    if project.db.read("sync").get("followed") == mark and not table.is_incomplete:
        return
    labelled = {id: task for id, task in table.tasks.items() if task.annotations and task.source}
    placed = {
        id: passage_of(
            as_record(task, record.config), task, documents.tasks, record.config, search=True
        )
        for id, task in labelled.items()
    }
    table.put(dict.fromkeys(table.tasks) | placed, incomplete=False)
    erase.departed(project, record, passages.settings)
    project.db.write("sync", {"followed": mark})
