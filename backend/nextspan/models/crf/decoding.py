"""Decoding spans from each layer's tag probabilities."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nextspan.core import Array, Layer, Span, ranges, tags
from nextspan.models.batch import Batch

# A nested layer gives every span whose probability is above this.
_LIKELY = 0.23


class Decoding(NamedTuple):
    """One layer's decoded spans in a batch, with their scores and the tokens' marginals."""

    layer: Layer
    found: Array  # rows of first token, token after the last, and label; by first token
    scores: Array  # by row
    marginals: Array  # tokens x tags
    cuts: Array | None = None  # by row, the characters left out of the first token and the last

    @property
    def is_in_a_span(self) -> Array:
        """A mask of the tokens."""
        first, stop, _ = self.found.T
        mask = np.zeros(len(self.marginals), bool)
        mask[ranges(first, stop - first)] = True
        return mask

    @classmethod
    def by_viterbi(
        cls, layer: Layer, best_tags: Array, marginals: Array, batch: Batch
    ) -> "Decoding":
        """Decode the best path's tags. A span's score is that of its least sure tag."""
        entities = tags.entities(best_tags, batch.breaks(layer))
        certainty = np.append(marginals[np.arange(len(best_tags)), best_tags], 1)
        scores = np.minimum.reduceat(certainty, entities[:, :2].ravel())[::2]
        return cls(layer, entities, scores, marginals)

    @classmethod
    def by_threshold(cls, layer: Layer, marginals: Array, batch: Batch) -> "Decoding":
        """Decode every likely span. Where spans nest, a CRF often wavers between two right ones."""
        inside = np.roll(marginals[:, tags.INSIDES], -1, axis=0)
        breaks = batch.breaks(layer)
        inside[breaks[breaks > 0] - 1] = 0
        goes_on = np.minimum(inside / (tags.by_class(marginals)[:, 1:] + 1e-12), 1)
        first, label = np.nonzero(marginals[:, tags.BEGINS] > _LIKELY)
        last = first
        chance = marginals[first, tags.begin(label)]
        rows = [np.zeros((0, 4))]
        while len(first):
            onward = chance * goes_on[last, label]
            ending = np.column_stack([first, last + 1, label, chance - onward])
            rows.append(ending[ending[:, 3] > _LIKELY])
            more = onward > _LIKELY
            first = first[more]
            last = last[more] + 1
            label = label[more]
            chance = onward[more]
        every = np.concatenate(rows)
        every = every[every[:, 0].argsort(kind="stable")]
        return cls(layer, every[:, :3].astype(np.int64), every[:, 3], marginals)


def spans_in(batch: Batch, decoding: Decoding) -> list[list[Span]]:
    """Each document's spans in one layer."""
    layer, entities, scores, _, cuts = decoding
    cuts = np.zeros((len(entities), 2), np.int64) if cuts is None else cuts
    tasks = np.searchsorted(batch.offsets, entities[:, 0], side="right") - 1
    spans: list[list[Span]] = [[] for _ in batch.documents]
    rows = zip(tasks.tolist(), entities.tolist(), cuts.tolist(), scores.tolist(), strict=True)
    for task, (first, stop, label), (head, tail), score in rows:
        document = batch.documents[task]
        base = batch.offsets[task]
        start = int(document.starts[first - base]) + head
        end = int(document.ends[stop - 1 - base]) - tail
        spans[task].append(Span(start, end, layer.labels[label], min(round(score, 3), 1.0)))
    return spans


def spans_of(batch: Batch, decodings: Sequence[Decoding]) -> list[list[Span]]:
    by_layer = [spans_in(batch, d) for d in decodings]
    layers = [d.layer for d in decodings]
    return [united(of_document, layers) for of_document in zip(*by_layer, strict=True)]


def united(by_layer: Sequence[list[Span]], layers: Sequence[Layer]) -> list[Span]:
    """Merge layers' spans. Of two of one tag that cross or coincide, the surer stays."""
    if len(layers) == 1:
        return by_layer[0]
    listed = [
        (s, layer.labels) for spans, layer in zip(by_layer, layers, strict=True) for s in spans
    ]
    kept: list[Span] = []
    for labels in dict.fromkeys(layer.labels for layer in layers):
        of_tag = sorted((s for s, of in listed if of == labels), key=lambda s: (s.start, -s.end))
        beaten = set()
        around = list[int]()
        for place, span in enumerate(of_tag):
            around = [n for n in around if of_tag[n].end > span.start]
            rivals = [
                n for n in around if of_tag[n].end < span.end or of_tag[n].offsets == span.offsets
            ]
            surest = max((of_tag[n].score for n in rivals if n not in beaten), default=-1)
            beaten.update(rivals if surest < span.score else [place])
            around.append(place)
        kept += (span for place, span in enumerate(of_tag) if place not in beaten)
    return sorted(kept, key=lambda span: (span.start, -span.end))
