"""Making the demo's project, and finding it again whatever the user has done to it.

A register lists, for each project, its file and the texts that were ever imported. So a project
is known by more than its title, and a task that was deleted is not imported again.
"""

import json
import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from nextspan.core import Json, NextspanError, files, in_chunks
from nextspan.formats.source import with_line_feeds
from nextspan.importing.configs import with_labels
from nextspan.importing.content import DemoProject
from nextspan.labelstudio import LabelStudio, LabelStudioError

log = logging.getLogger(__name__)

REGISTER = "projects.json"
_IMPORT_BYTES = 1_000_000
_TRIES = 3


def open_project(client: LabelStudio, plan: DemoProject, register: Path) -> int:
    """Create the project if it is new, and import the texts that it has never had."""
    listed = {str(p["id"]): p for p in client.get("/api/projects/", page_size=1000)["results"]}
    known = {id: entry for id, entry in files.read_disposable(register).items() if id in listed}
    keys = keys_of(task["data"].get("text") for task in plan.tasks)
    for id in listed.keys() - known.keys():
        known[id] = _entry_of(client, listed[id], plan, keys)
    id = _find(known, plan, keys) or create(client, plan)
    entry = known.setdefault(id, {"texts": [], "config": plan.config})
    if plan.asked_labels:
        is_as_we_made_it = (
            listed[id]["label_config"] == entry.get("config") if id in listed else True
        )
        if is_as_we_made_it:
            _configure(client, int(id), plan.config)
            entry["config"] = plan.config
        else:
            add_labels(client, int(id), plan.asked_labels)
    present = {*keys_of(task["data"].get("text") for task in _tasks(client, int(id)))}
    had = present | {*entry["texts"]}
    if deleted := len({*keys} & had - present):
        log.warning("%d tasks that were deleted or edited in Label Studio stay so", deleted)
    entry |= {"origin": plan.origin, "texts": sorted(had)}
    files.write_json(register, known)
    new = [task for task, key in zip(plan.tasks, keys, strict=True) if key not in had]
    import_tasks(client, id, new)
    entry["texts"] = sorted(had.union(keys))
    files.write_json(register, known)
    return int(id)


def described_as(client: LabelStudio, description: str) -> int | None:
    """The id of the project that we made with this description."""
    listed = client.projects("id,description")
    return next((each["id"] for each in listed if each["description"] == description), None)


def add_labels(client: LabelStudio, id: int, labels: Sequence[str]) -> None:
    """Add the labels that a project's config lacks."""
    _configure(client, id, with_labels(client.project(id)["label_config"], labels))


def _configure(client: LabelStudio, id: int, xml: str) -> None:
    if client.project(id)["label_config"] != xml:
        try:
            client.call("PATCH", f"/api/projects/{id}/", {"label_config": xml})
        except LabelStudioError as error:
            raise NextspanError(f"--labels must keep the labels that are in use. {error}") from None


def _find(known: dict[str, Json], plan: DemoProject, keys: list[str]) -> str | None:
    """The project of this file. If the file has moved, the one that has most of its texts."""
    same = (id for id, entry in known.items() if entry.get("origin") == plan.origin)
    if id := next(same, None):
        return id
    wanted = {*keys}
    texts = {id: {*entry["texts"]} for id, entry in known.items()}
    shares = {id: len(wanted & keys) / max(len(wanted), len(keys)) for id, keys in texts.items()}
    best = max(shares, key=shares.__getitem__, default=None)
    return best if best and shares[best] > 0.5 else None


def _entry_of(client: LabelStudio, project: Json, plan: DemoProject, keys: list[str]) -> Json:
    """A register entry for a project that has none, as after Ctrl-C."""
    tasks = _tasks(client, project["id"])
    entry: Json = {"texts": keys_of(task["data"].get("text") for task in tasks)}
    if project["description"] == plan.description:
        entry["origin"] = plan.origin
    # Label Studio numbers a project's tasks, so the highest number tells how many it has had.
    if {*entry["texts"]} <= {*keys} and max((t["inner_id"] for t in tasks), default=0) == len(keys):
        entry["texts"] = keys
    return entry


def create(client: LabelStudio, plan: DemoProject) -> str:
    body = {"title": plan.title, "description": plan.description}
    return str(client.create_project(body | {"label_config": plan.config})["id"])


def import_tasks(client: LabelStudio, id: str, tasks: list[Json]) -> None:
    """Import tasks. Annotators get accounts, or their work would be credited to the user."""
    people = (
        annotation.get("completed_by")
        for task in tasks
        for annotation in task.get("annotations", [])
    )
    if emails := {person["email"] for person in people if person}:
        for email in sorted(emails - {user["email"] for user in client.get("/api/users/")}):
            client.call("POST", "/api/users/", {"email": email, "username": email.split("@")[0]})
    for some in in_chunks(tasks, _IMPORT_BYTES, lambda task: len(json.dumps(task))):
        try:
            _import_whole(client, id, some)
        except LabelStudioError as error:
            raise NextspanError(f"The import failed. {error} {error.detail[:600]}") from None


def _import_whole(client: LabelStudio, id: str, tasks: list[Json]) -> None:
    """If SQLite is busy, Label Studio keeps only the data. We take that back, and try again."""
    kinds = [kind for kind in ("annotation", "prediction") if any(t.get(f"{kind}s") for t in tasks)]
    for _ in range(_TRIES):
        made = client.import_tasks(int(id), tasks)
        if all(made.get(f"{kind}_count", True) for kind in kinds):
            return
        for task in made["task_ids"]:
            client.call("DELETE", f"/api/tasks/{task}/")
    raise NextspanError(
        "Label Studio dropped the annotations, because its database was busy. Run this again "
        "while nobody is labelling."
    )


def _tasks(client: LabelStudio, id: int) -> list[Json]:
    return [task for page in client.task_pages(id, "id,inner_id,data") for task in page]


def keys_of(texts: Iterable[object]) -> list[str]:
    """A key for each task's text. A second copy has another key than the first.

    Line ends and a byte order mark do not count, since saving a file again may change them.
    """
    seen = Counter[str]()
    keys = []
    for content in texts:
        text = with_line_feeds(str(content)).removeprefix("\ufeff")
        seen[text] += 1
        keys.append(files.digest(text, seen[text])[:16])
    return keys
