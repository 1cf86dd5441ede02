"""The review's part on attributes, concepts and relations: their scores, and likely mistakes."""

from collections.abc import Iterator

import numpy as np

from nextspan.core import Json
from nextspan.core.labels import Examples
from nextspan.evaluation import facts, mistakes, review_list
from nextspan.evaluation.cross_validation import CrossValidation
from nextspan.service.store import Context, EncodedData, rulings


def layers(
    context: Context,
    encoded: EncodedData,
    folds: CrossValidation,
    drawn: Examples,
    unranked: Examples,
) -> list[Json]:
    """Each type's score: on the random draws, or else on tasks that we did not choose."""
    data, rows, target = encoded.data, [], rulings.target(context.project, context.record)
    if not data.fact_types:
        return []
    on_draws = facts.predicted(folds, np.fromiter(drawn, np.int64))
    on_all = facts.predicted(folds, encoded.dataset.labelled)
    size = sum(len(task.text.strip()) for task in context.table.tasks.values())
    for type in data.fact_types:
        kind, (tasks, score) = "random", facts.quality(drawn, on_draws, type)
        if not score and (crossed := facts.quality(unranked, on_all, type)).score:
            kind, (tasks, score) = "cross-validated", crossed
        asked = [each for each in data.exported.values() if facts.was_answered(each.labels, type)]
        share = sum(len(each.document.text.strip()) for each in asked) / max(size, 1)
        least = facts.least_corpus_f1(score if kind == "random" else None, min(share, 1))
        rows.append(
            {
                "name": type.title,
                "given": sum(
                    fact.type == type.name and fact.score is None
                    for example in data.exported.values()
                    for fact in example.labels.facts
                ),
                "is_flag": type.is_flag,
                "score": score and {"kind": kind, "tasks": tasks, **score._asdict()},
                "reached": bool(target and least >= target),
            }
        )
    return rows


def items(encoded: EncodedData, folds: CrossValidation) -> Iterator[Json]:
    """Yield the review list's items on facts: where people differ, and then where a model does."""
    data, places = encoded.data, encoded.labelled_places
    if not data.fact_types:
        return
    found = [
        e for id, n in places.items() for e in facts.contested(n, data.given[id], data.exported[id])
    ]
    if len(places) >= mistakes.FEWEST_TO_DISPUTE:
        found += facts.disputes(folds)
    for dispute in found:
        id = encoded.ids[dispute.place]
        yield review_list.fact_item(id, data.given[id], dispute)
