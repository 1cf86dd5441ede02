"""A passage as a task's data, and finding its place again in a document that was edited."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from rapidfuzz import fuzz

from nextspan.core import DEFAULT_SEGMENTER, Item, Json, Range
from nextspan.core.document import NEW_PART
from nextspan.labelstudio.config.parsing import Field
from nextspan.labelstudio.passages.project import AFTER, BEFORE, DOCUMENT, ITEM, START, TITLE
from nextspan.labelstudio.results.edits import Edit

# Stands in a task that we cannot delete, once its words have left the documents.
WITHDRAWN = "This passage is no longer in its document. Please skip it."

_CONTEXT = 300  # characters on either side, at most
_DISTINCTIVE = 40  # characters, from which a text is known without its context
_ALIKE = 75  # the similarity, out of 100, from which two texts count as versions of one


class Quote(NamedTuple):
    """A passage's text with the text around it, and the offset at which it started."""

    before: str
    text: str
    after: str
    start: int

    @classmethod
    def of(cls, document: str, start: int, end: int) -> "Quote":
        before = document[max(start - _CONTEXT, 0) : start].rpartition(NEW_PART)[2]
        after = document[end : end + _CONTEXT].partition(NEW_PART)[0]
        if len(before) == _CONTEXT:  # its first word may be cut
            before = re.sub(r"\A\S{0,30}\s+", "", before)
        if len(after) == _CONTEXT:
            after = re.sub(r"\s+\S{0,30}\Z", "", after)
        return cls(before.strip(), document[start:end], after.strip(), start)

    @classmethod
    def in_data(cls, data: Json, field: Field) -> "Quote":
        start = data[START] if type(data.get(START)) is int else 0
        return cls(str(data.get(BEFORE, "")), field.value_in(data), str(data.get(AFTER, "")), start)

    def unchanged_in(self, document: str, least_context: float = 0) -> Range | None:
        """Where a document has these very words. Of several places, the context decides."""
        places = {
            start: self._likeness(Quote.of(document, start, start + len(self.text)))
            for start in _whole_word_matches(self.text, document)
        }
        best = max(places, key=lambda start: (places[start], -abs(start - self.start)), default=-1)
        is_short = len(self.text) < _DISTINCTIVE
        if best < 0 or places[best] < max(least_context, _ALIKE if is_short else 0):
            return None
        return best, best + len(self.text)

    def edited_in(self, document: str) -> Range | None:
        """Where a document has this passage with some of its words changed."""
        old = " ".join(self[:3])
        match = fuzz.partial_ratio_alignment(old, document, score_cutoff=_ALIKE)
        if not match:
            return None
        first = max(match.dest_start - _DISTINCTIVE, 0)
        new = document[first : match.dest_end + _DISTINCTIVE]
        start = len(self.before) + 1
        start, end, _ = Edit(old, new).moved(start, start + len(self.text))
        is_alike = fuzz.ratio(self.text, new[start:end]) >= _ALIKE
        return (first + start, first + end) if is_alike else None

    def _likeness(self, other: "Quote") -> float:
        """How well the context agrees on its better side, and a little on the other."""
        if not self.before and not self.after:
            return 100 if other.start == self.start or not (other.before or other.after) else 0
        sides = fuzz.ratio(self.before, other.before), fuzz.ratio(self.after, other.after)
        return 0.9 * max(sides) + 0.1 * min(sides)


def passage_data(
    document: str, title: str, item: Item, field: Field, served_text: str | None = None
) -> Json:
    """The data of a passage's task. One that has been worked on keeps its `served_text`."""
    quote = Quote.of(document, item.start, item.end)
    return _under(field, served_text or quote.text) | {
        TITLE: f"{title} (#{item.document})" if title else f"Document #{item.document}",
        BEFORE: quote.before,
        AFTER: quote.after,
        DOCUMENT: item.document,
        START: item.start,
        ITEM: str(item.id),  # as text, since a browser would round so large a number
    }


def withdrawn_data(field: Field) -> Json:
    """The data of a passage's task that holds none of its document's words."""
    return _under(field, WITHDRAWN) | dict.fromkeys((TITLE, BEFORE, AFTER), "")


def _under(field: Field, text: str) -> Json:
    """A text under its key, which may name a nested field."""
    value: Any = text
    for key in reversed(field.key.split(".")):
        value = {key: value}
    return value


def _whole_word_matches(text: str, document: str) -> Iterator[int]:
    start = document.find(text) if text else -1
    while start >= 0:
        if not any(_is_within_a_word(document, edge) for edge in (start, start + len(text))):
            yield start
        start = document.find(text, start + 1)


def _is_within_a_word(text: str, offset: int) -> bool:
    return offset > 0 and DEFAULT_SEGMENTER.token_ranges(text[offset - 1 : offset + 1]) == [(0, 2)]
