"""Telling what a person changed in a pre-filled task from what they merely left on the screen."""

import json
from collections.abc import Callable, Sequence

from nextspan.core import Json, Labels, Range, overlap
from nextspan.core.passages.changes import Changes
from nextspan.labelstudio.results.annotations import (
    REPEAT_ID,
    Annotation,
    annotation_of,
    is_our_region,
    is_span,
    listed,
)
from nextspan.labelstudio.results.task_text import TaskText

_NAMING = ("id", "from_id", "to_id")  # the keys under which a result names regions


def with_changes_told(
    annotation: Annotation,
    record: Json,
    page: TaskText,
    predictions: Sequence[Json],
    earlier: Annotation | None = None,
    move: Callable[[Range], Range | None] = lambda offsets: offsets,
) -> Annotation:
    """An annotation with its `changes`. `record` is what Label Studio gave for it.

    A prediction is rewritten in place, so the changes are told once. `earlier` is the annotation
    as it was read then, and `move` follows an edit of the text since.
    """
    results = json.loads(annotation.result)
    if earlier and earlier.changes:
        places = earlier.changed_results
        deletions = earlier.changes.moved(move)
    else:
        shown = _prediction_shown(results, predictions)
        parents = [
            prediction
            for prediction in predictions
            if prediction["id"] == record.get("parent_prediction")
        ]
        offered = listed((shown or next(iter(parents), {})).get("result"))
        places = _changed(results, offered, is_what_was_shown=bool(shown))
        deletions = _deletions(annotation.labels, shown, page) if shown else Changes()
    changed = [results[place] for place in places if place < len(results)]
    made = _made(annotation, changed, record | {"result": results}, page)
    changes = deletions._replace(made=made)
    return annotation._replace(
        changes=changes,
        changed_results=tuple(places),
        copied=annotation.copied and changes.is_empty,
    )


def _prediction_shown(results: Sequence[Json], predictions: Sequence[Json]) -> Json | None:
    """The prediction from which the results began, unless it was rewritten with other spans.

    Our regions' ids hold their offsets and their number, so they tell that.
    """
    ours = {result["id"] for result in results if is_our_region(result)}
    for prediction in predictions if ours else ():
        if ours <= {str(result.get("id")) for result in listed(prediction.get("result"))}:
            return prediction
    return None


def _changed(
    results: Sequence[Json], offered: Sequence[Json], *, is_what_was_shown: bool
) -> list[int]:
    """The places of the results that a person made or edited."""
    unchanged = list(map(_content, offered))

    def is_changed(result: Json) -> bool:
        if str(result.get("id")).startswith(REPEAT_ID):
            return False
        # The editor gives an origin to all but relations. A program may give none.
        if origin := result.get("origin"):
            return bool(origin != "prediction")
        if is_our_region(result) and not is_what_was_shown:
            return False
        return _content(result) not in unchanged

    return [place for place, result in enumerate(results) if is_changed(result)]


def _content(result: Json) -> tuple[object, ...]:
    """What a result says. It is the same in two predictions that differ in other spans."""
    regions = [str(result.get(key)).partition("-of")[0] for key in _NAMING]
    return *regions, result.get("value"), result.get("labels") or [], result.get("direction")


def _made(annotation: Annotation, changed: Sequence[Json], record: Json, page: TaskText) -> Labels:
    """The spans that the changed results mark or refer to, with the facts on them."""
    named = {str(result[key]) for result in changed for key in _NAMING if key in result}
    regions = [
        result
        for result in record["result"]
        if is_span(result) and result not in changed and str(result.get("id")) in named
    ]
    subset = record | {"result": [*regions, *changed]}
    made = annotation_of(subset, page, rewritten=annotation.rewritten).labels
    labels = annotation.labels
    spans = [span for span in labels.spans if any(overlap(span, other) for other in made.spans)]
    marked = {span.offsets for span in spans}
    attributes = [fact for fact in labels.facts if not fact.target and fact.span in marked]
    relations = [fact for fact in made.facts if fact.target]
    choices = [fact for fact in made.facts if fact.is_choice]
    unsettled = tuple(offsets for offsets in labels.unknown if offsets in marked)
    return Labels(spans, unknown=unsettled, facts=(*attributes, *relations, *choices))


def _deletions(submitted: Labels, prediction: Json, page: TaskText) -> Changes:
    """The prediction's spans and relations that the submitted labels lack."""
    offered = annotation_of({"result": prediction["result"]}, page).labels
    marked = {span.offsets for span in submitted.spans}
    facts = {fact.key for fact in submitted.facts}
    return Changes(
        deleted_spans=tuple(span.offsets for span in offered.spans if span.offsets not in marked),
        deleted_relations=tuple(
            (fact.span, fact.target)
            for fact in offered.facts
            if fact.target and fact.key not in facts
        ),
    )
