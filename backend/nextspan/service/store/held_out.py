"""The tagger's prediction for each labelled task, recorded just before it trained on the task."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from nextspan.core import first_chunk
from nextspan.core.labels import Examples
from nextspan.evaluation.held_out import HeldOutPrediction, predict_held_out
from nextspan.labelstudio import Config
from nextspan.models import Tagger
from nextspan.service.store.folder import Project
from nextspan.service.store.project_data import EncodedData

_TOKENS_KEPT = 200_000  # of the newest tasks


def model_of(project: Project) -> list[str]:
    """The name of the tagger that is to predict the next labelled tasks, if there is one."""
    return project.db.read("held_out").get("model", [])


def record_new(
    project: Project, config: Config, before: Tagger | None, encoded: EncodedData, models: list[str]
) -> None:
    """Record what `before`, which `model_of` names, predicts for the newly labelled tasks."""
    stored, dataset, rows = project.db.read("held_out"), encoded.dataset, _rows(project, config)
    learned, places = {*stored.get("learned", ())}, encoded.labelled_places
    new, fresh = [id for id in places if id not in learned], {}
    # Labels that come in bulk are better judged by cross-validation.
    is_few = 0 < len(new) <= max(len(learned), 10)
    if before and is_few and {*stored.get("labels", ())} == {*dataset.labels}:
        batch = dataset.tasks.take(np.array([places[id] for id in new]))
        made = predict_held_out(before, batch, len(learned))
        found = zip(new, batch.documents, made, strict=True)
        fresh = {id: [document.key, *each.as_json()] for id, document, each in found}
    older = sorted(rows.items(), key=lambda row: -row[1][3])
    rows = fresh | {id: row for id, row in older if id not in fresh}
    kept = first_chunk(rows, _TOKENS_KEPT, lambda id: len(rows[id][2]) // 2)
    about = {"model": models[-1:], "learned": [*places], "labels": dataset.labels}
    with project.db.transaction(write=True):
        project.db.replace("held_out", {id: rows[id] for id in kept})
        project.db.write("held_out", about)


def forget(project: Project, tasks: Iterable[int] | None = None) -> None:
    """Drop some predictions, or all: one encoder's errors say little of another's."""
    gone = project.db.rows("held_out") if tasks is None else tasks
    project.db.update("held_out", dict.fromkeys(gone))


def renumber(project: Project, ids: Mapping[int, int]) -> None:
    """Follow passages that have new ids."""
    with (db := project.db).transaction(write=True):
        about, rows = db.read("held_out"), db.rows("held_out")
        db.replace("held_out", {ids.get(id, id): row for id, row in rows.items()})
        db.write("held_out", about | {"learned": [ids.get(n, n) for n in about.get("learned", ())]})


def current(project: Project, config: Config, examples: Examples) -> dict[int, HeldOutPrediction]:
    """The recorded predictions of the tasks whose text has not changed since."""
    rows = _rows(project, config)
    return {
        id: HeldOutPrediction.from_json(row[1:])
        for id, example in examples.items()
        if (row := rows.get(id)) and row[0] == example.document.key
    }


def _rows(project: Project, config: Config) -> dict[int, list[Any]]:
    """The rows under today's label names; none if labels were added, split or dropped."""
    with project.db.transaction():
        labels, rows = project.db.read("held_out").get("labels", ()), project.db.rows("held_out")
    names = {name: config.current_name(name) for name in labels}
    if {*names.values()} != {*config.labels}:
        return {}
    for _, spans, *_ in rows.values():
        spans[:] = ([start, end, names[label]] for start, end, label in spans)
    return rows
