"""What a project offers to learn from and to rank."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b
from pathlib import Path

import numpy as np

from nextspan.labelstudio.results import Annotation, decisive
from nextspan.learning import Lesson
from nextspan.model.batch import Batch
from nextspan.model.cache import Cache, open_cache
from nextspan.model.encoding import Encoding
from nextspan.service.project.folder import Project, State
from nextspan.service.project.mirror import Task, mirror_of
from nextspan.settings import Settings
from nextspan.text.document import Document
from nextspan.text.spans import Example, known_tags

_WINDOW_STEP = 4  # tasks by which the window over a large pool moves for each one labelled


@dataclass(frozen=True)
class Material:
    """Each part is by task id."""

    labelled: dict[int, Example]  # the newest first
    pool: dict[int, Document]  # in seeded random order
    last: list[int]  # skipped tasks and their copies, then blank ones
    whole_pool: bool  # false if `pool` is a window
    adjusted: Counter[str]

    @classmethod
    def of(
        cls, tasks: Mapping[int, Task], label_since: Mapping[str, str], *, tokens: int, owner: Path
    ) -> "Material":
        documents = _documents_of(owner)
        adjusted = Counter(task.left_out for task in tasks.values() if task.left_out)
        chosen = {id: decisive(task.annotations) for id, task in tasks.items() if task.annotations}
        done = {id: annotation for id, annotation in chosen.items() if annotation}
        labelled = {}
        for id in sorted(done, key=lambda id: done[id].updated, reverse=True):
            document = documents(done[id].earlier_text or tasks[id].text)
            labelled[id] = Example(document, done[id].spans, _unseen(done[id], label_since))
            adjusted["edited_text"] += done[id].earlier_text is not None
            adjusted["several_annotations"] += sum(not a.skip for a in tasks[id].annotations) > 1
        skipped = [id for id in chosen if id not in done]
        unwanted = {documents(tasks[id].text).key for id in skipped}
        waiting = sorted(tasks.keys() - chosen.keys(), key=shuffled)
        blank = [id for id in waiting if not tasks[id].text.strip()]
        waiting = [id for id in waiting if tasks[id].text.strip()]
        start = _WINDOW_STEP * len(done) % max(len(waiting), 1)
        pool = {}
        for id in waiting[start:] + waiting[:start]:
            if tokens <= 0:
                break
            pool[id] = documents(tasks[id].text)
            tokens -= len(pool[id])
        whole = len(pool) == len(waiting)
        copies = [id for id, document in pool.items() if document.key in unwanted]
        pool = {id: pool[id] for id in waiting if id in pool and pool[id].key not in unwanted}
        documents.forget_unused()
        return cls(labelled, pool, [*skipped, *copies, *blank], whole, +adjusted)

    def ready(self, cache: Cache | None, labels: Sequence[str]) -> "Ready":
        """The lesson from what is encoded so far."""
        examples = {
            id: self.labelled[id]
            for id in sorted(self.labelled)
            if cache is None or self.labelled[id].document in cache
        }
        pool = {id: each for id, each in self.pool.items() if cache is None or each in cache}
        documents = [*(example.document for example in examples.values()), *pool.values()]
        batch = Batch.of(documents, cache.vectors(documents) if cache else None)
        allowed, adjusted = known_tags(examples.values(), labels)
        places = np.arange(len(documents))
        lesson = Lesson(batch, labels, places[: len(examples)], allowed, places[len(examples) :])
        return Ready(lesson, [*examples, *pool], adjusted + self.adjusted)


@dataclass(frozen=True)
class Ready:
    lesson: Lesson
    ids: list[int]  # by place in the lesson's tasks
    adjusted: Counter[str]


def material_of(project: Project, state: State, settings: Settings) -> Material:
    mirror = mirror_of(project.folder)
    mirror.replay()
    since = state.label_since
    return Material.of(mirror.tasks, since, tokens=settings.pool_tokens, owner=project.folder)


def cache_of(project: Project, root: Path, encoding: Encoding | None) -> Cache | None:
    """Whichever process finds a damaged file, the project's status tells of it."""
    cache = open_cache(root, encoding) if encoding else None
    if cache and cache.damaged:
        cache.damaged = 0
        project.note_mended("A file in the cache was damaged. Its texts are encoded again.")
    return cache


@lru_cache(maxsize=2**18)
def shuffled(task: int) -> bytes:
    """A sort key for a random order that every process agrees on."""
    return blake2b(str(task).encode(), digest_size=8).digest()


def _unseen(annotation: Annotation, label_since: Mapping[str, str]) -> set[str]:
    later = {label for label, since in label_since.items() if since and annotation.updated <= since}
    return later - {span.label for span in annotation.spans}


class _Documents:
    """Tokenises a text once, for as long as each round goes on asking for it."""

    def __init__(self) -> None:
        self._before: dict[str, Document] = {}
        self._used: dict[str, Document] = {}

    def __call__(self, text: str) -> Document:
        if text not in self._used:
            known = self._before.get(text)
            self._used[text] = Document.from_text(text) if known is None else known
        return self._used[text]

    def forget_unused(self) -> None:
        self._before, self._used = self._used, {}


@lru_cache(maxsize=8)
def _documents_of(_owner: Path) -> _Documents:
    return _Documents()
