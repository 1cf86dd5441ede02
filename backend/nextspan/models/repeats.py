"""Judging the repeats of a span that a person has drawn.

The tagger may not know the name, or the person would not have had to draw it. So it is told that
each repeat is of that label, and asked only whether the span begins and ends there: "cancer" is no
repeat where it stands in "breast cancer".
"""

from collections.abc import Sequence

import numpy as np

from nextspan.core import Array, Span, tags
from nextspan.core.alignment import on_tokens
from nextspan.models.batch import Batch
from nextspan.models.tagger import Tagger

_LIKELY = 0.5  # the least probability of a repeat that is kept, chosen on NCBI's development split


def likely_repeats(tagger: Tagger, batch: Batch, repeats: Sequence[Span]) -> list[Span]:
    """Those of one label's repeats that the tagger thinks likely. `batch` holds their document."""
    chances = _chances_of_edges(tagger, batch, repeats)
    return [span for span, chance in zip(repeats, chances, strict=True) if chance >= _LIKELY]


def _chances_of_edges(tagger: Tagger, batch: Batch, spans: Sequence[Span]) -> Array:
    """For spans of one label, the chance that each has the right edges if it has that label."""
    label = spans[0].label
    crf = next((crf for crf in tagger.crfs if label in crf.layer.labels), None)
    placed = on_tokens(batch.documents[0], spans)
    if not crf or len(placed) < len(spans):
        return np.ones(len(spans))
    number = crf.layer.labels.index(label)
    begin = tags.begin(number)
    inside = tags.inside(number)
    allowed = np.ones((len(batch.words), tags.count(len(crf.layer.labels))), bool)
    for span in placed:
        allowed[span.first : span.stop] = False
        allowed[span.first : span.stop, inside] = True
        allowed[span.first, begin] = True
    marginals = crf.decode(batch, allowed).marginals
    goes_on = np.append(marginals[:, inside], 0)
    return np.array([marginals[span.first, begin] * (1 - goes_on[span.stop]) for span in placed])
