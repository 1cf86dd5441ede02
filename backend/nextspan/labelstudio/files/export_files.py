"""The files that Label Studio exports: JSON, JSON-MIN and CSV, and the `completions` of old."""

from collections.abc import Iterable
from typing import Any

from nextspan.core import Document, Example, Json, NextspanError
from nextspan.formats.fields import text_field, value_of
from nextspan.formats.source import Source, at
from nextspan.formats.texts import is_task
from nextspan.formats.tool_exports import Placed
from nextspan.labelstudio.config.parsing import KINDS, Config, is_address
from nextspan.labelstudio.files.inferred_config import config_of, field_of, regions_of
from nextspan.labelstudio.results.annotations import (
    annotation_of,
    effective,
    example_of,
    listed,
    predicted_in,
)
from nextspan.labelstudio.results.task_text import TaskText

_OF_AN_ANNOTATION = {"annotation_id", "annotator", "created_at", "updated_at", "lead_time"}


def tasks_in(records: Iterable[Placed]) -> list[tuple[str, Json]] | None:
    """Convert an export's records to tasks in the full JSON form; `None` for other records."""
    placed = [(place, record) for place, record in records if isinstance(record, dict)]
    if not any(
        is_task(entry) or _is_stored(entry) or "annotation_id" in entry for _, entry in placed
    ):
        return None
    tasks: dict[object, tuple[str, Json]] = {}
    for number, (place, record) in enumerate(placed):
        if _is_stored(record):
            task = record["task"]
            key = f"task {record['task'].get('id', place)}"
            same = tasks.setdefault(key, (place, task | {"annotations": []}))[1]
            same["annotations"].append({k: v for k, v in record.items() if k != "task"})
        elif is_task(record):
            annotations = listed(record.get("annotations") or record.get("completions"))
            tasks[number] = place, record | {"annotations": annotations}
        else:  # a row for each annotation
            task = _unflattened(record)
            key = f"{record['id']} {task['data'].get('text')}" if "id" in record else f"#{number}"
            same = tasks.setdefault(key, (place, task | {"annotations": []}))[1]
            same["annotations"] += task["annotations"]
    return [*tasks.values()]


def field_in(records: list[Json], field: str | None) -> str:
    """Which field holds the text, whether or not these are Label Studio's tasks."""
    tasks = tasks_in(("", record) for record in records)
    return field_of([task for _, task in tasks], field) if tasks else text_field(records, field)


def examples_in(
    records: list[Placed], source: Source, field: str | None, labels_tag: str | None = None
) -> list[Example] | None:
    """The labelled tasks, by the live loop's rules; `None` if these are not Label Studio's."""
    tasks = tasks_in(records)
    if tasks is None:
        return None
    source.leave_out("rows that are no task", sum(not isinstance(r, dict) for _, r in records))
    return [*labelled_in(tasks, source, field, labels_tag).values()]


def labelled_in(
    tasks: list[tuple[str, Json]], source: Source, field: str | None, labels_tag: str | None
) -> dict[int, Example]:
    """The labelled tasks as examples, keyed by their place in `tasks`."""
    config = config_of([task for _, task in tasks], field, labels_tag)
    examples = {}
    for number, (place, task) in enumerate(tasks):
        with at(place):
            if example := _example(task, config, source):
                examples[number] = example
    return examples


def names_in(tasks: Iterable[Json]) -> dict[str, str]:
    """Annotators' addresses by id, which some exports have."""
    people = (
        annotation.get("completed_by") for task in tasks for annotation in task["annotations"]
    )
    return {
        str(p.get("id")): str(p["email"]) for p in people if isinstance(p, dict) and "email" in p
    }


def _example(task: Json, config: Config, source: Source) -> Example | None:
    records = task["annotations"]
    values = [value_of(task["data"], f.key) for f in config.fields]
    if not any(isinstance(value, str if config.is_plain else str | list) for value in values):
        source.leave_out("tasks with no text")
        return None
    if regions_of(records) and any(is_address(str(value)) for value in values):
        raise NextspanError(
            "the task holds only a file's address, and not the text that was labelled. Put each "
            "file's text in its task, or use the labelled.jsonl of `nextspan export`"
        )
    data = {field.key: value for field, value in zip(config.fields, values, strict=True)}
    page = TaskText(config, config.values_in(data))
    read = [annotation_of(record, page) for record in records]
    if any(annotation.unreadable for annotation in read):
        in_html = "" if config.is_plain else ", or a place that its page has"
        raise NextspanError(f'a span needs whole numbers for "start" and "end"{in_html}')
    counted = effective(read)
    if not counted:
        copied = any(annotation.copied for annotation in read)
        source.leave_out("copies of predictions" if copied else "tasks that are not labelled")
        return None
    if any(span.end > len(page.text) for annotation in counted for span in annotation.labels.spans):
        key = config.fields[0].key
        raise NextspanError(f"a span ends after the text in {key!r}. Choose another with --field")
    earlier = sum(not annotation.skip for annotation in read) - len(counted)
    source.leave_out("a person's earlier annotations of a task", earlier)
    misplaced = sum(annotation.misplaced for annotation in counted)
    source.leave_out("spans whose offsets disagree with their own text", misplaced)
    source.leave_out(
        "regions without a label", sum(annotation.unlabelled for annotation in counted)
    )
    source.leave_out(
        "spans of other tags or texts", sum(n for a in counted for n in a.elsewhere.values())
    )
    noted = (region.get("meta") for region in regions_of(records))
    source.leave_out(
        "notes in regions' meta, which may be ids. Only a per-region TextArea's are read",
        sum(isinstance(meta, dict) and bool(meta.get("text")) for meta in noted),
    )
    predicted = predicted_in(task.get("predictions"), page)
    document = Document.from_text(page.text)
    layers = config.layers if len(config.controls) > 1 or not config.is_plain else ()
    return example_of(counted, document, predicted=predicted, layers=layers)


def _is_stored(record: Json) -> bool:
    """Whether a record is from a target storage: an annotation with its task inside."""
    return "result" in record and isinstance(record.get("task"), dict) and is_task(record["task"])


def _unflattened(row: Json) -> Json:
    """Convert a row of JSON-MIN or CSV, with each tag's values under its name, to a task."""
    tags = {name: value for name, value in row.items() if _are_regions(value)}
    result = [
        {"from_name": name, "type": _kind_of(v), "value": v}
        for name, values in tags.items()
        for v in values
    ]
    annotation = {name: row.get(name) or None for name in ("updated_at", "lead_time")}
    annotation |= {"completed_by": row.get("annotator"), "result": result}
    data = {k: v for k, v in row.items() if k not in tags and k not in _OF_AN_ANNOTATION}
    return {"data": data, "annotations": [annotation] if row.get("annotation_id") else []}


def _kind_of(value: Json) -> str:
    usual = "textarea" if isinstance(value.get("text"), list) else "labels"
    return next((kind for kind in (*KINDS, "choices") if kind in value), usual)


def _are_regions(value: Any) -> bool:
    return bool(listed(value)) and all(isinstance(v, dict) and "start" in v for v in value)
