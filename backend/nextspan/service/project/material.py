"""What a project offers to learn from and to rank."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import blake2b
from pathlib import Path

import numpy as np

from nextspan.arrays import look_up
from nextspan.evidence import consensus
from nextspan.evidence.consensus import Verdict
from nextspan.labelstudio.results import Annotation, example_of
from nextspan.learning import Lesson
from nextspan.model.batch import Batch, Vocabulary
from nextspan.model.cache import Cache, open_cache
from nextspan.model.encoding import Encoding
from nextspan.service.project import outcomes, verdicts
from nextspan.service.project.answers import Answers
from nextspan.service.project.folder import Project
from nextspan.service.project.journal import Journal, Task
from nextspan.service.project.state import Link
from nextspan.settings import Settings
from nextspan.text import tags
from nextspan.text.document import Document
from nextspan.text.layers import Masks, known_tags, with_depths
from nextspan.text.slices import first_slice
from nextspan.text.spans import Example, Layer, Predicted

_WINDOW_STEP = 4  # tasks by which the window over a large pool moves for each one labelled
_MOST_BELIEFS = 20_000_000  # tokens times tags, so that many labels narrow the window
_MOST_WORDS = 500_000  # that a moving window leaves in a vocabulary
_TOKENS_KEPT = 4_000_000  # of the projects that were at work last


@dataclass(frozen=True)
class Material:
    """Each part is by task id."""

    answers: Answers
    given: dict[int, Example]  # with their answers, the newest first
    pool: dict[int, Document]  # in seeded random order; unjudged tasks fill what room is left
    last: list[int]  # skipped tasks and their copies, then blank ones
    whole_pool: bool  # false if `pool` is a window
    adjusted: Counter[str]
    predicted: dict[int, Predicted]  # where other models have predicted
    documents: "Documents"
    verdicts: dict[int, Verdict] = field(default_factory=dict)
    weighed: set[int] = field(default_factory=set)  # those of them that the slow job gave

    @cached_property
    def is_team(self) -> bool:
        return consensus.is_team([*self.given.values()])

    @cached_property
    def labelled(self) -> dict[int, Example]:
        """As they are learned."""
        return {
            id: consensus.learned(each, self.verdicts[id]) if id in self.verdicts else each
            for id, each in self.given.items()
        }

    @cached_property
    def exported(self) -> dict[int, Example]:
        """One person's work as they left it, and several people's merged. By rising id."""
        given = sorted(self.given.items())
        return {id: consensus.exported(each, self.verdicts.get(id)) for id, each in given}

    def is_unaided(self, task: int) -> bool:
        """Whether it was labelled with no span on show. People accept what they are shown."""
        return task in self.given and not any(each.is_aided for each in self.answers.heard[task])

    def with_verdicts(self, stored: dict[int, Verdict]) -> "Material":
        """Until the slow job has weighed a task's several answers, they alone decide."""
        new = {id: e for id, e in self.given.items() if len(e.answers) > 1 and id not in stored}
        found = consensus.weigh([*new.values()], self.answers.config.layers) if new else []
        return replace(
            self, verdicts=stored | dict(zip(new, found, strict=True)), weighed={*stored}
        )

    @classmethod
    def of(
        cls, tasks: Mapping[int, Task], link: Link, *, tokens: int, documents: "Documents"
    ) -> "Material":
        answers = Answers.of(tasks, link.config)
        done, unseen = answers.heard, link.history.unseen_labels(link.config, answers.annotations)
        layers = link.config.layers
        given = {
            id: documents.example(tasks[id], done[id], unseen, layers)
            for id in sorted(done, key=lambda id: max(a.updated for a in done[id]), reverse=True)
        }
        unlabelled = [task for task in tasks.values() if not task.annotations]
        blank = in_turn(task.id for task in unlabelled if not task.text or task.text.isspace())
        waiting = in_turn(task.id for task in unlabelled if task.text and not task.text.isspace())
        start = _WINDOW_STEP * len(done) % max(len(waiting), 1)
        turns = [*waiting[start:], *waiting[:start], *answers.unjudged]
        window = set(first_slice(turns, tokens, lambda id: len(documents[tasks[id].text])))
        pool = {id: documents[tasks[id].text] for id in in_turn(window - {*answers.unjudged})}
        unwanted = {documents[tasks[id].text].key for id in answers.skipped}
        copies = [id for id, document in pool.items() if document.key in unwanted]
        pool = {id: document for id, document in pool.items() if document.key not in unwanted}
        pool |= {id: documents[tasks[id].text] for id in answers.unjudged if id in window}
        adjusted = answers.counts + Counter(
            task.left_out for task in tasks.values() if task.left_out
        )
        last = [*answers.skipped, *copies, *blank]
        edited = {id for id, (first, *_) in done.items() if first.rewritten is not None}
        predicted = {
            id: own for id in (*given, *pool) if (own := tasks[id].predicted) and id not in edited
        }
        return cls(
            answers, given, pool, last, len(window) >= len(waiting), adjusted, predicted, documents
        )

    def ready(self, cache: Cache | None) -> "Ready":
        """The lesson from what is encoded so far."""
        examples = {
            id: self.labelled[id]
            for id in sorted(self.labelled)
            if cache is None or self.labelled[id].document in cache
        }
        pool = {id: each for id, each in self.pool.items() if cache is None or each in cache}
        documents = [*(example.document for example in examples.values()), *pool.values()]
        batch = Batch.of(
            documents, cache.vectors(documents) if cache else None, self.documents.vocabulary
        )
        batch = batch.hearing(self.predicted.get(id, {}) for id in (*examples, *pool))
        layers = with_depths(self.answers.config.layers, examples.values())
        allowed, adjusted = known_tags(examples.values(), layers, self.documents.masks)
        places = np.arange(len(documents))
        lesson = Lesson(batch, layers, places[: len(examples)], allowed, places[len(examples) :])
        return Ready(lesson, [*examples, *pool], adjusted + self.adjusted)


@dataclass(frozen=True)
class Ready:
    lesson: Lesson
    ids: list[int]  # by place in the lesson's tasks
    adjusted: Counter[str]


class Documents(dict[str, Document]):
    """By text. What the last round tokenised is not tokenised again, nor its labels read."""

    def __init__(self, before: "Documents | None" = None):
        self.before: Mapping[str, Document] = before or {}
        goes_on = before is not None and len(before.vocabulary) < _MOST_WORDS
        self.vocabulary: Vocabulary = before.vocabulary if before and goes_on else Vocabulary()
        self.examples: dict[int, tuple[object, Example]] = before.examples if before else {}
        self.masks: Masks = before.masks if before else {}

    def example(
        self,
        task: Task,
        heard: list[Annotation],
        unseen: Callable[[Annotation], set[str]],
        layers: Sequence[Layer],
    ) -> Example:
        """The same object while nothing changes, with all that it has worked out."""
        document = self[task.text]
        made_of = document, heard, [*map(unseen, heard)], layers
        if (known := self.examples.get(task.id)) is None or known[0] != made_of:
            known = self.examples[task.id] = (
                made_of,
                example_of(heard, document, unseen, layers=layers),
            )
        return known[1]

    def __missing__(self, text: str) -> Document:
        known = self.before.get(text)
        self[text] = Document.from_text(text) if known is None else known
        return self[text]


_tokenised: dict[Path, tuple[Documents, int]] = {}  # the project that was at work last, last


def material_of(project: Project, link: Link, settings: Settings) -> Material:
    documents = Documents(_tokenised.pop(project.folder, (None, 0))[0])
    tasks = Journal.of(project).tasks
    tokens = min(settings.pool_tokens, _MOST_BELIEFS // tags.count(len(link.config.labels)))
    material = Material.of(tasks, link, tokens=tokens, documents=documents)
    documents.before = {}
    while sum(tokens for _, tokens in _tokenised.values()) > _TOKENS_KEPT:
        del _tokenised[next(iter(_tokenised))]
    _tokenised[project.folder] = documents, sum(map(len, documents.values()))
    if not material.is_team:
        return material
    return material.with_verdicts(verdicts.current(project, material.given))


def cache_of(project: Project, settings: Settings, encoding: Encoding | None) -> Cache | None:
    """Whichever process finds a damaged file, the project's status tells of it."""
    cache = open_cache(settings.cache_dir, encoding) if encoding else None
    if cache and cache.damaged:
        cache.damaged = 0
        outcomes.note_mended(
            project, "A file in the cache was damaged. Its texts are encoded again."
        )
    return cache


def shuffled(task: int) -> bytes:
    """A sort key for a random order that every process agrees on."""
    return blake2b(str(task).encode(), digest_size=8).digest()


def in_turn(tasks: Iterable[int]) -> list[int]:
    """Sorted by `shuffled`. Each key is worked out once, which matters with a million."""
    global _keys
    ids = np.fromiter(tasks, np.int64)
    rows, known = look_up(_keys[0], ids)
    if not known.all():
        new = ids[~known]
        keys = np.frombuffer(b"".join(map(shuffled, new.tolist())), ">u8") >> 1
        both = np.hstack([_keys, np.vstack([new, keys.astype(np.int64)])])
        _keys = both[:, both[0].argsort(kind="stable")]
        rows, _ = look_up(_keys[0], ids)
    return ids[_keys[1, rows].argsort()].tolist()


_keys = np.zeros((2, 0), np.int64)  # rising ids, and each one's key
