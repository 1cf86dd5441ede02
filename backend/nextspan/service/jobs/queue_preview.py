"""The next tasks, for the dashboard."""

import numpy as np

from nextspan.core import Json, Span
from nextspan.evaluation.excerpts import excerpt
from nextspan.models import Tagger
from nextspan.service.store import Context, EncodedData

_SHOWN = 5
_DOUBTS = ((0.4, "high"), (0.1, "some"))  # by the probability of all other tags


def save_next(context: Context, encoded: EncodedData, tagger: Tagger | None) -> None:
    """Store the first tasks of the queue, with the words of which the tagger is unsure."""
    shown: list[Json] = []
    for id in context.state.queue[:_SHOWN]:
        if id in context.state.drawn:
            shown.append({"task": id, "random": True})
            continue
        batch = encoded.dataset.tasks.take(np.array([encoded.ids.index(id)]))
        document, doubt = batch.documents[0], np.zeros(len(batch.words))
        if tagger:
            doubt = 1 - np.min([each.marginals.max(axis=1) for each in tagger.decode(batch)], 0)
        levels = np.select([doubt > least for least, _ in _DOUBTS], [n for _, n in _DOUBTS], "")
        words = map(Span, document.starts.tolist(), document.ends.tolist(), levels.tolist())
        marks, around = [word for word in words if word.label], int(document.starts[doubt.argmax()])
        shown.append({"task": id, "runs": excerpt(document.text, marks, [around])})
    context.project.db.write("queue_preview", {"tasks": shown})
