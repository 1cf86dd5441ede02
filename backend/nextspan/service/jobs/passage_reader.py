"""Reading a passage project's task as a range of its document, as that is today.

Label Studio keeps a passage as it was served. We store the document's own words for it, with the
annotations carried over, and nothing of a passage whose words have left the documents.
"""

from collections.abc import Mapping

from nextspan.core import Item, Json, Labels
from nextspan.labelstudio import Config
from nextspan.labelstudio.passages.project import AFTER, BEFORE, DOCUMENT, LABELLED, START, TITLE
from nextspan.labelstudio.passages.task_data import Quote, passage_data
from nextspan.service.jobs.task_reader import EPOCH, MICROSECOND, task_of
from nextspan.service.store import Task

_SAME_CONTEXT = 90  # the similarity, out of 100, that another document needs to take a passage over


def passage_of(
    record: Json,
    before: Task | None,
    documents: Mapping[int, Task],
    config: Config,
    *,
    search: bool,
) -> Task:
    """Read a passage. With `search`, one whose document is gone is sought in all the others."""

    def read(text: str, earlier: Task | None) -> Task:
        return task_of(
            record, earlier, [], config, shown=None, fetch=lambda _: (text,), limit=len(text)
        )

    data, field = record["data"], config.fields[0]
    record = record | {"annotations": [_dated(each, data) for each in record["annotations"]]}
    quote = Quote.in_data(data, field)
    if before:  # what is stored may be carried over to an edit already
        answers = [each._replace(rewritten=None) for each in before.annotations]
        before = before._replace(text="", annotations=answers)
    task = read(quote.text, before)
    own = data[DOCUMENT] if type(data.get(DOCUMENT)) is int else 0
    item = _place(quote, documents.get(own), is_labelled=bool(task.annotations))
    if not item and task.annotations and search:
        found = (
            (id, quote.unchanged_in(each.text, _SAME_CONTEXT)) for id, each in documents.items()
        )
        item = next((Item(id, *place) for id, place in found if place), None)
    if not item:
        blank = [each._replace(labels=Labels(), result="[]") for each in task.annotations]
        return task._replace(text="", annotations=blank, title="")
    document = documents[item.task]
    if (text := document.text[item.start : item.end]) != quote.text:
        task = read(text, task)
    wanted = passage_data(document.text, document.title, item, field)
    is_outdated = any(data.get(key) != wanted[key] for key in (TITLE, BEFORE, AFTER))
    return task._replace(source=item, title="", is_outdated=is_outdated and not task.annotations)


def as_record(task: Task, config: Config) -> Json:
    """A stored passage as Label Studio would list it, for when its project has been deleted."""
    assert task.source
    annotations = [
        {
            "id": each.id,
            "result": each.results(task.page(config)),
            "was_cancelled": each.skip,
            "ground_truth": each.ground_truth,
            "completed_by": int(each.annotator) if each.annotator.isdecimal() else None,
            "lead_time": each.seconds,
            "updated_at": each.updated,
        }
        for each in task.annotations
    ]
    return {
        "id": task.id,
        "created_at": (EPOCH + task.created * MICROSECOND).isoformat(),
        "data": {
            config.fields[0].key: task.text,
            DOCUMENT: task.source.task,
            START: task.source.start,
        },
        "annotations": annotations,
        "predictions": [],
    }


def _place(quote: Quote, document: Task | None, *, is_labelled: bool) -> Item | None:
    """A passage's place. If its own words were edited, only labels make it worth following."""
    if not document:
        return None
    found = quote.unchanged_in(document.text) or (is_labelled and quote.edited_in(document.text))
    return Item(document.id, *found) if found else None


def _dated(annotation: Json, data: Json) -> Json:
    """An annotation that we put back has its first time, which tells the labels then on offer."""
    is_restored = isinstance(data.get(LABELLED), str) and annotation.get("updated_by", 0) is None
    return annotation | {"updated_at": data[LABELLED]} if is_restored else annotation
