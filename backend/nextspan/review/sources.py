"""How good the user's other sources of labels are: each model's predictions, and the terms."""

from collections.abc import Mapping, Sequence

import numpy as np

from nextspan.files import Json
from nextspan.learning import Lesson
from nextspan.model.terms import Terms
from nextspan.review.folds import Opinion
from nextspan.review.quality import quality
from nextspan.text.spans import Example, Layer, Span, spellings, trimmed

_REFUSED = 3  # terms named for a label


def teachers(
    lesson: Lesson,
    versions: Sequence[str],
    drawn: Mapping[int, Example],
    opinions: Mapping[int, Opinion],
) -> list[Json]:
    """Each model beside the tagger, on the tasks drawn at random that it has predicted."""
    meant, rows = spellings(lesson.labels), []
    for version in versions if lesson.tasks.predicted else ():
        tasks = [t for t in drawn if t in opinions and version in lesson.tasks.predicted[t]]
        examples, theirs = [drawn[task] for task in tasks], []
        for task in tasks:
            named = ((s, meant(s.label)) for s in lesson.tasks.predicted[task][version])
            spans = [Span(span.start, span.end, label) for span, label in named if label]
            theirs.append(trimmed(Example(drawn[task].document, spans)))
        sides = {
            "score": theirs,
            "tagger": [opinions[task].spans for task in tasks],
            "alone": [opinions[task].alone for task in tasks],
        }
        scores = {name: quality(examples, s, lesson.labels).overall for name, s in sides.items()}
        rows.append(
            {"version": version, "tasks": len(tasks)}
            | {name: score and score._asdict() for name, score in scores.items()}
        )
    return rows


def terms(lesson: Lesson, by_label: Mapping[str, Sequence[str]]) -> list[Json]:
    """By label: its terms, their uses in labelled tasks, and those that people agreed with."""
    outer = (layer for layer in lesson.layers if not layer.depth)
    return [row for layer in outer for row in _terms(lesson, layer, by_label)]


def _terms(lesson: Lesson, layer: Layer, by_label: Mapping[str, Sequence[str]]) -> list[Json]:
    if not (listed := Terms.of(by_label, layer.labels)):
        return []
    depths = (lesson.allowed_in(each) for each in lesson.layers if each.labels == layer.labels)
    allowed = np.logical_or.reduce([*depths])
    labels, seen, agreed = listed.record(lesson.tasks.take(lesson.labelled), allowed)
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
