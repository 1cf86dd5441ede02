"""How good the user's other sources of labels are: each model's predictions, and the terms."""

from collections.abc import Mapping, Sequence

import numpy as np

from nextspan.active.learning import Dataset
from nextspan.core import Example, Json, Labels, Layer, Span, spellings, trimmed
from nextspan.core.labels import Examples
from nextspan.evaluation.cross_validation import FoldPredictions
from nextspan.evaluation.intervals import quality
from nextspan.models import Tagger
from nextspan.models.term_votes import Terms

_REFUSED = 3  # terms named for a label


def teachers(
    dataset: Dataset, versions: Sequence[str], drawn: Examples, predictions: FoldPredictions
) -> list[Json]:
    """Score each other model beside the tagger, on the random tasks that it has predicted."""
    meant, rows = spellings(dataset.labels), []
    for version in versions if dataset.tasks.predicted else ():
        tasks = [t for t in drawn if t in predictions and version in dataset.tasks.predicted[t]]
        examples, theirs = [drawn[task] for task in tasks], []
        for task in tasks:
            named = ((s, meant(s.label)) for s in dataset.tasks.predicted[task][version].spans)
            spans = [Span(span.start, span.end, label) for span, label in named if label]
            theirs.append(trimmed(Example(drawn[task].document, Labels(spans))))
        sides = {
            "score": theirs,
            "tagger": [predictions[task].spans for task in tasks],
            "alone": [predictions[task].alone for task in tasks],
        }
        scores = {name: quality(examples, s, dataset.labels).overall for name, s in sides.items()}
        rows.append(
            {"version": version, "tasks": len(tasks)}
            | {name: score and score._asdict() for name, score in scores.items()}
        )
    return rows


def terms(
    dataset: Dataset, by_label: Mapping[str, Sequence[str]], tagger: Tagger | None
) -> list[Json]:
    """A row for each label: its terms, their uses in labelled tasks, and those agreed with."""
    outer = (layer for layer in dataset.layers if not layer.depth)
    crfs = tagger.crfs if tagger else ()
    affixes = {crf.layer.labels: crf.boundaries.affixes for crf in crfs if crf.boundaries}
    return [
        row
        for layer in outer
        for row in _terms(
            dataset, layer, Terms.of(by_label, layer.labels, affixes.get(layer.labels))
        )
    ]


def _terms(dataset: Dataset, layer: Layer, listed: Terms) -> list[Json]:
    if not listed:
        return []
    depths = (dataset.allowed_in(each) for each in dataset.layers if each.labels == layer.labels)
    allowed = np.logical_or.reduce([*depths])
    labels, seen, agreed = listed.record(dataset.tasks.take(dataset.labelled), allowed)
    rows = []
    for number, label in enumerate(layer.labels):
        if len(own := np.flatnonzero(labels == number)):
            refusals = (seen - agreed)[own]
            worst = [n for n in np.argsort(-refusals, kind="stable")[:_REFUSED] if refusals[n]]
            rows.append(
                {
                    "label": label,
                    "terms": len(own),
                    "seen": int(seen[own].sum()),
                    "agreed": int(agreed[own].sum()),
                    "refused": [(listed.written(own[n]), int(refusals[n])) for n in worst],
                }
            )
    return rows
