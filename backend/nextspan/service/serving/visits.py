"""Applying what people changed in the documents themselves, while passages were served.

Someone who opens a document to answer a choice, or to draw a relation, has not read it. So only
their changes count. Where a passage was labelled too, the later work wins.
"""

from collections.abc import Mapping, Sequence
from functools import partial, reduce

from nextspan.core import Item
from nextspan.core.passages.changes import Changes, with_changes
from nextspan.core.passages.cutting import is_opening
from nextspan.core.passages.joining import range_within
from nextspan.labelstudio import Annotation
from nextspan.service.data.annotations import AnnotationSummary

Visits = Mapping[int, Sequence[tuple[str, Changes]]]  # by document, each with its time, in order


def visits_in(answers: AnnotationSummary) -> Visits:
    visits: dict[int, list[tuple[str, Changes]]] = {}
    for document, ids in answers.visited.items():
        annotations = sorted(answers.tasks[document].annotations, key=lambda a: a.updated)
        for annotation in annotations:
            if annotation.id in ids and annotation.changes and not annotation.changes.is_empty:
                visits.setdefault(document, []).append((annotation.updated, annotation.changes))
    return visits


def correct_labelled_items(answers: AnnotationSummary, visits: Visits) -> None:
    """Apply each visit to the annotations that are older, so that the tagger learns from it."""
    for id, annotations in answers.counted.items() if visits else ():
        item = answers.tasks[id].item
        if item.document in visits:
            of_document = visits[item.document]
            if not is_opening(answers.tasks[item.document].text, item.start):
                of_document = [(time, changes.without_choices()) for time, changes in of_document]
            answers.counted[id] = [_corrected(a, item, of_document) for a in annotations]


def changes_in_force(
    answers: AnnotationSummary, visits: Visits, parts: Mapping[int, Sequence[int]]
) -> dict[int, list[Changes]]:
    """Each document's changes, without those in a passage that was labelled afterwards."""
    in_force: dict[int, list[Changes]] = {}
    for document in visits.keys() - answers.counted.keys():
        for time, changes in visits[document]:
            later = [
                id
                for id in parts.get(document, ())
                if any(annotation.updated > time for annotation in answers.counted[id])
            ]
            labels = (annotation.labels for id in later for annotation in answers.counted[id])
            answered = {fact.type for of_passage in labels for fact in of_passage.facts}
            elsewhere = changes.outside([answers.tasks[id].item.offsets for id in later])
            in_force.setdefault(document, []).append(elsewhere.without_choices(answered))
    return in_force


def _corrected(
    annotation: Annotation, item: Item, visits: Sequence[tuple[str, Changes]]
) -> Annotation:
    within = partial(range_within, start=item.start, end=item.end)
    later = (changes.moved(within) for time, changes in visits if time > annotation.updated)
    relevant = (changes for changes in later if not changes.is_empty)
    return annotation._replace(labels=reduce(with_changes, relevant, annotation.labels))
