"""Label Studio's results and annotations, as spans."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from nextspan.files import Json
from nextspan.labelstudio.config import KINDS
from nextspan.labelstudio.page import OUR_ID, Page
from nextspan.text.document import Document
from nextspan.text.spans import Answer, Example, Layer, Predicted, Span


class Annotation(NamedTuple):
    """Its first nine fields are in the order of format 1."""

    id: int
    spans: Sequence[Span]
    skip: bool
    ground_truth: bool
    updated: str  # ISO 8601, by Label Studio's clock
    annotator: str
    seconds: float | None
    kept: int  # pre-filled spans that were submitted unchanged
    earlier_text: str | None = None  # what the task said then, if it was edited since
    shown: int | None = None  # pre-filled spans, if it began from a prediction
    copied: bool = False  # from a prediction, without the editor
    misplaced: Sequence[tuple[int, int, str]] = ()  # regions that quote another text than theirs
    unreadable: int = 0  # regions of our tag that hold no span
    elsewhere: Mapping[str, int] = {}  # regions of other tags, or on other texts, by that name

    def answer(self, text: str, unseen_labels: Collection[str] = ()) -> Answer:
        """Where a misplaced region lies is unknown, and so is each place that it may have meant."""
        unknown = [(start, end) for start, end, _ in self.misplaced]
        for *_, quoted in self.misplaced:
            unknown += [found.span() for found in re.finditer(re.escape(quoted), text)]
        return Answer(self.annotator, self.spans, unseen_labels, unknown)


def as_task(data: Json, result: list[Json], by: str | None) -> Json:
    """For an import: spans by `people` are an annotation, and those by the `model` a prediction."""
    if by == "people":
        plain = [{k: v for k, v in each.items() if k not in ("id", "score")} for each in result]
        return {"data": data, "annotations": [{"result": plain, "ground_truth": False}]}
    prediction = {
        "model_version": "nextspan-export",
        "score": least_score(result),
        "result": result,
    }
    return {"data": data, "predictions": [prediction] if by else []}


def least_score(result: Iterable[Json]) -> float:
    return min((region["score"] for region in result), default=1.0)


def annotation_of(record: Json, page: Page, predictions: Iterable[Json] = ()) -> Annotation:
    """`page` is what it was made on, and `predictions` are those of its task."""
    every = listed(record.get("result"))
    ours = [each for each in every if page.home(each) is None]
    read = [*map(page.read, ours)]
    parents = [each for each in predictions if each["id"] == record.get("parent_prediction")]
    offered = [sum(page.home(r) is None for r in listed(parent["result"])) for parent in parents]
    # The editor gives every region an origin, and every annotation a lead time.
    untouched = any(is_our_region(r) and "score" in r and "origin" not in r for r in every)
    person, seconds = record.get("completed_by"), record.get("lead_time")
    kept = sum(region.get("origin") == "prediction" for region in ours)
    return Annotation(
        id=record.get("id", 0),
        spans=[span for spans, quoted in read if quoted is None for span in spans],
        skip=bool(record.get("was_cancelled")),
        ground_truth=bool(record.get("ground_truth")),
        updated=record.get("updated_at") or "",
        annotator=str(person.get("id") if isinstance(person, dict) else person),
        seconds=seconds,
        kept=kept,
        shown=_shown(ours) or (max(offered[0], kept) if offered else None),
        copied=seconds is None and bool(record.get("parent_prediction") or untouched),
        misplaced=tuple((*spans[0][:2], quoted) for spans, quoted in read if quoted is not None),
        unreadable=sum(not each.spans for each in read),
        elsewhere=dict(Counter(name for r in every if is_span(r) and (name := page.home(r)))),
    )


def predicted_in(predictions: Any, page: Page) -> dict[str, list[Span]]:
    """By model version, its last prediction's spans.

    Ours never count, under whatever name. Where a region quotes another text than it covers, as
    an LLM's often do, the model is taken to say nothing: such a span has no label.
    """
    found = {}
    for record in listed(predictions):
        if not any(map(is_our_region, listed(record.get("result")))):
            answer = annotation_of(record, page).answer(page.text)
            unknown = [Span(start, end, "") for start, end in answer.unknown]
            found[version_of(record)] = [*answer.spans, *unknown]
    return found


def version_of(prediction: Json) -> str:
    return str(prediction.get("model_version") or "undefined")


def decisive(annotations: Iterable[Annotation]) -> Annotation | None:
    """The one that stands for all: a ground truth if there is one, and then the last saved."""
    judged = (each for each in annotations if not each.skip and not each.copied)
    return max(judged, key=lambda each: (each.ground_truth, each.updated, each.id), default=None)


def voices(annotations: Iterable[Annotation]) -> list[Annotation]:
    """One for each person, the `decisive` one first. All were made on the same text."""
    own: dict[str, list[Annotation]] = {}
    for each in annotations:
        own.setdefault(each.annotator, []).append(each)
    each_ones = [chosen for theirs in own.values() if (chosen := decisive(theirs))]
    if not (first := decisive(each_ones)):
        return []
    return [
        first,
        *(a for a in each_ones if a is not first and a.earlier_text == first.earlier_text),
    ]


def example_of(
    heard: Sequence[Annotation],
    document: Document,
    unseen: Callable[[Annotation], Collection[str]] = lambda _: (),
    predicted: Predicted | None = None,
    layers: Sequence[Layer] = (),
) -> Example:
    """From a task's `voices`. Several ground truths settle nothing: imports leave them."""
    first, *others = (each.answer(document.text, unseen(each)) for each in heard)
    is_truth = sum(each.ground_truth for each in heard) == 1
    answers = sorted([first._replace(is_truth=is_truth), *others], key=lambda each: each.source)
    return Example(
        document, first.spans, first.unseen_labels, first.unknown, answers, predicted or {}, layers
    )


def listed(result: Any) -> list[Json]:
    """A result's regions. The API stores any JSON as a result."""
    return [each for each in result if isinstance(each, dict)] if isinstance(result, list) else []


def is_span(region: Json) -> bool:
    """A taxonomy may also be of the whole task."""
    kind, value = str(region.get("type")), region.get("value")
    return kind in KINDS and (kind != "taxonomy" or (isinstance(value, dict) and "start" in value))


def is_our_region(region: Json) -> bool:
    return bool(OUR_ID.fullmatch(str(region.get("id"))))


def _shown(regions: Iterable[Json]) -> int:
    prefilled = (each for each in regions if str(each.get("origin")).startswith("prediction"))
    ids = (OUR_ID.fullmatch(str(each.get("id"))) for each in prefilled)
    return max((int(found[1] or 0) for found in ids if found), default=0)
