"""The scores of each type of fact, and whether each has reached the target."""

from collections.abc import Iterable

import numpy as np

from nextspan.core import RELATIONS, Example, FactType
from nextspan.core.labels import Examples
from nextspan.evaluation import facts
from nextspan.evaluation.completion import was_asked_the_choice
from nextspan.evaluation.cross_validation import CrossValidation
from nextspan.service.data import ProjectData
from nextspan.service.store.review import FactFigures


def fact_figures(
    data: ProjectData,
    folds: CrossValidation,
    labelled: Examples,
    drawn: Examples,
    unranked: Examples,
    target: float | None,
) -> list[FactFigures]:
    """Each type's score: on the random draws, or else on items that we did not choose."""
    if not data.fact_types:
        return []
    on_draws = facts.predicted(folds, np.fromiter(drawn, np.int64))
    on_all = facts.predicted(folds, folds.dataset.labelled)
    size = max(sum(len(task.text.strip()) for task in data.documents.tasks.values()), 1)
    rows = []
    for type in data.fact_types:
        at_random = facts.quality(drawn, on_draws, type)
        shown = at_random if at_random.score else facts.quality(unranked, on_all, type)
        answered = {
            id: len(example.document.text.strip()) / size
            for id, example in data.exported.items()
            if facts.was_answered(example.labels, type) and id not in data.items.within_pool
        }
        left_to_the_tagger = [(max(1 - sum(answered.values()), 0), at_random.score)]
        kind = "random" if at_random.score else "cross-validated"
        if type.is_choice:
            if not shown.score:  # few random passages are a document's first
                shown = facts.quality(labelled, on_all, type)
                kind = "labelled"
            left_to_the_tagger = [(_share_unanswered(data, type), shown.score)]
        between_passages = 0.0
        if type.name == RELATIONS:
            between_passages = sum(share * _share_cut(data, id) for id, share in answered.items())
            across = facts.quality_across_sentences(drawn, on_draws, type)
            left_to_the_tagger.append((between_passages, across.score))
        rows.append(
            FactFigures(
                name=type.title,
                given=_given(data, type),
                is_flag=type.is_flag,
                score=shown.score and {"kind": kind, "tasks": shown.tasks, **shown.score._asdict()},
                reached=bool(target and facts.least_corpus_f1(*left_to_the_tagger) >= target),
                between_passages=between_passages > 0,
            )
        )
    return rows


def _share_unanswered(data: ProjectData, choice: FactType) -> float:
    """The share of the documents for which the tagger answers a choice."""
    documents = sum(bool(task.text.strip()) for task in data.documents.tasks.values())
    asked = sum(was_asked_the_choice(example, choice.name) for example in _by_document(data))
    return max(1 - asked / max(documents, 1), 0)


def _by_document(data: ProjectData) -> Iterable[Example]:
    return filter(None, map(data.peoples_labels, data.documents.tasks))


def _share_cut(data: ProjectData, id: int) -> float:
    """The share of an item's relations that its edges cut, if all reach as far as the longest."""
    document = data.exported[id].document
    if len(document) == len(document.whole):
        return 0
    return min(data.items.relation_reach / max(len(document.sentences) - 1, 1), 1)


def _given(data: ProjectData, type: FactType) -> int:
    examples = _by_document(data) if type.is_choice else data.exported.values()
    facts = (fact for example in examples for fact in example.labels.facts)
    return sum(fact.type == type.name and fact.score is None for fact in facts)
