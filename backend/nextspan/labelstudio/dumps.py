"""The files that Label Studio exports, as labelled examples."""

from collections.abc import Iterable
from typing import Any

from nextspan.errors import NextspanError
from nextspan.files import Json
from nextspan.labelstudio.results import annotation_of, decisive, is_labels, listed, spans_in
from nextspan.text.document import Document
from nextspan.text.spans import Example, Span


def exported_example(record: Json) -> Example | None:
    """A task of a JSON or JSON-MIN export; `None` if it has not been labelled."""
    if "data" in record:
        found = record.get("annotations") or []
        marked = [each for one in found for each in filter(is_labels, listed(one.get("result")))]
        _require_offsets(each.get("value") for each in marked)
        names = {each.get("from_name") for each in marked}
        chosen = decisive(annotation_of(each, _only(names) or "") for each in found)
        return chosen and _example(record["data"], [*chosen.spans])
    lists = {name: value for name, value in record.items() if isinstance(value, list)}
    _require_offsets(v for each in lists.values() for v in each if _has_labels(v))
    name = _only({name for name, values in lists.items() if any(map(spans_in, values))})
    data = {key: value for key, value in record.items() if key not in _EXPORT_FIELDS}
    spans = [span for value in lists.get(name or "", []) for span in spans_in(value)]
    return _example(data, spans) if record.get("annotation_id") else None


_EXPORT_FIELDS = ("annotator", "created_at", "updated_at")


def _has_labels(value: Any) -> bool:
    return isinstance(value, dict) and {"start", "labels"} <= value.keys()


def _require_offsets(values: Iterable[Any]) -> None:
    if not all(map(spans_in, values)):
        raise NextspanError('a span needs "labels", and whole numbers for "start" and "end"')


def _only(names: set[Any]) -> str | None:
    if len(names) > 1:
        raise NextspanError(f"it has spans of several <Labels> tags ({', '.join(sorted(names))})")
    return next(iter(names), None)


def _example(data: Json, spans: list[Span]) -> Example:
    texts = {key: value for key, value in data.items() if isinstance(value, str)}
    if "text" not in texts and len(texts) != 1:
        raise NextspanError(
            f'it is unclear which field holds the text ({", ".join(data)}); name that one "text"'
        )
    text = texts.get("text", next(iter(texts.values())))
    if any(span.end > len(text) for span in spans):
        raise NextspanError("a span ends after its text; the task may hold only a file's address")
    return Example(Document.from_text(text), spans)
