"""The tagger's prediction for each labelled item, recorded just before it trained on the item."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from nextspan.core import first_chunk
from nextspan.core.labels import Examples
from nextspan.evaluation.held_out import HeldOutPrediction
from nextspan.labelstudio import Config
from nextspan.service.store.folder import Project
from nextspan.service.store.records import Record

_TOKENS_KEPT = 200_000  # of the newest items


@dataclass
class NextPredictor(Record):
    """The tagger that is to predict the next labelled items."""

    key = "held_out"
    model: list[str] = field(default_factory=list)  # its folder's name, if there is one
    learned: list[int] = field(default_factory=list)  # the items that it was trained on
    labels: list[str] = field(default_factory=list)


class Recorded(NamedTuple):
    document_key: str  # which tells whether the text has changed since
    prediction: HeldOutPrediction


def add(
    project: Project, config: Config, new: Mapping[int, Recorded], predictor: NextPredictor
) -> None:
    """Store new predictions, and the tagger that is to make the next ones."""
    recorded = _recorded(project, config) | {**new}
    older = sorted(recorded.keys() - new.keys(), key=lambda id: -recorded[id].prediction.learned)
    kept = first_chunk([*new, *older], _TOKENS_KEPT, lambda id: len(recorded[id].prediction.cells))
    rows = {id: [recorded[id].document_key, *recorded[id].prediction.as_json()] for id in kept}
    with project.db.transaction(write=True):
        project.db.replace("held_out", rows)
        predictor.save(project)


def forget(project: Project, items: Iterable[int] | None = None) -> None:
    """Drop some predictions, or all: one encoder's errors say little of another's."""
    gone = project.db.rows("held_out") if items is None else items
    project.db.update("held_out", dict.fromkeys(gone))


def current(project: Project, config: Config, examples: Examples) -> dict[int, HeldOutPrediction]:
    """The recorded predictions of the items whose text has not changed since."""
    recorded = _recorded(project, config)
    return {
        id: recorded[id].prediction
        for id, example in examples.items()
        if id in recorded and recorded[id].document_key == example.document.key
    }


def _recorded(project: Project, config: Config) -> dict[int, Recorded]:
    """The predictions under today's label names; none if labels were added, split or dropped."""
    with project.db.transaction():
        labels = NextPredictor.of(project).labels
        rows = project.db.rows("held_out")
    names = {name: config.current_name(name) for name in labels}
    if {*names.values()} != {*config.labels}:
        return {}
    recorded = {}
    for id, (document_key, spans, *rest) in rows.items():
        renamed = [(start, end, names[label]) for start, end, label in spans]
        recorded[id] = Recorded(document_key, HeldOutPrediction.from_json([renamed, *rest]))
    return recorded
