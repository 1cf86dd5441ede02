"""Labelled documents in the forms that other tools read."""

from collections.abc import Iterable

import numpy as np

from nextspan.files import Json
from nextspan.text.spans import Example, Span, aligned


def tags_of(example: Example) -> list[str]:
    """IOB2. Of spans that overlap, the first and then the longest is kept."""
    tags, reach = ["O"] * len(example.document), 0
    for span in sorted(aligned(example), key=lambda span: (span.start, -span.end)):
        first, stop = np.searchsorted(example.document.starts, [span.start, span.end]).tolist()
        if first >= reach:
            label = "_".join(span.label.split())  # a space would begin another column
            tags[first:stop] = [f"B-{label}", *[f"I-{label}"] * (stop - first - 1)]
            reach = stop
    return tags


def beyond_tags(example: Example) -> int:
    """How many spans `tags_of` leaves out."""
    return len(aligned(example)) - sum(tag.startswith("B-") for tag in tags_of(example))


def as_record(example: Example) -> Json:
    """The spans as they were labelled, and also as tags."""
    return {
        "text": example.document.text,
        "spans": spans_as_json(example.spans),
        "tokens": example.document.words,
        "tags": tags_of(example),
    }


def spans_as_json(spans: Iterable[Span]) -> list[Json]:
    return [{"start": span.start, "end": span.end, "label": span.label} for span in spans]


def as_conll(example: Example) -> str:
    """A blank line follows each sentence, unless a span runs on into the next."""
    tags, ends = [*tags_of(example), "O"], set(example.document.sentences.tolist())
    return "".join(
        f"{word}\t{tags[place]}\n" + "\n" * (place + 1 in ends and tags[place + 1][0] != "I")
        for place, word in enumerate(example.document.words)
    )
