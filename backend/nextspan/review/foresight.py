"""What a tagger made of tasks before it had learned them, and where it then proved wrong.

It can err at two kinds of place: a span that it gives may be wrong, and at any token a span may
begin that it missed. Each place falls in a **cell**, by its kind and the tagger's doubt there.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from nextspan.arrays import Array
from nextspan.model.batch import Batch
from nextspan.model.tagger import Tagger, spans_of
from nextspan.text import tags
from nextspan.text.spans import Example, Span, aligned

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
        """By cell: its places, and the errors among them."""
        cells, truth = np.frombuffer(self.cells, np.uint8), {s[:3] for s in aligned(example)}
        wrong = [span[:3] not in truth for span in self.spans]
        found = {span[:2] for span in self.spans if span[:3] in truth}
        starts = [start for start, end, _ in truth if (start, end) not in found]
        errors = np.append(wrong, np.zeros(len(example.document)))
        errors[len(wrong) + example.document.starts.searchsorted(starts)] = 1
        return np.bincount(cells, minlength=CELLS), np.bincount(cells, errors, CELLS)


def foresee(tagger: Tagger, batch: Batch, learned: int) -> list[Foresight]:
    return of_beliefs(batch, *tagger.decide(batch), tagger.labels, learned)


def of_beliefs(
    batch: Batch, given: Array, marginals: Array, labels: Sequence[str], learned: int
) -> list[Foresight]:
    first, stop, label = tags.entities(given, batch.sentences).T
    belief = np.append(marginals[np.arange(len(given)), given], 1)
    least = np.minimum.reduceat(belief, np.column_stack([first, stop]).ravel())[::2]
    goes_on = marginals[stop % max(len(given), 1), tags.inside(label)]
    right, missed = np.minimum(least, 1 - goes_on), marginals[:, tags.BEGINS].sum(axis=1)
    missed[first] -= right
    of_spans, of_tokens = _cells(0, stop - first > 1, 1 - right), _cells(1, given > 0, missed)
    edges = zip(
        pairwise(first.searchsorted(batch.offsets).tolist()),
        pairwise(batch.offsets.tolist()),
        strict=True,
    )
    return [
        Foresight(spans, of_spans[a:b] + of_tokens[c:d], learned)
        for spans, ((a, b), (c, d)) in zip(
            spans_of(batch, given, marginals, labels), edges, strict=True
        )
    ]


def _cells(kind: int, flags: Array, doubt: Array) -> bytes:
    doubt = np.clip(doubt, 1e-9, 1 - 1e-9)
    steps = np.searchsorted(ODDS[:-1] + 0.25, np.log(doubt / (1 - doubt)))
    return ((2 * kind + flags) * len(ODDS) + steps).astype(np.uint8).tobytes()
