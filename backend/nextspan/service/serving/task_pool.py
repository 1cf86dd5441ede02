"""The pool of a project that serves its own tasks."""

from collections.abc import Iterable, Mapping, Sequence

from nextspan.core import first_chunk
from nextspan.service.data.annotations import AnnotationSummary
from nextspan.service.data.documents import Documents
from nextspan.service.data.items import Unlabelled
from nextspan.service.data.shuffling import WINDOW_STEP, from_place, in_turn
from nextspan.service.store import Task


class TaskPool:
    """The unlabelled ones of some whole tasks. A large pool's window moves on with each label."""

    shares_documents = False
    sample: Sequence[int] = ()

    def __init__(
        self,
        tasks: Mapping[int, Task],
        answers: AnnotationSummary,
        documents: Documents,
        tokens: int,
    ):
        self._tasks = tasks
        self._answers = answers
        self._unjudged = [id for id in answers.unjudged if id in tasks]
        self.skipped = [id for id in answers.skipped if id in tasks]
        untouched = [task for task in tasks.values() if not task.annotations]
        self.blank = in_turn(task.id for task in untouched if _is_blank(task))
        waiting = in_turn(task.id for task in untouched if not _is_blank(task))

        candidates = [*from_place(waiting, WINDOW_STEP * len(answers.counted)), *self._unjudged]
        chosen = set(first_chunk(candidates, tokens, lambda id: len(documents[tasks[id].text])))
        unjudged = chosen.intersection(self._unjudged)
        self.window = [*in_turn(chosen - unjudged), *in_turn(unjudged)]
        self.is_whole = len(chosen) >= len(waiting)

    def shuffled(self, seed: int) -> Iterable[int]:
        return in_turn(self._tasks)

    def unlabelled(self) -> Unlabelled:
        tasks = self._tasks
        counted = self._answers.counted
        texts = [
            task.text for id, task in tasks.items() if id not in counted and not _is_blank(task)
        ]
        passed_over = sum(not _is_blank(tasks[id]) for id in (*self.skipped, *self._unjudged))
        return Unlabelled(len(texts), sum(map(len, texts)), len(texts) - passed_over)


def _is_blank(task: Task) -> bool:
    return not task.text or task.text.isspace()
