"""Spreading names: one that the tagger finds in a document votes for its other uses there.

That is the rule of "one sense per discourse" (Gale et al. 1992). It holds for people's names, and
not for every label, so each label's vote weighs as much as the annotators kept to the rule.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from nextspan.core import Array, Layer, tags
from nextspan.models.batch import Batch
from nextspan.models.crf.decoding import Decoding

_WEIGHT = 10  # of a sure name, where nobody has broken the rule. Chosen on development splits
_SHORTEST_NAME = 2  # characters
_SHORTEST_SURNAME = 3

# By label and then by `Form`, a vote's weight from 0 to 1.
Spreading = Sequence[Sequence[float]]


class Form(IntEnum):
    """What is repeated of a name."""

    WHOLE = 0
    LAST_WORD = 1  # if it is capitalised, as a surname is


class _Use(NamedTuple):
    """A range of a batch's tokens that holds a name, or a form of it."""

    first: int
    stop: int
    label: int
    form: Form
    score: float  # of the span from which it comes


def learned(labelled: Batch, allowed: Array, layer: Layer) -> Spreading:
    """Weigh each label by how often people marked the repeats of its spans too."""
    is_known = allowed.sum(axis=1) == 1
    gold = np.where(is_known, allowed.argmax(axis=1), tags.OUTSIDE)
    classes = tags.classes(gold)
    spans = tags.entities(gold, labelled.breaks(layer))
    # Passages of one document count together.
    _, documents = np.unique(
        [text.whole.number for text in labelled.documents], return_inverse=True
    )
    marked = np.zeros((len(layer.labels), len(Form)))
    left = np.zeros_like(marked)
    for use in _repeats(labelled, documents, spans, np.ones(len(spans))):
        there = classes[use.first : use.stop]
        if is_known[use.first : use.stop].all():
            marked[use.label, use.form] += (there == use.label + 1).all()
            left[use.label, use.form] += not there.all()
    weights = (np.maximum(marked - left, 0) / (marked + left + 2)) ** 2
    return weights.round(3).tolist() if weights.any() else ()


def votes(spreading: Spreading, batch: Batch, decoding: Decoding) -> Array | None:
    """Tokens x tags votes for the repeats that a decoding lacks; `None` if there are none."""
    if not spreading:
        return None
    is_tagged = decoding.is_in_a_span
    scores = None
    for use in _repeats(batch, np.arange(len(batch)), decoding.found, decoding.scores):
        weight = _WEIGHT * spreading[use.label][use.form] * use.score
        if weight and not is_tagged[use.first : use.stop].all():
            scores = np.zeros_like(decoding.marginals) if scores is None else scores
            there = scores[use.first : use.stop, tags.both(use.label)]
            np.maximum(there, weight, out=there)
    return scores


def _repeats(batch: Batch, documents: Array, spans: Array, scores: Array) -> Iterator[_Use]:
    """Yield the other uses of each span's words. `documents` numbers the batch's texts."""
    if not len(spans):
        return
    words, numbers = batch.folded
    # A key stands for one word, in any letter case, in one document.
    keys = np.repeat(documents, batch.lengths) * len(words) + numbers
    _, keys, uses = np.unique(keys, return_inverse=True, return_counts=True)
    may_repeat = uses[keys[spans[:, 1] - 1]] > 1

    names = defaultdict[bytes, dict[tuple[int, Form], list[_Use]]](dict)
    lengths = defaultdict[int, set[int]](set)  # by the key of a name's first word
    for source in _forms(batch, spans[may_repeat], scores[may_repeat]):
        name = keys[source.first : source.stop]
        names[name.tobytes()].setdefault((source.label, source.form), []).append(source)
        lengths[int(name[0])].add(len(name))
    # Of a name's sources, the surest two are enough: one of them is always another use.
    for by_kind in names.values():
        for sources in by_kind.values():
            sources[:] = sorted(sources, key=lambda source: -source.score)[:2]

    firsts = np.flatnonzero(np.isin(keys, list(lengths)))
    for first, word in zip(firsts.tolist(), batch.words_at(firsts), strict=True):
        for length in lengths[int(keys[first])]:
            for sources in names.get(keys[first : first + length].tobytes(), {}).values():
                other = next((source for source in sources if source.first != first), None)
                if other and (word[0].isupper() or not _is_capitalised(batch, other)):
                    yield other._replace(first=first, stop=first + length)


def _forms(batch: Batch, spans: Array, scores: Array) -> Iterator[_Use]:
    last_words = batch.words_at(spans[:, 1] - 1)
    rows = zip(spans.tolist(), scores.tolist(), last_words, strict=True)
    for (first, stop, label), score, last_word in rows:
        has_several_words = stop - first > 1
        if has_several_words or len(last_word) >= _SHORTEST_NAME:
            yield _Use(first, stop, label, Form.WHOLE, score)
        is_capitalised = last_word.isalpha() and last_word[0].isupper()
        if has_several_words and is_capitalised and len(last_word) >= _SHORTEST_SURNAME:
            yield _Use(stop - 1, stop, label, Form.LAST_WORD, score)


def _is_capitalised(batch: Batch, use: _Use) -> bool:
    (word,) = batch.words_at(np.array([use.first]))
    return word[0].isupper()
