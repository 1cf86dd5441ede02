"""Label Studio's results and annotations, as spans."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from nextspan.core import Document, Fact, Json, Range
from nextspan.core.labels import Answer, Example, Labels, Layer, Predicted, Span, Unseen, overlap
from nextspan.core.passages.changes import Changes
from nextspan.labelstudio.config.parsing import KINDS
from nextspan.labelstudio.results.fact_results import applicable, facts_in
from nextspan.labelstudio.results.signature import is_signed
from nextspan.labelstudio.results.task_text import OUR_ID, RegionSpan, TaskText, paths_in

_NEARBY = 20  # characters by which a model's offsets may miss the words that it quotes


REPEAT_ID = "repeat-"  # begins the id of a region that Auto-Annotation added

_NOTHING_UNSEEN = Unseen()


class Annotation(NamedTuple):
    """One person's work on a task, as Label Studio gave it and as we read it."""

    id: int
    labels: Labels
    skip: bool
    ground_truth: bool
    updated: str  # ISO 8601, by Label Studio's clock
    annotator: str
    seconds: float | None
    kept: int  # pre-filled spans that were submitted unchanged
    shown: int | None = None  # pre-filled spans, if it began from a prediction
    copied: bool = False  # from a prediction, without the editor
    provisional: bool = False  # a ground truth only because it was imported
    misplaced: int = 0  # regions that quote another text than they cover
    unlabelled: int = 0  # regions without a label
    unreadable: int = 0  # regions of our tag whose offsets cannot be read
    elsewhere: Mapping[str, int] = {}  # regions of other tags, or on other texts, by that name
    rewritten: Sequence[Range] | None = None  # what has changed, if the text was edited since
    result: str = "[]"  # all its results, as JSON
    imported: bool = False  # with its task, and not saved in this project since
    repeats: int = 0  # spans that Auto-Annotation added
    is_shown_unsure: bool = False  # whether `shown` is of a prediction that was rewritten meanwhile
    # These three are for one that was made on a document while its passages were being served.
    # Whether it was imported with its task. It then covers the whole text, even if saved since.
    came_with_task: bool = False
    # What its maker changed in the prediction, if only that counts as their work.
    changes: Changes | None = None
    # The places of those changes among its results.
    changed_results: Sequence[int] = ()

    @property
    def is_aided(self) -> bool:
        """Whether we suggested any span. People tend to accept those."""
        return bool(self.shown or self.kept or self.repeats)

    def answer(self, unseen: Unseen = _NOTHING_UNSEEN) -> Answer:
        return Answer(self.annotator, self.labels.with_unseen(unseen))

    def results(self, page: TaskText) -> list[Json]:
        """Every result with its id, under today's names of labels and tags."""
        return [*map(page.as_of(self.updated).renamed, json.loads(self.result))]


def least_score(result: Iterable[Json]) -> float:
    return min(
        (region.get("score", 1.0) for region in result if is_our_region(region)), default=1.0
    )


def annotation_of(
    record: Json,
    page: TaskText,
    predictions: Sequence[Json] = (),
    rewritten: Sequence[Range] | None = None,
) -> Annotation:
    """Read an annotation. `predictions` are its task's, and `rewritten` is as in `Annotation`."""
    page = page.as_of(record.get("updated_at"))
    every = [*map(page.put_back, listed(record.get("result")))]
    ours = learned_regions(every, page)
    others = attributes_in(every)
    by_id = [(str(region.get("id")), reading) for region in ours if (reading := page.read(region))]
    read = [reading for _, reading in by_id]
    offsets = dict[str, Range]()
    spans = list[Span]()
    unknown = [*(rewritten or ())]
    for id, reading in by_id:
        if rewritten is not None and (
            reading.start == reading.end or any(overlap(reading, changed) for changed in rewritten)
        ):
            continue  # an edit has changed or deleted its words
        if reading.misquoted is None:
            spans += reading.spans
        if reading.labels and reading.misquoted is None:
            offsets[id] = reading.offsets
        if reading.misquoted or not reading.is_settled:
            unknown += may_mean(reading, page.text)
    parents = [
        prediction
        for prediction in predictions
        if prediction["id"] == record.get("parent_prediction")
    ]
    offered = [sum(page.home(r) is None for r in listed(parent["result"])) for parent in parents]
    # The editor gives every region an origin, and every annotation a lead time.
    untouched = any(is_our_region(r) and "score" in r and "origin" not in r for r in every)
    person = record.get("completed_by")
    seconds = record.get("lead_time")
    is_copy = seconds is None and bool(record.get("parent_prediction") or untouched)
    kept = sum(region.get("origin") == "prediction" for region in ours)
    homes = (page.home(region) for region in every if is_span(region) and region not in others)
    facts = applicable(_facts(every, ours, offsets, page), spans, page.config)
    counted_in_ids = _shown(ours)
    is_rewritten = any(_was_rewritten(parent, record) for parent in parents)
    return Annotation(
        id=record.get("id", 0),
        labels=Labels(spans, unknown=tuple(dict.fromkeys(unknown)), facts=facts),
        skip=bool(record.get("was_cancelled")),
        ground_truth=bool(record.get("ground_truth")),
        updated=record.get("updated_at") or "",
        annotator=str(person.get("id") if isinstance(person, dict) else person),
        seconds=seconds,
        kept=kept,
        shown=counted_in_ids or (max(offered[0], kept) if offered else None),
        copied=is_copy and not _answers_the_whole_task(every, predictions),
        misplaced=sum(region_span.misquoted is not None for region_span in read),
        unlabelled=sum(not paths_in(region.get("value")) for region in ours),
        unreadable=len(ours) - len(read),
        elsewhere=dict(Counter(filter(None, homes))),
        rewritten=None if rewritten is None else tuple(rewritten),
        result=json.dumps([without_lost_words(region, page) for region in every]),
        imported=record.get("updated_by", 0) is None,
        repeats=sum(str(region.get("id")).startswith(REPEAT_ID) for region in ours),
        is_shown_unsure=is_rewritten and not counted_in_ids,
    )


def learned_regions(result: Sequence[Json], page: TaskText) -> list[Json]:
    """The regions of a result that are spans of the tags and texts that we learn."""
    attributes = attributes_in(result)
    return [region for region in result if page.home(region) is None and region not in attributes]


def attributes_in(result: Sequence[Json]) -> list[Json]:
    """A result's per-region taxonomies. Each looks like a span, and shares the id of its span."""
    spans = {str(r["id"]) for r in result if "id" in r and is_span(r) and r["type"] != "taxonomy"}
    return [r for r in result if r.get("type") == "taxonomy" and str(r.get("id")) in spans]


def without_lost_words(region: Json, page: TaskText) -> Json:
    """Drop a region's `text` if it quotes words that the task no longer has (a redaction)."""
    region_span = page.locate(region)
    if not region_span or not region_span.misquoted or page.has_words(region_span.misquoted):
        return region
    return region | {"value": {k: v for k, v in region["value"].items() if k != "text"}}


def predicted_in(predictions: Any, page: TaskText) -> Predicted:
    """Other models' labels for a task, from each version's last prediction. Ours never count.

    An LLM's offsets often miss the words that it quotes. If those are near, the span is moved to
    them. Otherwise the model is taken to say nothing: such a span has no label.
    """
    by_version = {}
    for record in (
        prediction for prediction in listed(predictions) if not is_our_prediction(prediction)
    ):
        spans = list[Span]()
        offsets = dict[str, Range]()
        every = listed(record.get("result"))
        then = page.as_of(record.get("created_at"))
        for region in (regions := learned_regions(every, then)):
            if reading := placed(region, then):
                is_named = reading.is_settled or len(reading.labels) == 1
                unknown = (Span(*offsets, "") for offsets in may_mean(reading, page.text))
                spans += reading.spans if is_named and not reading.misquoted else unknown
                if is_named and not reading.misquoted:
                    offsets[str(region.get("id"))] = reading.offsets
        by_version[version_of(record)] = Labels(spans, facts=_facts(every, regions, offsets, then))
    return by_version


def placed(region: Json, page: TaskText) -> RegionSpan | None:
    """A model's region, moved to the words that it quotes if its offsets just miss them."""
    region_span = page.read(region)
    if not region_span or not region_span.misquoted:
        return region_span
    first = max(region_span.start - _NEARBY, 0)
    words = re.compile(re.escape(region_span.misquoted))
    near = [match.span() for match in words.finditer(page.text, first, region_span.end + _NEARBY)]
    if not near:
        return region_span
    start, end = min(near, key=lambda offsets: abs(offsets[0] - region_span.start))
    return region_span._replace(start=start, end=end, misquoted=None)


def may_mean(reading: RegionSpan, text: str) -> list[Range]:
    """A region's range, and if it is misplaced, each place that has the words it quotes."""
    quotes = re.finditer(re.escape(reading.misquoted), text) if reading.misquoted else ()
    return [(reading.start, reading.end), *(match.span() for match in quotes)]


def version_of(prediction: Json) -> str:
    return str(prediction.get("model_version") or "undefined")


def decisive(annotations: Iterable[Annotation]) -> Annotation | None:
    """The annotation that stands for a task: a ground truth if there is one, then the last."""
    judged = (
        annotation for annotation in annotations if not annotation.skip and not annotation.copied
    )
    return max(
        judged,
        key=lambda annotation: (annotation.ground_truth, annotation.updated, annotation.id),
        default=None,
    )


def effective(annotations: Iterable[Annotation]) -> list[Annotation]:
    """The annotations that count: one for each person, the `decisive` one first.

    Label Studio marks an import as ground truth unless it is told not to. Such an annotation gives
    way once a person has labelled its task anew.
    """
    judged = [
        annotation for annotation in annotations if not annotation.skip and not annotation.copied
    ]
    judged = [annotation for annotation in judged if not annotation.provisional] or judged
    by_annotator: dict[str, list[Annotation]] = {}
    for judged_annotation in judged:
        by_annotator.setdefault(judged_annotation.annotator, []).append(judged_annotation)
    each_ones = [chosen for theirs in by_annotator.values() if (chosen := decisive(theirs))]
    first = decisive(each_ones)
    return (
        [first, *(annotation for annotation in each_ones if annotation is not first)]
        if first
        else []
    )


def example_of(
    counted: Sequence[Annotation],
    document: Document,
    unseen: Callable[[Annotation], Unseen] = lambda _: _NOTHING_UNSEEN,
    predicted: Predicted | None = None,
    layers: Sequence[Layer] = (),
) -> Example:
    """An example from the annotations that count. Several ground truths count as none."""
    first, *others = (annotation.answer(unseen(annotation)) for annotation in counted)
    is_truth = sum(annotation.ground_truth for annotation in counted) == 1
    answers = sorted([first._replace(is_truth=is_truth), *others], key=lambda answer: answer.source)
    return Example(document, first.labels, answers, predicted or {}, layers)


def listed(result: Any) -> list[Json]:
    """A result's regions. The API stores any JSON as a result."""
    return (
        [entry for entry in result if isinstance(entry, dict)] if isinstance(result, list) else []
    )


def is_span(region: Json) -> bool:
    """Whether a result marks a span. A taxonomy may also be of the whole task."""
    kind = str(region.get("type"))
    value = region.get("value")
    return kind in KINDS and (kind != "taxonomy" or (isinstance(value, dict) and "start" in value))


def is_our_region(region: Json) -> bool:
    return bool(OUR_ID.fullmatch(str(region.get("id"))))


def is_our_prediction(prediction: Json) -> bool:
    """Whether we wrote a prediction, under any version. It may hold another model's results too."""
    regions = listed(prediction.get("result"))
    return any(map(is_our_region, regions)) or is_signed(prediction.get("score"))


def _facts(
    result: Sequence[Json], regions: Sequence[Json], offsets: Mapping[str, Range], page: TaskText
) -> tuple[Fact, ...]:
    """The facts on a result's regions, whose `offsets` are by id. Without one, its place tells."""
    drawn = {*map(id, regions)}
    others = []
    at = {k: v for k, v in offsets.items() if k != "None"}
    for number, entry in enumerate(other for other in result if id(other) not in drawn):
        if str(entry.get("id")) not in at and (region_span := page.locate(entry)):
            entry = entry | {"id": f"unnamed {number}"}
            at[entry["id"]] = region_span.offsets
        others.append(entry)
    marked = (
        {*offsets.values()}
        | {reading.offsets for r in regions if "id" not in r and (reading := page.read(r))}
        if others
        else set()
    )
    return facts_in(
        others, {name: offsets for name, offsets in at.items() if offsets in marked}, page.config
    )


def is_of_the_whole_task(result: Json) -> bool:
    """Whether a result is an answer for the whole task, such as a document's choice."""
    return isinstance(result.get("value"), dict) and "start" not in result["value"]


def _answers_the_whole_task(result: Sequence[Json], predictions: Sequence[Json]) -> bool:
    """Whether a result has an answer for the whole task that none of the predictions gave."""
    offered = [
        (answer.get("from_name"), answer.get("value"))
        for prediction in predictions
        for answer in listed(prediction.get("result"))
    ]
    answers = filter(is_of_the_whole_task, result)
    return any((answer.get("from_name"), answer["value"]) not in offered for answer in answers)


def _shown(regions: Iterable[Json]) -> int:
    prefilled = (region for region in regions if str(region.get("origin")).startswith("prediction"))
    ids = (OUR_ID.fullmatch(str(region.get("id"))) for region in prefilled)
    return max((int(id[1] or 0) for id in ids if id), default=0)


def _was_rewritten(prediction: Json, annotation: Json) -> bool:
    """Whether a prediction may have changed since its annotation's task was opened."""
    changed = prediction.get("updated_at")
    saved = annotation.get("updated_at")
    if not changed or not saved:
        return False
    opened = datetime.fromisoformat(saved) - timedelta(seconds=annotation.get("lead_time") or 0)
    return datetime.fromisoformat(changed) > opened
