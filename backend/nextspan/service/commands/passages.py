"""`nextspan passages`: serving a project's passages, or its whole documents again."""

import contextlib

from nextspan.core import RELATIONS, NextspanError
from nextspan.labelstudio.passages.project import tags_left_out
from nextspan.service.commands.connect import (
    connect,
    connect_own_project,
    connected,
    undo_our_changes,
)
from nextspan.service.context import Context
from nextspan.service.round.reading import catch_up
from nextspan.service.serving.passages import set_up
from nextspan.service.store import Project, ProjectRecord, recovery, schedule, studios
from nextspan.service.sync.attach import attach
from nextspan.settings import Settings


def make_passage_project(settings: Settings, project_id: int) -> str:
    """Make and connect the passage project, unless it is there. Returns what it did, in words."""
    id = passage_project_of(settings, project_id)
    record = ProjectRecord.of(studios.project_for(settings, project_id))
    address = settings.label_studio_public_url or settings.label_studio_url
    lines = [
        f"The passages are in project {id}: {address}/projects/{id}/data",
        'Press "Label All Tasks" there. Passages appear as the tagger chooses them.',
    ]
    if record.settings.allows.prefills:
        lines[-1] += " The documents are pre-filled with their labels."
    names = tags_left_out(record.xml, record.config)
    has_relations = any(type.name == RELATIONS for type in record.config.fact_types)
    if names:
        lines.append(f"Passages do not ask for {', '.join(names)}. Answer those in the documents.")
    if choices := [type.name for type in record.config.fact_types if type.is_choice]:
        lines.append(f"Each document's first passage asks for {', '.join(choices)}.")
    if has_relations:
        lines.append(
            "Each passage has several sentences, so that it holds most relations. Draw one between "
            "two passages in the document."
        )
    if names or has_relations:
        lines.append("Of the spans in a document that you submit, only those you change are yours.")
    return "\n".join(lines)


def passage_project_of(settings: Settings, project_id: int) -> int:
    """The id of a project's passage project, which is made and connected if need be."""
    project = studios.project_for(settings, project_id)
    recovery.repair(project)
    if not project.exists() or not _is_connected(project, settings):
        connect(settings, project_id, None)
    with project.locked("round", wait=-1):
        context = Context(project, settings)
        remote = attach(context)
        _check_it_may_order(context.record)
    if context.record.own_projects:
        catch_up(Context(project, settings))  # labels that are put back must be on today's words
    with project.locked("round", wait=-1):
        id = set_up.serve_passages(Context(project, settings), remote)
    connect_own_project(context, project.store.project(id), context.record.connection.url)
    return id


def stop_passages(settings: Settings, project_id: int) -> str:
    """Serve whole documents again. Returns what it did, in words."""
    project = connected(settings, project_id, with_config=True)
    catch_up(Context(project, settings))
    with project.locked("round", wait=-1):
        context = Context(project, settings)
        if passages := set_up.stop_serving_passages(context):
            undo_our_changes(passages, context.client)
    return (
        f'Project {project_id} serves whole documents again. Press "Label All Tasks" there. The '
        "passages' labels are still learned, pre-filled and exported, so keep their project. To "
        f"go back: nextspan passages --project {project_id}"
    )


def _check_it_may_order(record: ProjectRecord) -> None:
    if record.paused:
        raise NextspanError(record.paused)
    if not record.connection.orders:
        raise NextspanError(
            "Passages are served in our order, which this project does not allow. "
            + record.notices.get("refused", 'Set its mode to "full" or "order".')
        )


def _is_connected(project: Project, settings: Settings) -> bool:
    """Whether a project is connected now, which its first round may not have found yet."""
    with project.locked("round", wait=-1):
        with contextlib.suppress(schedule.PostponedError):  # an earlier project had its id
            attach(Context(project, settings))
        record = ProjectRecord.of(project)
    return record.connection.backend is not None and not record.paused
