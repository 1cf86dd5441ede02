"""`nextspan passages`: making a project's passage project, or making it anew with its labels."""

import contextlib

from nextspan.core import RELATIONS, Json, NextspanError, in_chunks
from nextspan.labelstudio import LabelStudio
from nextspan.labelstudio.passages.project import (
    DOCUMENT,
    LABELLED,
    START,
    documents_of,
    new_project,
    passage_config,
    tags_left_out,
)
from nextspan.labelstudio.passages.task_data import passage_data
from nextspan.service.commands.connect import connect, connect_passages
from nextspan.service.jobs import erase, passage_project
from nextspan.service.jobs.attach import attach
from nextspan.service.jobs.passage_reader import as_record
from nextspan.service.jobs.reading import catch_up
from nextspan.service.store import (
    Context,
    Project,
    ProjectRecord,
    Sample,
    held_out,
    recovery,
    schedule,
    studios,
)
from nextspan.settings import Settings

_IMPORTED = 500  # labelled passages at once


def make_passage_project(settings: Settings, project_id: int) -> str:
    """Make and connect the passage project, unless it is there. Returns what it did, in words."""
    id = _passage_project(settings, project_id)
    record = ProjectRecord.of(studios.project_for(settings, project_id))
    address = settings.label_studio_public_url or settings.label_studio_url
    said = [
        f"The passages are in project {id}: {address}/projects/{id}/data",
        'Press "Label All Tasks" there. Passages appear as the tagger chooses them, and the '
        "documents are pre-filled with their labels.",
    ]
    if names := tags_left_out(record.xml, record.config):
        said.append(f"Passages do not ask for {', '.join(names)}. Answer those in the documents.")
    if any(each.name == RELATIONS for each in record.config.fact_types):
        said.append("A relation between two passages can only be drawn in the document.")
    return "\n".join(said)


def _passage_project(settings: Settings, project_id: int) -> int:
    """The id of a project's passage project, which is made and connected if need be."""
    recovery.repair(project := studios.project_for(settings, project_id))
    if not project.exists() or not _is_served(project, settings):
        connect(settings, project_id, None)
    with project.locked("round", wait=-1):
        remote, record = attach(context := Context(project, settings)), context.record
        if record.paused:
            raise NextspanError(record.paused)
        if not record.connection.orders:
            raise NextspanError(
                "Passages are served in our order, which this project does not allow. "
                + record.notices.get("refused", 'Set its mode to "full" or "order".')
            )
        is_lost = bool(context.passages) and not passage_project.follow(context)
    if is_lost:
        catch_up(context)  # so that its labels are put back on today's words

    with project.locked("round", wait=-1):
        context, old = Context(project, settings), context.passages
        if is_lost or not old:
            new = _found(context.client, remote) or _created(context, remote)
            if old:
                _put_back(context, new["id"])
            passage_project.link(project, project.store.project(new["id"]), new)
            if old and old.record.documents_project == project.id and old.project.id != new["id"]:
                erase.everything(old.project, settings)
        passages = Context(project, settings).projects[-1].project
    connect_passages(project, passages, settings, record.connection.url)
    return passages.id


def _is_served(project: Project, settings: Settings) -> bool:
    """Whether a project is connected now, which its first round may not have found yet."""
    with project.locked("round", wait=-1):
        with contextlib.suppress(schedule.PostponedError):  # an earlier project had its id
            attach(Context(project, settings))
        record = ProjectRecord.of(project)
    return record.connection.backend is not None and not record.paused


def _found(client: LabelStudio, documents: Json) -> Json | None:
    """A passage project that an earlier run made, and of which we have no record."""
    wanted = documents["id"], documents["created_at"]
    found = (each for each in client.projects("id,description") if documents_of(each) == wanted)
    return next((client.project(each["id"]) for each in found), None)


def _created(context: Context, documents: Json) -> Json:
    record, old = context.record, context.passages
    xml = old.record.xml if old else passage_config(record.xml, record.config)
    made = context.client.create_project(new_project(documents, xml))
    return context.client.project(made["id"])


def _put_back(context: Context, project: int) -> None:
    """Import a deleted passage project's labelled tasks into its successor, each only once."""
    client, config = context.client, context.projects[-1].record.config
    passages = context.load_data(with_pool=False).passages
    assert passages
    documents, wanted = passages.documents, {}
    for task in (*passages.tasks.values(), *passages.superseded):
        own = task._replace(annotations=[each for each in task.annotations if not each.copied])
        if own.annotations:
            document = documents[task.place.task]
            data = passage_data(document.text, document.title, task.place, config.fields[0])
            data[LABELLED] = max(each.updated for each in own.annotations)
            answers = as_record(own, config)["annotations"]
            wanted[task.place[:2]] = task.id, {"data": data, "annotations": answers}

    def present() -> dict[tuple[int, int], int]:
        found = {}
        for page in client.task_pages(project, "id,data,annotations"):
            for each in page:
                if each["annotations"]:
                    found[each["data"].get(DOCUMENT), each["data"].get(START)] = each["id"]
        return found

    missing = sorted(wanted.keys() - present().keys())
    for some in in_chunks(missing, _IMPORTED, lambda _: 1):
        client.call("POST", f"/api/projects/{project}/import", [wanted[key][1] for key in some])
    if wanted.keys() - (there := present()).keys():
        raise NextspanError(
            "Label Studio dropped some annotations, because its database was busy. Nothing is "
            "lost: run this again."
        )
    ids = {old: there[key] for key, (old, _) in wanted.items()}
    with context.project.db.transaction(write=True):
        (sample := Sample.of(context.project)).forget(passages.tasks.keys() - ids.keys())
        sample.renumber(ids)
        sample.save(context.project)
        held_out.renumber(context.project, ids)
