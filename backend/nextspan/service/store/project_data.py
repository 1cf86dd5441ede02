"""A project's stored tasks, turned into a round's dataset."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import blake2b

import numpy as np

from nextspan.active.learning import Dataset
from nextspan.core import Document, Example, Item, Layer, Predicted, Segmenter, first_chunk, look_up
from nextspan.core.layers import Masks, known_tags, with_depths
from nextspan.encoders import Cache
from nextspan.labelstudio.results import Annotation, example_of
from nextspan.models.batch import Batch, Vocabulary
from nextspan.service.store.annotations import AnnotationSummary
from nextspan.service.store.records import ProjectRecord
from nextspan.service.store.tasks import Task
from nextspan.supervision import aggregation
from nextspan.supervision.aggregation import AggregatedLabels

_WINDOW_STEP = 4  # tasks by which the window over a large pool moves for each one labelled
_MOST_WORDS = 500_000  # that a moving window leaves in a vocabulary


@dataclass(frozen=True)
class ProjectData:
    """A project's labelled and unlabelled documents, keyed by task id or by item."""

    answers: AnnotationSummary
    given: dict[int, Example]  # with their answers, the newest first
    pool: dict[Item, Document]  # in seeded random order; unjudged tasks fill what room is left
    last: list[int]  # skipped tasks and their copies, then blank ones
    whole_pool: bool  # false if `pool` is a window
    adjusted: Counter[str]
    predicted: dict[int, Predicted]  # where other models have predicted
    documents: "Documents"
    aggregated: dict[int, AggregatedLabels] = field(default_factory=dict)
    weighed: set[int] = field(default_factory=set)  # those of them that the background job gave

    @cached_property
    def is_team(self) -> bool:
        return aggregation.is_team([*self.given.values()])

    @cached_property
    def labelled(self) -> dict[int, Example]:
        """The labelled tasks as the tagger learns them, with a team's answers aggregated."""
        return {
            id: aggregation.learned(each, self.aggregated[id]) if id in self.aggregated else each
            for id, each in self.given.items()
        }

    @cached_property
    def exported(self) -> dict[int, Example]:
        """One person's work as they left it, and several people's merged. By rising id."""
        given = sorted(self.given.items())
        return {id: aggregation.exported(each, self.aggregated.get(id)) for id, each in given}

    def is_unaided(self, task: int) -> bool:
        """Whether a task was labelled with no span on show. People accept what they are shown."""
        return task in self.given and not any(each.is_aided for each in self.answers.counted[task])

    def with_aggregated(self, stored: dict[int, AggregatedLabels]) -> "ProjectData":
        """Add the stored aggregated labels, and aggregate newer answers without a tagger."""
        new = {id: e for id, e in self.given.items() if len(e.answers) > 1 and id not in stored}
        layers = self.answers.config.layers
        found = aggregation.aggregate_all([*new.values()], layers) if new else []
        aggregated = stored | dict(zip(new, found, strict=True))
        return replace(self, aggregated=aggregated, weighed={*stored})

    @classmethod
    def of(
        cls,
        tasks: Mapping[int, Task],
        record: ProjectRecord,
        *,
        tokens: int,
        documents: "Documents",
    ) -> "ProjectData":
        answers = AnnotationSummary.of(tasks, record.config)
        done = answers.counted
        unseen = record.history.unseen_labels(record.config, answers.annotations)
        layers = record.config.layers
        given = {
            id: documents.example(tasks[id], done[id], unseen, layers)
            for id in sorted(done, key=lambda id: max(a.updated for a in done[id]), reverse=True)
        }
        unlabelled = [task for task in tasks.values() if not task.annotations]
        blank = in_turn(task.id for task in unlabelled if not task.text or task.text.isspace())
        waiting = in_turn(task.id for task in unlabelled if task.text and not task.text.isspace())
        start = _WINDOW_STEP * len(done) % max(len(waiting), 1)
        turns = [*waiting[start:], *waiting[:start], *answers.unjudged]
        window = set(first_chunk(turns, tokens, lambda id: len(documents[tasks[id].text])))
        items = [*map(Item, in_turn(window - {*answers.unjudged}))]
        pool = {item: documents[item.cut_from(tasks[item.task].text)] for item in items}
        unwanted = {documents[tasks[id].text].key for id in answers.skipped}
        copies = [item.task for item, document in pool.items() if document.key in unwanted]
        pool = {item: document for item, document in pool.items() if document.key not in unwanted}
        pool |= {Item(id): documents[tasks[id].text] for id in answers.unjudged if id in window}
        adjusted = answers.counts + Counter(t.left_out for t in tasks.values() if t.left_out)
        last = [*answers.skipped, *copies, *blank]
        edited = {id for id, (first, *_) in done.items() if first.rewritten is not None}
        at_hand = (id for id in (*given, *(item.task for item in pool)) if id not in edited)
        predicted = {id: own for id in at_hand if (own := tasks[id].predicted)}
        is_whole = len(window) >= len(waiting)
        return cls(answers, given, pool, last, is_whole, adjusted, predicted, documents)

    def encoded(self, cache: Cache | None) -> "EncodedData":
        """The dataset of the documents that are encoded so far."""
        examples = {
            id: self.labelled[id]
            for id in sorted(self.labelled)
            if cache is None or self.labelled[id].document in cache
        }
        pool = {item: each for item, each in self.pool.items() if cache is None or each in cache}
        documents = [*(example.document for example in examples.values()), *pool.values()]
        vectors = cache.vectors(documents) if cache else None
        batch = Batch.of(documents, vectors, self.documents.vocabulary)
        items = [*map(Item, examples), *pool]
        batch = batch.with_predictions(self.predicted.get(item.task, {}) for item in items)
        layers = with_depths(self.answers.config.layers, examples.values())
        allowed, adjusted = known_tags(examples.values(), layers, self.documents.masks)
        places = np.arange(len(documents))
        labelled, unlabelled = places[: len(examples)], places[len(examples) :]
        spans = dict(enumerate(each.spans for each in examples.values()))
        dataset = Dataset(batch, layers, labelled, allowed, unlabelled, spans=spans)
        return EncodedData(self, dataset, items, adjusted + self.adjusted)


@dataclass(frozen=True)
class EncodedData:
    """The encoded part of a project's data, as a round's dataset."""

    data: ProjectData
    dataset: Dataset
    items: list[Item]  # by place in the dataset's batch
    adjusted: Counter[str]

    @cached_property
    def ids(self) -> list[int]:
        """The task at each place."""
        return [item.task for item in self.items]

    @cached_property
    def labelled_places(self) -> dict[int, int]:
        """Each labelled task's place."""
        return {self.ids[place]: place for place in self.dataset.labelled.tolist()}


class Documents(dict[str, Document]):
    """A cache of documents by their text, so that a round does not tokenise them again."""

    def __init__(self, segmenter: Segmenter, before: "Documents | None" = None):
        self.segmenter: Segmenter = segmenter
        before = before if before and before.segmenter == segmenter else None
        self.before: Mapping[str, Document] = before or {}
        goes_on = before is not None and len(before.vocabulary) < _MOST_WORDS
        self.vocabulary: Vocabulary = before.vocabulary if before and goes_on else Vocabulary()
        self.examples: dict[int, tuple[object, Example]] = before.examples if before else {}
        self.masks: Masks = before.masks if before else {}

    def example(
        self,
        task: Task,
        counted: list[Annotation],
        unseen: Callable[[Annotation], set[str]],
        layers: Sequence[Layer],
    ) -> Example:
        """A task's example: the same object, with its cached work, while nothing changes."""
        document = self[task.text]
        made_of = document, counted, [*map(unseen, counted)], layers
        if (known := self.examples.get(task.id)) is None or known[0] != made_of:
            example = example_of(counted, document, unseen, layers=layers)
            known = self.examples[task.id] = made_of, example
        return known[1]

    def __missing__(self, text: str) -> Document:
        known = self.before.get(text)
        self[text] = Document.from_text(text, self.segmenter) if known is None else known
        return self[text]


def shuffled(task: int) -> bytes:
    """A sort key for a random order that every process agrees on."""
    return blake2b(str(task).encode(), digest_size=8).digest()


def in_turn(tasks: Iterable[int]) -> list[int]:
    """Sort task ids by `shuffled`. Each key is worked out once, which matters with a million."""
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
