"""A project as layers of flat spans: one for each tag, and one more for each depth of nesting.

A tag's first layer has its outermost spans. In each further one, a span that holds others gives
way to them, and the rest stay, so that a name within a name is learned from all such names.

Whatever is known by token and tag, such as a mask, has each layer's columns side by side.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from nextspan.core import tags
from nextspan.core.alignment import allowed_tags
from nextspan.core.arrays import Array, offsets_of
from nextspan.core.document import Document
from nextspan.core.labels import Example, Labels, Layer, Span, labels_in, overlap
from nextspan.core.long_spans import with_long_labels

MOST_LABELS = 400  # of all tags together
# A tag counts as nested if this share of its spans lies within another.
_OFTEN = 0.02
# A span is learned if at most so many spans lie around it.
_DEEPEST = 4

Masks = dict[object, tuple[Array, Counter[str]]]


def labels_of(layers: Iterable[Layer]) -> list[str]:
    return [*dict.fromkeys(label for layer in layers for label in layer.labels)]


def layers_in(examples: Sequence[Example]) -> list[Layer]:
    """All the layers that a corpus needs."""
    return with_depths(outer_layers(examples), examples)


def outer_layers(examples: Sequence[Example]) -> Sequence[Layer]:
    """A layer for each tag that a corpus was labelled with, or else one for all its labels."""
    configured = next((example.layers for example in examples if example.layers), ())
    return configured or [Layer(tuple(labels_in(examples)))]


def with_depths(outer: Sequence[Layer], examples: Collection[Example]) -> list[Layer]:
    """Each tag's layer, followed by as many inner ones as the examples need.

    Once a span of a tag runs over a sentence's end, as in "St. Louis", any of its spans may. The
    long labels leave their tags, and their layers come last.
    """
    outer = with_long_labels(outer, examples)
    deepest = [0] * len(outer)
    crossing = set[str]()
    for example in examples:
        crossing |= example.crossing_labels
        for spans in (example.spans, *(answer.labels.spans for answer in example.answers)):
            for number, layer in enumerate(outer if _overlap(spans) else ()):
                candidates = [span for span in spans if span.label in layer.labels]
                deepest[number] = max([deepest[number], *_depths(candidates, example.document)])
    return [
        layer._replace(depth=depth, crosses=layer.crosses or bool(crossing & {*layer.labels}))
        for layer, most in zip(outer, deepest, strict=True)
        for depth in range(1 if layer.is_long else min(most, _DEEPEST) + 1)
    ]


def spans_in_layer(
    spans: Sequence[Span], document: Document, layer: Layer, layers: Sequence[Layer]
) -> list[Span]:
    """The spans that a layer learns. A span whose label no layer has is in every layer."""
    candidates = [span for span in spans if span.label in layer.labels]
    strays = [span for span in spans if not any(span.label in layer.labels for layer in layers)]
    for _ in range(layer.depth):
        depths = _depths(candidates, document)
        inner = [span for span, depth in zip(candidates, depths, strict=True) if depth]
        candidates = [
            span
            for span, depth in zip(candidates, depths, strict=True)
            if depth or not any(overlap(span, nested) for nested in inner)
        ]
    return candidates + strays


def outermost(example: Example) -> Example:
    with_depth = zip(example.spans, _depths(example.spans, example.document), strict=True)
    return example.with_spans([span for span, depth in with_depth if not depth])


def in_layer(example: Example, layer: Layer, layers: Sequence[Layer]) -> Example:
    if len(layers) == 1:
        return example

    def own(labels: Labels) -> Labels:
        return replace(labels, spans=spans_in_layer(labels.spans, example.document, layer, layers))

    answers = [answer._replace(labels=own(answer.labels)) for answer in example.answers]
    return replace(example, labels=own(example.labels), answers=answers)


def known_tags(
    examples: Iterable[Example],
    layers: Sequence[Layer],
    kept: Masks | None = None,
    removed: Collection[str] = (),
) -> tuple[Array, Counter[str]]:
    """The mask of allowed tags for several examples and layers, and the counts of adjusted spans.

    `kept` carries each example's from one call to the next. `removed` is as for `allowed_tags`.
    """
    masks = [np.zeros((0, sum(tags.count(len(layer.labels)) for layer in layers)), bool)]
    adjusted = Counter[str]()
    now = Masks()
    before = kept or {}
    scheme = hash((*layers, frozenset(removed)))
    for example in examples:
        parts = example.spans, example.labels.unseen_labels, example.labels.unknown
        key = scheme, example.document, *map(tuple, parts)
        mask, counts = now[key] = before.get(key) or _known(example, layers, removed)
        masks.append(mask)
        if counts:
            adjusted.update(counts)
    if kept is not None:
        kept.clear()
        kept.update(now)
    return np.concatenate(masks), adjusted


def _known(
    example: Example, layers: Sequence[Layer], removed: Collection[str]
) -> tuple[Array, Counter[str]]:
    masks = []
    by_tag = dict[tuple[str, ...], Counter[str]]()
    for layer in layers:
        of_layer = in_layer(example, layer, layers)
        mask, counts = allowed_tags(of_layer, layer.labels, crosses=layer.crosses, removed=removed)
        if layer.parts:
            mask[~example.document.in_parts(layer.parts)] = True
        masks.append(mask)
        # Only what a tag's last layer leaves out is not learned.
        by_tag.setdefault(layer.labels, counts)["nested"] = counts["nested"]
    return np.hstack(masks), sum(by_tag.values(), Counter())


def columns(matrix: Array, layers: Sequence[Layer]) -> list[Array]:
    """Split a tokens x tags matrix into each layer's columns."""
    return np.hsplit(matrix, offsets_of(tags.count(len(layer.labels)) for layer in layers)[1:-1])


def in_use(layers: Sequence[Layer], allowed: Array) -> list[tuple[Layer, Array]]:
    """Pair each layer with its mask, leaving out the depths that no label reaches."""
    masks = columns(allowed, layers)
    used = [
        (layer, masks[n])
        for n, layer in enumerate(layers)
        if not layer.depth or (masks[n] != masks[n - 1]).any()
    ]
    deep = set()
    for (_, above), (layer, mask) in pairwise(used):
        if layer.depth:
            outer, inner = (
                tags.entities(allowed.argmax(axis=1), np.array([0])) for allowed in (above, mask)
            )
            if len({*map(tuple, inner)} - {*map(tuple, outer)}) > _OFTEN * len(inner):
                deep.add(layer.labels)
    return [(layer._replace(nests=layer.labels in deep), mask) for layer, mask in used]


def _overlap(spans: Sequence[Span]) -> bool:
    ordered = sorted(spans)
    return any(b.start < a.end for a, b in pairwise(ordered))


def _depths(spans: Sequence[Span], document: Document) -> list[int]:
    """How many other ranges of whole tokens lie around each span."""
    if not _overlap(spans):
        return [0] * len(spans)
    firsts = document.ends.searchsorted([span.start for span in spans], "right").tolist()
    stops = document.starts.searchsorted([span.end for span in spans]).tolist()
    ranges = [*zip(firsts, stops, strict=True)]
    depth = dict[tuple[int, int], int]()
    around: list[tuple[int, int]] = []
    for first, stop in sorted({*ranges}, key=lambda edges: (edges[0], -edges[1])):
        around = [outer for outer in around if outer[1] > first]
        holding = (depth[outer] + 1 for outer in around if outer[1] >= stop > first)
        depth[first, stop] = max(holding, default=0)
        around.append((first, stop))
    return [depth[tokens] for tokens in ranges]
