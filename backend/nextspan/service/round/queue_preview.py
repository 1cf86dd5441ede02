"""The next tasks, for the dashboard."""

from collections.abc import Sequence

import numpy as np

from nextspan.core import Json, Span
from nextspan.evaluation.excerpts import Runs, excerpt
from nextspan.models import Batch, Tagger
from nextspan.service.context import Context
from nextspan.service.data import EncodedData
from nextspan.service.store.records import QueuePreview

_SHOWN = 5
_LEVELS = {"high": 0.4, "some": 0.1}  # the least probability of all tags but the best


def save(
    context: Context, encoded: EncodedData, queue: Sequence[int], tagger: Tagger | None
) -> None:
    """Store the queue's first items, with the words of which the tagger is unsure."""
    shown: list[Json] = []
    for id in queue[:_SHOWN]:
        task = encoded.data.tasks[id].id
        if task in context.state.drawn:
            shown.append({"task": task, "random": True})
        else:
            batch = encoded.dataset.tasks.take(np.array([encoded.ids.index(id)]))
            shown.append({"task": task, "runs": _with_uncertainty(batch, tagger)})
    QueuePreview(shown).save(context.project)


def _with_uncertainty(batch: Batch, tagger: Tagger | None) -> Runs:
    (document,) = batch.documents
    uncertainty = np.zeros(len(document))
    if tagger:
        best = [decoding.marginals.max(axis=1) for decoding in tagger.decode(batch)]
        uncertainty = 1 - np.min(best, axis=0)
    levels = np.select([uncertainty > least for least in _LEVELS.values()], list(_LEVELS), "")
    words = map(Span, document.starts.tolist(), document.ends.tolist(), levels.tolist())
    most_uncertain = int(document.starts[uncertainty.argmax()])
    return excerpt(document.text, [word for word in words if word.label], [most_uncertain])
