"""The files that Label Studio exports: JSON, JSON-MIN and CSV, and the `completions` of old."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from nextspan.errors import NextspanError
from nextspan.files import Json
from nextspan.labelstudio.results import (
    annotation_of,
    example_of,
    is_labels,
    listed,
    predicted_in,
    spans_in,
    voices,
)
from nextspan.text.document import Document
from nextspan.text.reading.fields import flattened, text_field, value_of
from nextspan.text.reading.source import Source, at
from nextspan.text.reading.texts import is_task
from nextspan.text.reading.tools import Placed
from nextspan.text.spans import Example

_OF_AN_ANNOTATION = {"annotation_id", "annotator", "created_at", "updated_at", "lead_time"}
_ADDRESS = re.compile(r"(?:\w[\w+-]*://|/data/|/storage-data/|upload/)\S+")
_OTHER_FORMS = {
    "taxonomy": "<Taxonomy>",
    "hypertextlabels": "<HyperText>",
    "paragraphlabels": "<Paragraphs>",
}


def tasks_in(records: Iterable[Placed]) -> list[tuple[str, Json]] | None:
    """In the full JSON form; `None` if these are not Label Studio's."""
    placed = [(place, record) for place, record in records if isinstance(record, dict)]
    if not any(is_task(record) or "annotation_id" in record for _, record in placed):
        return None
    tasks: dict[object, tuple[str, Json]] = {}
    for number, (place, record) in enumerate(placed):
        if is_task(record):
            found = listed(record.get("annotations") or record.get("completions"))
            tasks[number] = place, record | {"annotations": found}
        else:  # a row for each annotation
            task = _unflattened(record)
            key = (str(record["id"]), str(task["data"].get("text"))) if "id" in record else number
            same = tasks.setdefault(key, (place, task | {"annotations": []}))[1]
            same["annotations"] += task["annotations"]
    return [*tasks.values()]


def field_in(records: list[Json], field: str | None) -> str:
    """Which field holds the text, whether or not these are Label Studio's tasks."""
    tasks = tasks_in(("", record) for record in records)
    return _field_of((task for _, task in tasks), field) if tasks else text_field(records, field)


def _field_of(tasks: Iterable[Json], field: str | None) -> str:
    """The one with which the regions' own text agrees, or else the one that they name."""
    data, agreed, named, quotes = [], Counter[str](), Counter[str](), 0
    for task in tasks:
        data.append(task["data"])
        texts = {name: text for name, text in flattened(task["data"]) if isinstance(text, str)}
        for region in regions_of(task["annotations"] + listed(task.get("predictions"))):
            named.update(name for name in texts if name == region.get("to_name"))
            value: Any = region.get("value")
            if (spans := spans_in(value)) and isinstance(value.get("text"), str):
                quotes, (start, end, *_) = quotes + 1, spans[0]
                agreed.update(n for n, text in texts.items() if text[start:end] == value["text"])
    if not field and (agreed or named):
        return max(agreed or named, key=lambda name: (agreed[name], named[name], name == "text"))
    chosen = text_field(data, field)
    if agreed and 2 * agreed[chosen] < max(agreed.values()):
        better = agreed.most_common(1)[0][0]
        raise NextspanError(f"the spans quote {better!r}, not {chosen!r}. Leave out --field")
    return chosen


def regions_of(annotations: Iterable[Json]) -> list[Json]:
    return [r for each in annotations for r in listed(each.get("result")) if is_labels(r)]


def examples_in(
    records: list[Placed], source: Source, field: str | None, labels_tag: str | None = None
) -> list[Example] | None:
    """The labelled tasks, by the live loop's rules; `None` if these are not Label Studio's."""
    if (tasks := tasks_in(records)) is None:
        return None
    source.leave_out("rows that are no task", sum(not isinstance(r, dict) for _, r in records))
    return [*labelled_in(tasks, source, field, labels_tag).values()]


def labelled_in(
    tasks: list[tuple[str, Json]], source: Source, field: str | None, labels_tag: str | None
) -> dict[int, Example]:
    """By place among the tasks."""
    field, examples = _field_of((task for _, task in tasks), field), {}
    for number, (place, task) in enumerate(tasks):
        with at(place):
            if example := _example(task, field, labels_tag, source):
                examples[number] = example
    return examples


def names_in(tasks: Iterable[Json]) -> dict[str, str]:
    """Annotators' addresses by id, which some exports have."""
    people = (each.get("completed_by") for task in tasks for each in task["annotations"])
    return {
        str(p.get("id")): str(p["email"]) for p in people if isinstance(p, dict) and "email" in p
    }


def _example(task: Json, field: str, labels_tag: str | None, source: Source) -> Example | None:
    text, records = value_of(task["data"], field), task["annotations"]
    for region in (r for each in records for r in listed(each.get("result"))):
        value, kind = region.get("value"), str(region.get("type"))
        keys = value.keys() if isinstance(value, dict) else ()
        if "start" in keys and (kind in _OTHER_FORMS or "startOffset" in keys):
            form = _OTHER_FORMS.get(kind, "<HyperText>")
            raise NextspanError(f"its spans are of {form}. Only <Labels> on <Text> can be read")
    regions = regions_of(records)
    names = sorted({str(region.get("from_name")) for region in regions})
    if len(names) > 1 and not labels_tag:
        raise NextspanError(
            f"it has spans of several <Labels> tags ({', '.join(names)}), and one is learned at "
            f"a time. Choose it, as in NEXTSPAN_LABELS_TAG={names[0]}"
        )
    if not isinstance(text, str):
        source.leave_out("tasks with no text")
        return None
    if regions and _ADDRESS.fullmatch(text.strip()):
        raise NextspanError(
            "the task holds only a file's address, and not the text that was labelled. Put each "
            "file's text in its task, or use the labelled.jsonl of `nextspan export`"
        )
    targets = {str(region.get("to_name")) for region in regions}
    others = targets - {field} if field in targets else ()
    if len(targets) > 1 and not others:
        raise NextspanError(f"it has spans on several texts ({', '.join(sorted(targets))})")
    tag = labels_tag or next(iter(names), "")
    read = [annotation_of(each, tag, text, other_texts=others) for each in records]
    if any(each.unreadable for each in read):
        raise NextspanError('a span needs "labels", and whole numbers for "start" and "end"')
    if not (heard := voices(read)):
        copied = any(each.copied for each in read)
        source.leave_out("copies of predictions" if copied else "tasks that are not labelled")
        return None
    if any(span.end > len(text) for each in heard for span in each.spans):
        raise NextspanError(f"a span ends after the text in {field!r}. Choose another with --field")
    earlier = sum(not each.skip for each in read) - len(heard)
    source.leave_out("a person's earlier annotations of a task", earlier)
    misplaced = sum(len(each.misplaced) for each in heard)
    source.leave_out("spans whose offsets disagree with their own text", misplaced)
    source.leave_out("spans of other tags or texts", sum(sum(a.elsewhere.values()) for a in heard))
    predicted = predicted_in(task.get("predictions"), tag or None, text, others)
    return example_of(heard, Document.from_text(text), predicted=predicted)


def _unflattened(row: Json) -> Json:
    """JSON-MIN and CSV give each tag's values under its name, beside the task's data."""
    tags = {name: value for name, value in row.items() if _are_regions(value)}
    result = [
        {"from_name": name, "type": next((k for k in _OTHER_FORMS if k in v), "labels"), "value": v}
        for name, values in tags.items()
        for v in values
    ]
    annotation = {name: row.get(name) or None for name in ("updated_at", "lead_time")}
    annotation |= {"completed_by": row.get("annotator"), "result": result}
    data = {k: v for k, v in row.items() if k not in tags and k not in _OF_AN_ANNOTATION}
    return {"data": data, "annotations": [annotation] if row.get("annotation_id") else []}


def _are_regions(value: Any) -> bool:
    return bool(listed(value)) and all(isinstance(v, dict) and "start" in v for v in value)
