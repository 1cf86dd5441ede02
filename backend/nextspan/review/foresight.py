"""What a tagger made of tasks before it had learned them, and where it then proved wrong.

It can err at two kinds of place: a span that it gives may be wrong, and at any token a span may
begin that it missed. Each place falls in a **cell**, by its kind and the tagger's doubt there.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from nextspan.arrays import Array, ranges
from nextspan.model.batch import Batch
from nextspan.model.decoding import Decision, spans_in, united
from nextspan.model.tagger import Tagger
from nextspan.text import tags
from nextspan.text.spans import Example, Span, aligned, trimmed

ODDS = np.arange(-16, 8, 0.5)  # of an error as the tagger has it, in logarithms
# A cell is by these three: span or token; whether long, or in a span; and the odds.
SHAPE = (2, 2, len(ODDS))
CELLS = int(np.prod(SHAPE))


class Foresight(NamedTuple):
    """Of one task."""

    spans: Sequence[Span]
    cells: bytes  # each span's, and then each token's
    learned: int  # the tasks that the tagger had learned

    def written(self) -> list[Any]:
        return [[span[:3] for span in self.spans], self.cells.hex(), self.learned]

    @classmethod
    def read(cls, written: Sequence[Any]) -> "Foresight":
        spans, cells, learned = written
        return cls([Span(*span) for span in spans], bytes.fromhex(cells), learned)

    def outcome(self, example: Example) -> tuple[Array, Array]:
        """By cell: its places, and the errors among them, in whole tokens."""
        cells, truth = np.frombuffer(self.cells, np.uint8), {s[:3] for s in aligned(example)}
        wrong = [span[:3] not in truth for span in self.spans]
        found = {span[:2] for span in self.spans if span[:3] in truth}
        starts = [start for start, _ in {span[:2] for span in truth} - found]
        errors = np.append(wrong, np.zeros(len(example.document)))
        np.add.at(errors, len(wrong) + example.document.starts.searchsorted(starts), 1)
        return np.bincount(cells, minlength=CELLS), np.bincount(cells, errors, CELLS)

    def near_misses(self, example: Example) -> int:
        """Its spans that have the right tokens, where a person marked only a part of a word."""
        widened = {span[:3] for span in {*aligned(example)} - {*trimmed(example)}}
        return sum(span[:3] in widened for span in self.spans)


def foresee(tagger: Tagger, batch: Batch, learned: int) -> list[Foresight]:
    return of_beliefs(batch, tagger.decide(batch), learned)


def of_beliefs(batch: Batch, decisions: Sequence[Decision], learned: int) -> list[Foresight]:
    """A span has the cell that its surest layer gives it, and a token the doubts of all layers."""
    layers, by_layer = [each.layer for each in decisions], [spans_in(batch, d) for d in decisions]
    doubts, marked = [*map(_doubts, decisions)], np.zeros(len(batch.words), bool)
    for first, stop, _ in (each.found.T for each in decisions):
        marked[ranges(first, stop - first)] = True
    of_tokens = _cells(1, marked, np.sum([missed for _, missed in doubts], axis=0))
    of_spans, found = [iter(cells) for cells, _ in doubts], []
    for (start, stop), *own in zip(pairwise(batch.offsets.tolist()), *by_layer, strict=True):
        cell = {s: next(cells) for spans, cells in zip(own, of_spans, strict=True) for s in spans}
        spans = united(own, layers)
        cells = bytes(map(cell.__getitem__, spans)) + of_tokens[start:stop]
        found.append(Foresight(spans, cells, learned))
    return found


def _doubts(decision: Decision) -> tuple[bytes, Array]:
    """Its spans' cells; and by token, the chance that a span begins there that it lacks."""
    (first, stop, label), marginals = decision.found.T, decision.marginals
    goes_on = marginals[stop % max(len(marginals), 1), tags.inside(label)]
    right, missed = np.minimum(decision.scores, 1 - goes_on), marginals[:, tags.BEGINS].sum(axis=1)
    np.subtract.at(missed, first, right)
    return _cells(0, stop - first > 1, 1 - right), missed


def _cells(kind: int, flags: Array, doubt: Array) -> bytes:
    doubt = np.clip(doubt, 1e-9, 1 - 1e-9)
    steps = np.searchsorted(ODDS[:-1] + 0.25, np.log(doubt / (1 - doubt)))
    return ((2 * kind + flags) * len(ODDS) + steps).astype(np.uint8).tobytes()
