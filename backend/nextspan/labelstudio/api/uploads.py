"""Imports that lost their annotations and predictions, and putting those back.

On SQLite, Label Studio tries an import again if anything else wrote meanwhile, and then keeps only
the tasks. It also keeps the uploaded file, so the loss can be noticed and undone.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from itertools import chain, islice
from typing import NamedTuple
from urllib.parse import quote

from nextspan.core import Json
from nextspan.labelstudio.api.client import PAGE, LabelStudio, condition
from nextspan.labelstudio.config.parsing import Config
from nextspan.labelstudio.results.annotations import listed, version_of

_LARGEST = 2**28  # characters; Label Studio takes no larger upload
_SAMPLE = 50
_KINDS = ("annotations", "predictions")


class Missing(NamedTuple):
    """What an upload has and its tasks lack, each with its task's id under `task`."""

    annotations: list[Json]
    predictions: list[Json]
    given: int  # all of both kinds in the upload


def uploads_since(client: LabelStudio, project: int, since: datetime) -> Iterator[str]:
    """The names of the JSON files from which tasks were made after that time."""
    newer = condition("created_at", "greater", since), condition("file_upload", "contains", ".json")
    page = next(client.task_pages(project, "id,file_upload", *newer, size=1), [])
    while page:
        yield (name := page[0]["file_upload"])
        others = *newer, condition("file_upload", "not_contains", name)
        later = client.task_pages(project, "id,file_upload", *others, after=page[0]["id"], size=1)
        page = next(later, [])


def has_tasks(client: LabelStudio, project: int, name: str) -> bool:
    return any(client.task_pages(project, "id", condition("file_upload", "contains", name), size=1))


def dropped_from(client: LabelStudio, project: int, config: Config, name: str) -> int:
    """How many annotations and predictions the import dropped.

    It drops all or none, so the first tasks mostly tell. If a few are missing, people deleted them.
    """
    for limit in (_SAMPLE, None):
        missing = missing_from(client, project, config, name, limit)
        count = len(missing.annotations) + len(missing.predictions)
        if missing.given and 2 * count <= missing.given:
            return 0
    return count


def missing_from(
    client: LabelStudio, project: int, config: Config, name: str, limit: int | None = None
) -> Missing:
    """Compare an uploaded file with the tasks made from it, or with the first `limit` of them."""
    content = client.file_text(project, f"/data/upload/{project}/{quote(name)}", _LARGEST) or ""
    try:
        uploaded = json.loads(content) if any(f'"{kind}"' in content for kind in _KINDS) else []
    except ValueError:
        uploaded = []
    records = listed(uploaded if isinstance(uploaded, list) else [uploaded])
    by_text = defaultdict(list)
    missing = Missing([], [], 0)
    fields = "id,data,annotations,predictions,result"
    of_it = condition("file_upload", "contains", name)
    pages = client.task_pages(project, fields, of_it, size=limit or PAGE)
    for task in islice(chain.from_iterable(pages), limit if records else 0):
        by_text[config.values_in(task["data"])].append(task)
    for record in records:
        if same := by_text[config.values_in(record.get("data"))]:  # unless it was deleted or edited
            task = same.pop(0)
            for kind, lacking in zip(_KINDS, missing[:2], strict=True):
                there = [stored["result"] for stored in task[kind]]
                for wanted in (one for one in listed(record.get(kind)) if "result" in one):
                    missing = missing._replace(given=missing.given + 1)
                    if wanted["result"] in there:
                        there.remove(wanted["result"])
                    else:
                        lacking.append(wanted | {"task": task["id"]})
    return missing


def put_back(client: LabelStudio, project: int, missing: Missing) -> Iterator[None]:
    """Add what is missing, as the import would have. Yields after each one."""
    members = {key: u["id"] for u in client.get("/api/users/") for key in (u["id"], u["email"])}
    for annotation in missing.annotations:
        person = annotation.get("completed_by")
        person = person.get("email") if isinstance(person, dict) else person
        body = {"result": annotation["result"], "lead_time": annotation.get("lead_time")}
        body |= {flag: bool(annotation.get(flag)) for flag in ("was_cancelled", "ground_truth")}
        body |= {"completed_by": members[person]} if person in members else {}
        client.call("POST", f"/api/tasks/{annotation['task']}/annotations/", body)
        yield
    for annotation in missing.predictions:
        body = {
            name: annotation[name] for name in ("task", "result", "score") if name in annotation
        }
        client.call("POST", "/api/predictions/", body | {"model_version": version_of(annotation)})
        yield
