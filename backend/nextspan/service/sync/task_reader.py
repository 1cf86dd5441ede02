"""Reading a task from Label Studio's API into the form that we store."""

import json
import zlib
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta

from nextspan.core import Json, Range
from nextspan.formats.pages import pages_in
from nextspan.labelstudio import Config, PredictionIndex, TaskText
from nextspan.labelstudio.results.annotations import (
    Annotation,
    annotation_of,
    predicted_in,
    version_of,
)
from nextspan.labelstudio.results.changes import with_changes_told
from nextspan.labelstudio.results.edits import Edit, as_carried, carried_over, without_slips
from nextspan.labelstudio.results.passthrough import shown_before, to_pass_on
from nextspan.service.store import Mirror, Task
from nextspan.service.store.project_record import Period

EPOCH = datetime.fromtimestamp(0, UTC)
MICROSECOND = timedelta(microseconds=1)
# This list also chooses the fields of the nested annotations.
FIELDS = (
    "id,data,created_at,overlap,predictions,annotations,"
    "result,was_cancelled,ground_truth,completed_by,lead_time,updated_at,updated_by,parent_prediction"
)

_TITLE_KEYS = ("title", "name", "file", "filename", "file_name")
_LONGEST_TITLE = 120

# Reads a task from the API, given what was stored under its id and the index of our predictions.
Reader = Callable[[Json, Task | None, PredictionIndex], Task]
Fetch = Callable[[Sequence[str]], tuple[str, ...] | None]  # a task's fields, with its files


def reader_of_users_tasks(mirror: Mirror) -> Reader:
    record = mirror.record
    config = record.config
    limit = mirror.settings.max_task_characters

    def read(remote: Json, before: Task | None, index: PredictionIndex) -> Task:
        return task_of(
            remote,
            before,
            config,
            fetch=lambda values: mirror.client.contents(mirror.project.id, config, values, limit),
            limit=limit,
            theirs=[row for row in remote["predictions"] if not index.owns(row)],
            shown=record.connection.shown_before,
            served_elsewhere=record.served_elsewhere,
        )

    return read


def task_of(
    remote: Json,
    before: Task | None,
    config: Config,
    *,
    fetch: Fetch,
    limit: int,
    theirs: Sequence[Json] = (),
    shown: str | None = None,
    served_elsewhere: Sequence[Period] = (),
) -> Task:
    """Read a task. `theirs` are other models' predictions, and people saw the version `shown`."""
    created = (datetime.fromisoformat(remote["created_at"]) - EPOCH) // MICROSECOND
    if not before or before.created not in (0, created):  # SQLite uses an id again
        before = Task(0, "", [])
    values = config.values_in(remote["data"])
    address = "\n".join(values) if config.is_url and any(values) else None
    is_known_file = address and address == before.address and not before.left_out
    contents = (before.contents or (before.text,)) if is_known_file else fetch(values)
    left_out = None
    if contents is None:
        left_out = "unreadable_file"
    elif sum(map(len, contents)) > limit:
        left_out = "too_long"
    if left_out or contents is None:
        contents = [""] * len(values)
    page = TaskText(config, contents)

    theirs = sorted(theirs, key=lambda row: (version_of(row) != shown, row["id"]))
    seen = shown_before(theirs, shown)
    to_show = to_pass_on(seen, page) if seen else []
    # A config with another number of texts is no edit: each region stays on its own text.
    has_same_fields = len(before.contents) == (0 if config.is_plain else len(config.fields))
    is_comparable = before.annotations and before.text and not left_out and has_same_fields
    old_page = before.page(config) if is_comparable else page
    return Task(
        id=remote["id"],
        text="" if left_out else page.text,
        annotations=_annotations(remote, before, old_page, page, served_elsewhere),
        left_out=left_out,
        address=address,
        predicted=predicted_in(theirs, page),
        contents=() if config.is_plain or left_out else tuple(contents),
        created=created,
        checksum=zlib.crc32(json.dumps(remote["data"], sort_keys=True).encode()),
        passed_on=json.dumps([version_of(seen), to_show]) if seen and to_show else "",
        title=_title(remote["data"]) if len(page.text) > _LONGEST_TITLE else "",
        pages=pages_in(remote["data"], page.text) if config.is_plain else (),
    )


def _title(data: object) -> str:
    fields = {key.lower(): value for key, value in data.items()} if isinstance(data, dict) else {}
    titles = (fields[key] for key in _TITLE_KEYS if type(fields.get(key)) in (str, int))
    return " ".join(str(next(titles, "")).split())[:_LONGEST_TITLE]


def _annotations(
    remote: Json,
    before: Task,
    old_page: TaskText,
    page: TaskText,
    served_elsewhere: Sequence[Period],
) -> list[Annotation]:
    """A task's annotations. Those that we knew follow any edit from the old page to the new."""
    known = {annotation.id: annotation for annotation in before.annotations}
    edit = Edit(old_page.text, page.text) if old_page.text != page.text else None

    def moved(offsets: Range) -> Range | None:
        start, end, has_same_words = edit.moved(*offsets) if edit else (*offsets, True)
        return (start, end) if has_same_words else None

    annotations = []
    for record in sorted(remote["annotations"], key=lambda record: record["id"]):
        last = known.get(record["id"])
        unchanged = last if last and last.updated == record["updated_at"] else None
        rewritten = unchanged.rewritten if unchanged else None
        if last and last.rewritten is None and not edit and not page.config.is_plain:
            record = without_slips(record, last, page)
        if unchanged and rewritten is not None:
            record = as_carried(record, unchanged)
        if unchanged and edit:
            record, rewritten = carried_over(record, rewritten or (), old_page, page, edit)
        annotation = annotation_of(record, page, remote["predictions"], rewritten)
        # Its prediction may have been rewritten or deleted since we first read it.
        first = last if last and last.shown is not None else annotation
        # Where several are asked to label a task, a second annotation is no correction.
        is_import = annotation.imported and remote.get("overlap", 1) == 1
        annotation = annotation._replace(
            shown=first.shown,
            is_shown_unsure=first.is_shown_unsure,
            copied=annotation.copied or bool(unchanged and unchanged.copied),
            provisional=annotation.ground_truth and is_import,
        )
        made = record.get("created_at") or annotation.updated
        if any(period.has(made) for period in served_elsewhere):
            if (annotation.imported and not annotation.copied) or (last and last.came_with_task):
                annotation = annotation._replace(came_with_task=True)
            else:
                rows = remote["predictions"]
                annotation = with_changes_told(annotation, record, page, rows, unchanged, moved)
        annotations.append(annotation)
    return annotations
