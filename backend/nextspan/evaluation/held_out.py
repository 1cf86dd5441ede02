"""Predictions made before the tagger trained on a task, and where they then proved wrong.

It can err at two kinds of place: a span that it gives may be wrong, and at any token a span may
begin that it missed. Each place falls in a **cell**, by its kind and the tagger's doubt there.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from nextspan.core import Array, Example, Span, tags, trimmed
from nextspan.models import Batch, Tagger
from nextspan.models.crf.decoding import Decoding, spans_in, united

ODDS = np.arange(-16, 8, 0.5)  # of an error as the tagger has it, in logarithms
# A cell is by these three: span or token; whether long, or in a span; and the odds.
SHAPE = (2, 2, len(ODDS))
CELLS = int(np.prod(SHAPE))
# The cells of the tokens at which the tagger rules a span out, as it does within a sentence.
RULED_OUT = np.ravel_multi_index(([1, 1], [0, 1], [0, 0]), SHAPE)
# A CRF's log odds of a miss are true once multiplied by this. A sentence's are put on that scale.
_CRFS_SLOPE = 0.73


class HeldOutPrediction(NamedTuple):
    """A task's predicted spans and doubts, from a tagger that had not trained on it."""

    spans: Sequence[Span]
    cells: bytes  # each span's, and then each token's
    learned: int  # the tasks that the tagger had learned
    is_tuned: bool = False  # whether it had a fine-tuned model

    def as_json(self) -> list[Any]:
        return [[span.key for span in self.spans], self.cells.hex(), self.learned, self.is_tuned]

    @classmethod
    def from_json(cls, stored: Sequence[Any]) -> "HeldOutPrediction":
        spans, cells, *rest = stored
        return cls([Span(*span) for span in spans], bytes.fromhex(cells), *rest)

    def with_only(self, spans: Sequence[Span]) -> "HeldOutPrediction":
        """This prediction with only some of its spans."""
        wanted = set(spans)
        numbers = [number for number, span in enumerate(self.spans) if span in wanted]
        of_spans = bytes(self.cells[number] for number in numbers)
        of_tokens = self.cells[len(self.spans) :]
        kept = [self.spans[number] for number in numbers]
        return self._replace(spans=kept, cells=of_spans + of_tokens)

    def outcome(self, example: Example) -> tuple[Array, Array]:
        """The number of places in each cell, and of errors among them."""
        cells = np.frombuffer(self.cells, np.uint8)
        truth = {s.key for s in trimmed(example)}
        wrong = [span.key not in truth for span in self.spans]
        right = {span.offsets for span in self.spans if span.key in truth}
        starts = [start for start, _ in {key[:2] for key in truth} - right if len(example.document)]
        errors = np.append(wrong, np.zeros(len(example.document)))
        tokens = example.document.ends[:-1].searchsorted(starts, "right")
        np.add.at(errors, len(wrong) + tokens, 1)
        return np.bincount(cells, minlength=CELLS), np.bincount(cells, errors, CELLS)


def predict_held_out(tagger: Tagger, batch: Batch, learned: int) -> list[HeldOutPrediction]:
    return from_decodings(batch, tagger.decode(batch), learned, is_tuned=bool(tagger.fine_tuned))


def from_decodings(
    batch: Batch, decodings: Sequence[Decoding], learned: int, *, is_tuned: bool = False
) -> list[HeldOutPrediction]:
    """Each document's prediction. A span has its surest layer's doubt, and a token all layers'."""
    layers = [decoding.layer for decoding in decodings]
    by_layer = [spans_in(batch, d) for d in decodings]
    by_span, of_tokens = _cells_by_layer(decodings)
    of_spans = list(map(iter, by_span))
    predictions = []
    for (start, stop), *of_layers in zip(pairwise(batch.offsets.tolist()), *by_layer, strict=True):
        cell = {
            s: next(cells) for spans, cells in zip(of_layers, of_spans, strict=True) for s in spans
        }
        spans = united(of_layers, layers)
        cells = bytes(map(cell.__getitem__, spans)) + of_tokens[start:stop]
        predictions.append(HeldOutPrediction(spans, cells, learned, is_tuned))
    return predictions


def cells_in(batch: Batch, decodings: Sequence[Decoding]) -> Array:
    """The cells of all spans and tokens in a batch."""
    if any(decoding.layer.depth for decoding in decodings):  # several layers may give one span
        cells = [prediction.cells for prediction in from_decodings(batch, decodings, 0)]
    else:
        of_spans, of_tokens = _cells_by_layer(decodings)
        cells = [*of_spans, of_tokens]
    return np.frombuffer(b"".join(cells), np.uint8)


def _cells_by_layer(decodings: Sequence[Decoding]) -> tuple[list[bytes], bytes]:
    """The cells of each layer's spans, and those of the tokens."""
    doubts = [*map(_doubts, decodings)]
    marked = np.any([decoding.is_in_a_span for decoding in decodings], axis=0)
    of_tokens = _cells(1, marked, np.sum([missed for _, missed in doubts], axis=0))
    return [cells for cells, _ in doubts], of_tokens


def _doubts(decoding: Decoding) -> tuple[bytes, Array]:
    """The cells of a layer's spans, and each token's chance of beginning a missed span."""
    (first, stop, label) = decoding.found.T
    marginals = decoding.marginals
    goes_on = marginals[stop % max(len(marginals), 1), tags.inside(label)]
    right = np.minimum(decoding.scores, 1 - goes_on)
    missed = marginals[:, tags.BEGINS].sum(axis=1)
    np.subtract.at(missed, first, right)
    if decoding.layer.is_long:
        odds = np.maximum(logit(missed.clip(0, 1)) / _CRFS_SLOPE, ODDS[1])
        missed = expit(odds) * (marginals[:, tags.BEGINS].sum(axis=1) > 0)
    return _cells(0, stop - first > 1, 1 - right), missed


def _cells(kind: int, flags: Array, doubt: Array) -> bytes:
    doubt = np.clip(doubt, 1e-9, 1 - 1e-9)
    steps = np.searchsorted(ODDS[:-1] + 0.25, np.log(doubt / (1 - doubt)))
    return ((2 * kind + flags) * len(ODDS) + steps).astype(np.uint8).tobytes()
