"""Making a passage project, and making it anew with the labels of one that was deleted."""

from collections.abc import Mapping

from nextspan.core import Json, NextspanError, in_chunks
from nextspan.labelstudio.passages.project import ITEM, LABELLED, new_project, passage_config
from nextspan.labelstudio.passages.task_data import passage_data
from nextspan.service.serving.passages import project
from nextspan.service.serving.passages.reader import as_record
from nextspan.service.store import Mirror, Project, Task
from nextspan.service.sync import erase

_IMPORTED = 500  # labelled passages at once


def serve_passages(documents: Mirror, remote: Json) -> int:
    """Have passages served, and return their project's id. The caller holds the round's lock."""
    record = documents.record
    client = documents.client
    old = project.mirror_of(documents, record.passages) if record.passages else None
    if old and record.passages and project.follow(documents, old, record.passages):
        project.set_served(documents, record.passages, True)
        return old.project.id
    new = project.find_earlier(client, remote)  # of a run that was cut short
    if not new:
        xml = old.record.xml if old else passage_config(record.xml, record.config)
        new = client.project(client.create_project(new_project(remote, xml))["id"])
    if old:
        _put_back(old, documents.table.tasks, new["id"])
    project.link(documents, new)
    if old and old.project.folder != documents.project.store.project(new["id"]).folder:
        erase.one_folder(old.project, documents.settings)
    return int(new["id"])


def stop_serving_passages(documents: Mirror) -> Project | None:
    """Have whole documents served. Returns the passage project, if we are still connected to it."""
    link = documents.record.passages
    if not link:
        return None
    project.set_served(documents, link, False)
    passages = project.mirror_of(documents, link)
    return None if passages.record.has_ended else passages.project


def _as_imports(passages: Mirror, documents: Mapping[int, Task]) -> list[Json]:
    """The labelled passages as tasks that Label Studio can import, on today's words."""
    config = passages.record.config
    tasks = []
    for _, task in sorted(passages.table.tasks.items()):
        annotations = [annotation for annotation in task.annotations if not annotation.copied]
        if annotations and task.item.document in documents:
            document = documents[task.item.document]
            data = passage_data(document.text, document.title, task.item, config.fields[0])
            data[LABELLED] = " ".join(annotation.updated for annotation in annotations)
            record = as_record(task._replace(annotations=annotations), config, renamed=True)
            tasks.append({"data": data, "annotations": record["annotations"]})
    return tasks


def _put_back(old: Mirror, documents: Mapping[int, Task], new_id: int) -> None:
    """Import a deleted passage project's labelled tasks into its successor, each only once."""
    wanted = _as_imports(old, documents)

    def missing() -> list[Json]:
        pages = old.client.task_pages(new_id, "id,data,annotations")
        there = {task["data"].get(ITEM) for page in pages for task in page if task["annotations"]}
        return [task for task in wanted if task["data"][ITEM] not in there]

    for chunk in in_chunks(missing(), _IMPORTED, lambda _: 1):
        old.client.import_tasks(new_id, chunk)
    if missing():
        raise NextspanError(
            "Label Studio dropped some annotations, because its database was busy. Nothing is "
            "lost: run this again."
        )
