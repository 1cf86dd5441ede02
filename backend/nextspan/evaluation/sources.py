"""How good the user's other sources of labels are: each model's predictions, and the terms."""

from collections.abc import Mapping, Sequence

import numpy as np

from nextspan.active.learning import Dataset
from nextspan.core import (
    Counts,
    Example,
    Json,
    Labels,
    Layer,
    Predicted,
    Span,
    counts_by_label,
    overall,
    spellings,
    trimmed,
)
from nextspan.core.labels import Examples
from nextspan.core.patterns import Term
from nextspan.evaluation.cross_validation import FoldPredictions
from nextspan.evaluation.intervals import is_ahead, quality
from nextspan.models import Tagger
from nextspan.models.crf.term_votes import Terms

_REFUSED = 3  # terms named for a label


def teachers(
    theirs: Mapping[int, Predicted],
    versions: Sequence[str],
    drawn: Examples,
    predictions: FoldPredictions,
    labels: Sequence[str],
) -> list[Json]:
    """Score each other model beside the tagger, on the random tasks that it has predicted."""
    rows = []
    for version in versions:
        tasks = [t for t in drawn if t in predictions and version in theirs[t]]
        examples = [drawn[task] for task in tasks]
        sides = {
            "score": [_spans(drawn[task], theirs[task][version], labels) for task in tasks],
            "tagger": [predictions[task].spans for task in tasks],
            "alone": [predictions[task].alone for task in tasks],
        }
        scores = {name: quality(examples, s, labels).overall for name, s in sides.items()}
        rows.append(
            {"version": version, "tasks": len(tasks)}
            | {name: score and score._asdict() for name, score in scores.items()}
        )
    return rows


def against_the_tagger(
    theirs: Mapping[int, Predicted],
    version: str,
    examples: Examples,
    predictions: FoldPredictions,
    labels: Sequence[str],
) -> Json:
    """Compare a model with the tagger alone, on all labelled tasks that it has predicted whole.

    Tasks that were chosen as hard for the tagger, or pre-filled by the model, favour the model.
    """
    counts = [
        [
            overall(counts_by_label([trimmed(example)], [spans], example.layers))
            for spans in (predictions[task].alone, _spans(example, prediction, labels))
        ]
        for task, example in examples.items()
        if task in predictions
        and (prediction := theirs[task].get(version))
        and not example.labels.is_partial
        and all(span.label for span in prediction.spans)
    ]
    ours, its = np.array(counts).reshape(-1, 2, 3).swapaxes(0, 1)
    alone, f1 = (Counts(*counts.sum(axis=0).tolist()).f1 for counts in (ours, its))
    figures = {"tasks": len(counts), "f1": f1, "alone": alone}
    return {"version": version, "is_passed": is_ahead(ours, its)} | figures


def _spans(example: Example, predicted: Labels, labels: Sequence[str]) -> list[Span]:
    """A model's spans under the config's names, trimmed as people's are."""
    meant = spellings(labels)
    spans = [Span(s.start, s.end, label) for s in predicted.spans if (label := meant(s.label))]
    return trimmed(Example(example.document, Labels(spans)))


def terms(
    dataset: Dataset, by_label: Mapping[str, Sequence[Term]], tagger: Tagger | None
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
    depths = (
        dataset.allowed_in(nesting) for nesting in dataset.layers if nesting.labels == layer.labels
    )
    allowed = np.logical_or.reduce([*depths])
    labels, seen, agreed = listed.record(dataset.tasks.take(dataset.labelled), allowed)
    rows = []
    for number, label in enumerate(layer.labels):
        of_label = np.flatnonzero(labels == number)
        if len(of_label):
            refusals = (seen - agreed)[of_label]
            worst = [n for n in np.argsort(-refusals, kind="stable")[:_REFUSED] if refusals[n]]
            rows.append(
                {
                    "label": label,
                    "terms": len(of_label),
                    "seen": int(seen[of_label].sum()),
                    "agreed": int(agreed[of_label].sum()),
                    "refused": [(listed.written(of_label[n]), int(refusals[n])) for n in worst],
                }
            )
    return rows
