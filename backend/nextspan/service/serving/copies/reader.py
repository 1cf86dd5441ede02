"""Reading a task of a project of ours as a passage of its document, as that is today.

Label Studio keeps a passage as it was served. We store the document's own words for it, with the
annotations carried over, and nothing of a passage whose words have left the documents.
"""

import json
import re
from collections.abc import Mapping
from functools import cached_property

from nextspan.core import Item, Json, Labels, Range
from nextspan.labelstudio import Config
from nextspan.labelstudio.passages.project import (
    AFTER,
    BEFORE,
    DOCUMENT,
    ITEM,
    LABELLED,
    START,
    TITLE,
)
from nextspan.labelstudio.passages.task_data import WITHDRAWN, Quote, passage_data
from nextspan.service.serving.copies.ids import is_passage_id, passage_id
from nextspan.service.store import Mirror, Task
from nextspan.service.store.tasks import NOWHERE
from nextspan.service.sync.task_reader import EPOCH, MICROSECOND, task_of

_SAME_CONTEXT = 90  # the similarity, out of 100, that another document needs to take a passage over
_WORD = re.compile(r"\w+")


class CopyReader:
    """The `Reader` of a project of ours. If `seeks_lost`, lost passages are looked for again."""

    def __init__(self, mirror: Mirror, documents: Mapping[int, Task], *, seeks_lost: bool = False):
        self._mirror = mirror
        self._config = mirror.record.config
        self._documents = documents
        self._seeks_lost = seeks_lost

    def __call__(self, remote: Json, before: Task | None, _: object = None) -> Task:
        data = remote["data"]
        remote = remote | {"annotations": _with_first_times(remote["annotations"], data)}
        quote = Quote.in_data(data, self._config.fields[0])
        as_served = self._read(remote, quote.text, before and _without_edits(before))
        if before and before.created != as_served.created:  # SQLite uses an id again
            before = None
        id = before.item.id if before and before.copy_of else self._new_id(data, quote)
        was_lost = bool(before and before.item.document == NOWHERE)
        place = self._place(quote, as_served, data, seeks=self._seeks_lost or not was_lost)
        if not place:
            return _lost(as_served, id, remote)

        document, (start, end) = place
        item = Item(id, document.id, start, end)
        text = document.text[start:end]
        task = as_served if text == quote.text else self._read(remote, text, as_served)
        wanted = passage_data(document.text, document.title, item, self._config.fields[0])
        return task._replace(
            title="",
            copy_of=item,
            is_outdated=any(data.get(key) != wanted[key] for key in (TITLE, BEFORE, AFTER)),
            has_removed_words=not {*_WORD.findall(quote.text)} <= {*_WORD.findall(text)},
        )

    def _read(self, remote: Json, text: str, before: Task | None) -> Task:
        return task_of(remote, before, self._config, fetch=lambda _: (text,), limit=len(text))

    def _new_id(self, data: Json, quote: Quote) -> int:
        """The id in a new task's data, unless it has none or another task has that id."""
        stated = str(data.get(ITEM))
        id = int(stated) if stated.isdecimal() else 0
        if not is_passage_id(id) or id in self._taken_ids:
            id = passage_id(_document_in(data), max(quote.start, 0), self._taken_ids)
        self._taken_ids.add(id)
        return id

    @cached_property
    def _taken_ids(self) -> set[int]:
        return {task.item.id for task in self._mirror.table.tasks.values()}

    def _place(
        self, quote: Quote, task: Task, data: Json, *, seeks: bool
    ) -> tuple[Task, Range] | None:
        """A passage's document and range. Only labels make it worth following through a change."""
        if document := self._documents.get(_document_in(data)):
            offsets = quote.unchanged_in(document.text)
            if not offsets and task.annotations:
                offsets = quote.edited_in(document.text)
            if offsets:
                return document, offsets
        for other in self._documents.values() if task.annotations and seeks else ():
            if offsets := quote.unchanged_in(other.text, _SAME_CONTEXT):
                return other, offsets
        return None


def as_record(task: Task, config: Config, *, renamed: bool = False) -> Json:
    """A stored passage as Label Studio would list it, for when its project has been deleted.

    If `renamed`, its labels and tags have their names of today.
    """
    page = task.page(config)
    annotations = [
        {
            "id": annotation.id,
            "result": annotation.results(page) if renamed else json.loads(annotation.result),
            "was_cancelled": annotation.skip,
            "ground_truth": annotation.ground_truth,
            "completed_by": int(annotation.annotator) if annotation.annotator.isdecimal() else None,
            "lead_time": annotation.seconds,
            "updated_at": annotation.updated,
        }
        for annotation in task.annotations
    ]
    item = task.item
    return {
        "id": task.id,
        "created_at": (EPOCH + task.created * MICROSECOND).isoformat(),
        "data": {config.fields[0].key: task.text, DOCUMENT: item.document, START: item.start},
        "annotations": annotations,
        "predictions": [],
    }


def _lost(task: Task, id: int, remote: Json) -> Task:
    """What we store of a passage whose words are in no document: none of those words."""
    has_quotes = any(record["result"] for record in remote["annotations"])
    is_withdrawn = task.text == WITHDRAWN
    return task._replace(
        text="",
        title="",
        annotations=[a._replace(labels=Labels(), result="[]") for a in task.annotations],
        copy_of=Item(id, NOWHERE, 0, 0),
        is_outdated=not task.has_labels and not is_withdrawn,
        has_removed_words=has_quotes or (task.has_labels and not is_withdrawn),
    )


def _without_edits(stored: Task) -> Task:
    """A stored passage without what carried it over to an edit. That is done anew each time."""
    annotations = [annotation._replace(rewritten=None) for annotation in stored.annotations]
    return stored._replace(text="", annotations=annotations)


def _document_in(data: Json) -> int:
    return data[DOCUMENT] if type(data.get(DOCUMENT)) is int else NOWHERE


def _with_first_times(annotations: list[Json], data: Json) -> list[Json]:
    """Annotations that we put back, with their first times. Those tell the labels then on offer."""
    times = data[LABELLED].split() if isinstance(data.get(LABELLED), str) else []
    dated = []
    for number, annotation in enumerate(sorted(annotations, key=lambda record: record["id"])):
        if times and annotation.get("updated_by", 0) is None:
            annotation = annotation | {"updated_at": times[min(number, len(times) - 1)]}
        dated.append(annotation)
    return dated
