"""The next tasks, for the dashboard."""

import numpy as np

from nextspan import files
from nextspan.files import Json
from nextspan.model.tagger import Tagger
from nextspan.review.excerpts import excerpt
from nextspan.service.project.folder import Project
from nextspan.service.project.material import Ready
from nextspan.service.project.state import Progress
from nextspan.text.spans import Span

_SHOWN = 5
_DOUBTS = ((0.4, "high"), (0.1, "some"))  # by the probability of all other tags


def save_next(project: Project, progress: Progress, ready: Ready, tagger: Tagger | None) -> None:
    """The first tasks of the queue, with the words of which the tagger is unsure."""
    shown: list[Json] = []
    for id in progress.queue[:_SHOWN]:
        if id in progress.drawn:
            shown.append({"task": id, "random": True})
            continue
        batch = ready.lesson.tasks.take(np.array([ready.ids.index(id)]))
        document, doubt = batch.documents[0], np.zeros(len(batch.words))
        if tagger:
            doubt = 1 - np.min([each.marginals.max(axis=1) for each in tagger.decide(batch)], 0)
        levels = np.select([doubt > least for least, _ in _DOUBTS], [n for _, n in _DOUBTS], "")
        words = map(Span, document.starts.tolist(), document.ends.tolist(), levels.tolist())
        marks, around = [word for word in words if word.label], int(document.starts[doubt.argmax()])
        shown.append({"task": id, "runs": excerpt(document.text, marks, around)})
    files.write_json(project.upcoming, {"tasks": shown})
