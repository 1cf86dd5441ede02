"""Making a project of our own, and making it anew with the labels of one that was deleted."""

from collections.abc import Mapping

from nextspan.core import Json, NextspanError, in_chunks
from nextspan.labelstudio.passages.project import ITEM, LABELLED, Kind, passage_config
from nextspan.labelstudio.passages.task_data import passage_data
from nextspan.service.serving.copies import links
from nextspan.service.serving.copies.reader import as_record
from nextspan.service.store import Mirror, Task
from nextspan.service.sync import erase

_IMPORTED = 500  # labelled copies at once


def make_project(documents: Mirror, remote: Json, kind: Kind, deleted: Mirror | None) -> int:
    """Make and link a project, and return its id. The caller holds the round's lock."""
    record = documents.record
    client = documents.client
    new = links.find_earlier(client, remote).get(kind.name)  # of a run that was cut short
    if not new:
        xml = (
            deleted.record.xml if deleted else passage_config(record.xml, record.config, None, kind)
        )
        new = client.project(client.create_project(kind.new_project(remote, xml))["id"])
    if deleted:
        _put_back(deleted, documents.table.tasks, new["id"])
    links.link(documents, new, kind)
    if deleted and deleted.project.folder != documents.project.store.project(new["id"]).folder:
        erase.one_folder(deleted.project, documents.settings)
    return int(new["id"])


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
