"""What the tagger made of each labelled task just before it learned it. A round writes it."""

from collections.abc import Mapping

import numpy as np

from nextspan import files
from nextspan.files import Json
from nextspan.labelstudio.config import Config
from nextspan.model.tagger import Tagger
from nextspan.review.foresight import Foresight, foresee
from nextspan.service.project.folder import Project
from nextspan.service.project.material import Ready
from nextspan.text.slices import first_slice
from nextspan.text.spans import Example

_TOKENS_KEPT = 200_000  # of the newest tasks


def model_of(project: Project) -> list[str]:
    """The name of the tagger that is to foresee the next labels, if there is one."""
    return files.read_disposable(project.foresight).get("model", [])


def advance(
    project: Project, config: Config, before: Tagger | None, ready: Ready, models: list[str]
) -> None:
    """`before` is the tagger that `model_of` names, and the last of `models` its successor."""
    stored, lesson = files.read_disposable(project.foresight), ready.lesson
    learned, tasks = {*stored.get("learned", ())}, _tasks(stored, config)
    if {*stored.get("labels", ())} != {*lesson.labels}:
        before = None
    places = {ready.ids[place]: place for place in lesson.labelled.tolist()}
    new = [id for id in places if id not in learned]
    # Labels that come in bulk are better judged by the review's own taggers.
    if before and 0 < len(new) <= max(len(learned), 10):
        batch = lesson.tasks.take(np.array([places[id] for id in new]))
        found = zip(new, batch.documents, foresee(before, batch, len(learned)), strict=True)
        fresh = {str(id): [document.key, *each.written()] for id, document, each in found}
        tasks = fresh | {id: each for id, each in tasks.items() if id not in fresh}
    kept = first_slice(tasks, _TOKENS_KEPT, lambda id: len(tasks[id][2]) // 2)
    content = {"model": models[-1:], "learned": [*places], "tasks": {id: tasks[id] for id in kept}}
    files.write_json(project.foresight, content | {"labels": lesson.labels})


def current(
    project: Project, config: Config, examples: Mapping[int, Example]
) -> dict[int, Foresight]:
    """Of those whose text has not changed since."""
    stored = _tasks(files.read_disposable(project.foresight), config)
    return {
        id: Foresight.read(each[1:])
        for id, example in examples.items()
        if (each := stored.get(str(id))) and each[0] == example.document.key
    }


def _tasks(stored: Json, config: Config) -> Json:
    """They follow a rename, but say nothing of a tagger whose labels have changed otherwise."""
    names, tasks = (
        {n: config.current_name(n) for n in stored.get("labels", ())},
        stored.get("tasks", {}),
    )
    if sorted(names.values()) != sorted(config.labels):
        return {}
    for _, spans, *_ in tasks.values() if [*names] != [*names.values()] else ():
        spans[:] = ([start, end, names[label]] for start, end, label in spans)
    return tasks
