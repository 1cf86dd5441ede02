"""The exports of tools that link spans to concepts, as records of `text` and `spans`."""

from collections.abc import Iterable, Iterator

from nextspan.core import Json
from nextspan.formats.source import Source

_LABEL = "Concept"  # MedCATtrainer's spans have none


def medcat_documents(projects: Iterable[Json], source: Source) -> Iterator[Json]:
    """Yield the documents of MedCATtrainer's export, with the spans that people confirmed."""
    for project in projects:
        for document in project["documents"]:
            annotations = document.get("annotations") or []
            confirmed = [*filter(_is_confirmed, annotations)]
            source.leave_out(
                "spans that were deleted, or that nobody confirmed",
                len(annotations) - len(confirmed),
            )
            spans = [*map(_medcat_span, confirmed)]
            yield {"name": document.get("name"), "text": document["text"], "spans": spans}


def _is_confirmed(annotation: Json) -> bool:
    is_removed = any(annotation.get(flag) for flag in ("deleted", "killed", "irrelevant"))
    return bool(annotation.get("validated", True)) and not is_removed


def _medcat_span(annotation: Json) -> Json:
    answers = annotation.get("meta_anns") or []
    answers = answers.values() if isinstance(answers, dict) else answers
    return {
        "start": annotation["start"],
        "end": annotation["end"],
        "label": _LABEL,
        "concept": annotation.get("cui"),
        "attributes": {answer["name"]: answer["value"] for answer in answers},
    }


def is_a_linking_choice(record: Json) -> bool:
    """Whether a row of Prodigy's has one span, for which someone chose among concepts."""
    spans = record.get("spans")
    return isinstance(record.get("accept"), list) and isinstance(spans, list) and len(spans) == 1


def with_linking_choice(earlier: Json | None, record: Json) -> Json:
    """A text's row with one more span and its concept. Prodigy saves a row for each span."""
    (span,) = record["spans"]
    ids = [id for id in map(str, record["accept"]) if not id.startswith("NIL")]
    place = span.get("start"), span.get("end")
    listed = earlier["spans"] if earlier else []
    others = [other for other in listed if (other.get("start"), other.get("end")) != place]
    return record | {"spans": [*others, span | {"concept": ids or None}]}
