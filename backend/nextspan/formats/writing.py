"""Labelled documents in the forms that other tools read."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from nextspan.core import Example, FactType, Json, Span, aligned
from nextspan.core.alignment import split_at_spans
from nextspan.formats.facts import unknown_layers, with_facts


def names_in_tags(labels: Collection[str]) -> dict[str, str]:
    """How tags spell each label. A space would begin another column, and no two may merge."""
    names = {label: label for label in labels if len(label.split()) == 1 and label == label.strip()}
    for label in sorted({*labels} - names.keys()):
        name = "_".join(label.split())
        while name in names.values():
            name += "_"
        names[label] = name
    return names


def tags_of(example: Example, names: Mapping[str, str] | None = None) -> list[str]:
    """An example's IOB2 tags, for its tokens once they are `split_at_spans`.

    Of spans that overlap, the first and then the longest is kept.
    """
    example = split_at_spans(example)
    tags = ["O"] * len(example.document)
    reach = 0
    names = names or names_in_tags([span.label for span in example.spans])
    for span in sorted(aligned(example), key=lambda span: (span.start, -span.end)):
        first, stop = np.searchsorted(example.document.starts, [span.start, span.end]).tolist()
        if first >= reach:
            label = names[span.label]
            tags[first:stop] = [f"B-{label}", *[f"I-{label}"] * (stop - first - 1)]
            reach = stop
    return tags


def within_words(example: Example) -> int:
    """How many spans begin or end inside a token."""
    return len({*aligned(split_at_spans(example))} - {*aligned(example)})


def beyond_tags(example: Example) -> int:
    """How many spans `tags_of` leaves out."""
    return len(aligned(split_at_spans(example))) - sum(
        tag.startswith("B-") for tag in tags_of(example)
    )


def as_record(
    example: Example, names: Mapping[str, str] | None = None, types: Sequence[FactType] = ()
) -> Json:
    """An example as a JSON line: its spans as they were labelled, and also as tags."""
    return {
        "text": example.document.text,
        **with_facts(spans_as_json(example.spans), example.labels.facts, types),
        "tokens": split_at_spans(example).document.words,
        "tags": tags_of(example, names),
    }


def left_open(example: Example) -> Json:
    """The labels and layers that are newer than an annotation, and the ranges it leaves open."""
    ranges = [[start, end] for start, end in example.labels.unknown if start < end]
    unknown = {"unknown_labels": sorted(example.labels.unseen_labels), "unknown_ranges": ranges}
    unknown["unknown_layers"] = unknown_layers(example.labels)
    return {name: listed for name, listed in unknown.items() if listed}


def spans_as_json(spans: Iterable[Span]) -> list[Json]:
    return [{"start": span.start, "end": span.end, "label": span.label} for span in spans]


def as_conll(example: Example, names: Mapping[str, str] | None = None) -> str:
    """An example as CoNLL. A blank line follows each sentence, unless a span runs on."""
    example = split_at_spans(example)
    tags = [*tags_of(example, names), "O"]
    ends = set(example.document.sentences.tolist())
    lines = []
    for place, word in enumerate(example.document.words):
        lines.append(f"{word}\t{tags[place]}\n")
        if place + 1 in ends and tags[place + 1][0] != "I":
            lines.append("\n")
    return "".join(lines)
