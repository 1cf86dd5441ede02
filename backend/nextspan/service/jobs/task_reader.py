"""Reading a task from Label Studio's API into the form that we store."""

import json
import zlib
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta

from nextspan.core import Json
from nextspan.labelstudio import Config, TaskText
from nextspan.labelstudio.results.annotations import (
    Annotation,
    annotation_of,
    predicted_in,
    version_of,
)
from nextspan.labelstudio.results.edits import Edit, as_carried, carried_over, without_slips
from nextspan.labelstudio.results.passthrough import shown_before, to_pass_on
from nextspan.service.store import Task

EPOCH, MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)
# This list also chooses the fields of the nested annotations.
FIELDS = (
    "id,data,created_at,overlap,predictions,annotations,"
    "result,was_cancelled,ground_truth,completed_by,lead_time,updated_at,updated_by,parent_prediction"
)

_TITLES, _LONGEST_TITLE = ("title", "name", "file", "filename", "file_name"), 120
Fetch = Callable[[Sequence[str]], tuple[str, ...] | None]  # a task's fields, with its files


def task_of(
    record: Json,
    before: Task | None,
    theirs: list[Json],
    config: Config,
    *,
    shown: str | None,
    fetch: Fetch,
    limit: int,
) -> Task:
    """Read a task. `theirs` are other models' predictions, and people saw the version `shown`."""
    created = (datetime.fromisoformat(record["created_at"]) - EPOCH) // MICROSECOND
    if not before or before.created not in (0, created):  # SQLite uses an id again
        before = Task(0, "", [])
    values = config.values_in(record["data"])
    address = "\n".join(values) if config.is_url and any(values) else None
    is_known = address and address == before.address and not before.left_out
    read = (before.contents or (before.text,)) if is_known else fetch(values)
    too_long = "too_long" if sum(map(len, read or ())) > limit else None
    contents, left_out = read or (), "unreadable_file" if read is None else too_long
    page = TaskText(config, [""] * len(values) if left_out else contents)
    theirs = sorted(theirs, key=lambda each: (version_of(each) != shown, each["id"]))
    first = shown_before(theirs, shown)
    results = to_pass_on(first, page) if first else []
    return Task(
        id=record["id"],
        text="" if left_out else page.text,
        annotations=_annotations(record, before, page, is_blank=bool(left_out)),
        left_out=left_out,
        address=address,
        predicted=predicted_in(theirs, page),
        contents=() if config.is_plain or left_out else tuple(contents),
        created=created,
        checksum=zlib.crc32(json.dumps(record["data"], sort_keys=True).encode()),
        passed_on=json.dumps([version_of(first), results]) if first and results else "",
        title=_title(record["data"]) if len(page.text) > _LONGEST_TITLE else "",
    )


def _title(data: object) -> str:
    fields = {key.lower(): value for key, value in data.items()} if isinstance(data, dict) else {}
    titles = (fields[key] for key in _TITLES if type(fields.get(key)) in (str, int))
    return " ".join(str(next(titles, "")).split())[:_LONGEST_TITLE]


def _annotations(record: Json, before: Task, page: TaskText, *, is_blank: bool) -> list[Annotation]:
    config, known = page.config, {each.id: each for each in before.annotations}
    contents = len(config.fields) * (not config.is_plain)
    # A config with another number of texts is no edit: each region stays on its own text.
    is_comparable = known and before.text and not is_blank and len(before.contents) == contents
    old = before.page(config) if is_comparable else page
    edit = Edit(old.text, page.text) if old.text != page.text else None
    found = []
    for given in sorted(record["annotations"], key=lambda each: each["id"]):
        last = known.get(given["id"])
        same = last if last and last.updated == given["updated_at"] else None
        rewritten = same.rewritten if same else None
        if last and last.rewritten is None and not edit and not config.is_plain:
            given = without_slips(given, last, page)
        if same and rewritten is not None:
            given = as_carried(given, same)
        if same and edit:
            given, rewritten = carried_over(given, rewritten or (), old, page, edit)
        new = annotation_of(given, page, record["predictions"], rewritten)
        # Where several are asked to label a task, a second annotation is no correction.
        is_import = new.imported and record.get("overlap", 1) == 1
        first = last if last and last.shown is not None else new
        found.append(
            new._replace(
                # Its prediction may since have been rewritten or deleted.
                shown=first.shown,
                is_shown_unsure=first.is_shown_unsure,
                copied=new.copied or bool(same and same.copied),
                provisional=new.ground_truth and is_import,
            )
        )
    return found
