"""Label Studio's results and annotations, to spans and back."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from nextspan.errors import NextspanError
from nextspan.files import Json
from nextspan.labelstudio.config import Config
from nextspan.text.document import Document
from nextspan.text.spans import Example, Span, are_offsets

REGION_PREFIX = "ns-"


class Annotation(NamedTuple):
    id: int
    spans: Sequence[Span]
    skip: bool
    ground_truth: bool
    updated: str  # ISO 8601, by Label Studio's clock
    annotator: str
    seconds: float | None
    kept: int  # pre-filled spans that were submitted unchanged
    earlier_text: str | None = None  # what the task said then, if it was edited since


def regions(spans: Iterable[Span], text: str, config: Config) -> list[Json]:
    return [
        {
            "id": f"{REGION_PREFIX}{span.start}-{span.end}",
            "from_name": config.from_name,
            "to_name": config.to_name,
            "type": "labels",
            "score": span.score,
            "value": {
                "start": span.start,
                "end": span.end,
                "text": text[span.start : span.end],
                "labels": [span.label],
            },
        }
        for span in spans
        if span.label in config.labels
    ]


def annotation_of(record: Json, from_name: str) -> Annotation:
    ours = [each for each in _labelled_regions(record) if each.get("from_name") == from_name]
    person = record.get("completed_by")
    return Annotation(
        id=record.get("id", 0),
        spans=[span for region in ours for span in _spans(region.get("value"))],
        skip=bool(record.get("was_cancelled")),
        ground_truth=bool(record.get("ground_truth")),
        updated=record.get("updated_at") or "",
        annotator=str(person.get("id") if isinstance(person, dict) else person),
        seconds=record.get("lead_time"),
        kept=sum(region.get("origin") == "prediction" for region in ours),
    )


def decisive(annotations: Iterable[Annotation]) -> Annotation | None:
    """The one that is learned: a ground truth if there is one, and then the last to be saved."""
    submitted = (annotation for annotation in annotations if not annotation.skip)
    return max(submitted, key=lambda each: (each.ground_truth, each.updated, each.id), default=None)


def exported_example(record: Json) -> Example | None:
    """A task of a JSON or JSON-MIN export; `None` if it has not been labelled."""
    if "data" in record:
        found = record.get("annotations") or []
        marked = [each for one in found for each in _labelled_regions(one)]
        _require_offsets(each.get("value") for each in marked)
        names = {each.get("from_name") for each in marked}
        chosen = decisive(annotation_of(each, _only(names) or "") for each in found)
        return chosen and _example(record["data"], chosen.spans)
    listed = {name: value for name, value in record.items() if isinstance(value, list)}
    _require_offsets(v for each in listed.values() for v in each if _has_labels(v))
    name = _only({name for name, values in listed.items() if any(map(_spans, values))})
    data = {key: value for key, value in record.items() if key not in _EXPORT_FIELDS}
    spans = [span for value in listed.get(name or "", []) for span in _spans(value)]
    return _example(data, spans) if record.get("annotation_id") else None


_EXPORT_FIELDS = ("annotator", "created_at", "updated_at")


def _has_labels(value: Any) -> bool:
    return isinstance(value, dict) and {"start", "labels"} <= value.keys()


def _require_offsets(values: Iterable[Any]) -> None:
    if not all(map(_spans, values)):
        raise NextspanError('a span needs "labels", and whole numbers for "start" and "end"')


def _only(names: set[Any]) -> str | None:
    if len(names) > 1:
        raise NextspanError(f"it has spans of several <Labels> tags ({', '.join(sorted(names))})")
    return next(iter(names), None)


def _example(data: Json, spans: Sequence[Span]) -> Example:
    texts = {key: value for key, value in data.items() if isinstance(value, str)}
    if "text" not in texts and len(texts) != 1:
        raise NextspanError(
            f'it is unclear which field holds the text ({", ".join(data)}); name that one "text"'
        )
    text = texts.get("text", next(iter(texts.values())))
    if any(span.end > len(text) for span in spans):
        raise NextspanError("a span ends after its text; the task may hold only a file's address")
    return Example(Document.from_text(text), spans)


def _labelled_regions(record: Json) -> list[Json]:
    # The API stores any JSON as a result.
    result = record.get("result")
    listed = result if isinstance(result, list) else []
    return [each for each in listed if isinstance(each, dict) and each.get("type") == "labels"]


def _spans(value: Any) -> list[Span]:
    """Offsets decide: a region's own `text` may be escaped, or wrong."""
    match value:
        case {"start": start, "end": end, "labels": list(labels)} if are_offsets(start, end):
            return [Span(int(start), int(end), str(label)) for label in labels or [""]]
    return []
