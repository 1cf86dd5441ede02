"""A project's stored tasks, turned into a round's dataset."""

from collections import ChainMap, Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from nextspan.active.facts import FactData
from nextspan.active.learning import Dataset
from nextspan.core import Document, Example, FactType, Predicted, first_chunk
from nextspan.core.fact_types import as_used
from nextspan.core.layers import known_tags, with_depths
from nextspan.core.passages import LabelledPassage
from nextspan.encoders import Cache
from nextspan.evaluation import settled_spans
from nextspan.models.batch import Batch
from nextspan.models.facts.knowledge_base import KnowledgeBase
from nextspan.service.store.annotations import AnnotationSummary
from nextspan.service.store.documents import Documents
from nextspan.service.store.passages import Passages
from nextspan.service.store.records import ProjectRecord
from nextspan.service.store.rulings import Ruling
from nextspan.service.store.shuffling import WINDOW_STEP, in_turn
from nextspan.service.store.tasks import Task
from nextspan.supervision import aggregation
from nextspan.supervision.aggregation import AggregatedLabels


@dataclass(frozen=True)
class ProjectData:
    """A project's labelled and unlabelled documents, keyed by task id."""

    tasks: Mapping[int, Task]  # with `passages`: those, and the documents that have annotations
    answers: AnnotationSummary
    given: dict[int, Example]  # with their answers, the newest first
    pool: dict[int, Document]  # in seeded random order; unjudged tasks fill what room is left
    last: list[int]  # skipped tasks and their copies, then blank ones
    whole_pool: bool  # false if `pool` is a window
    adjusted: Counter[str]
    predicted: dict[int, Predicted]  # where other models have predicted
    documents: Documents
    passages: Passages | None = None
    sample: Sequence[int] = ()  # unlabelled passages at random, if the pool is a window
    knowledge_base: KnowledgeBase | None = None
    removed_labels: Collection[str] = ()  # that have left the config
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

    @cached_property
    def labelled_passages(self) -> dict[int, list[LabelledPassage]]:
        """Each document's passages as they are exported."""
        found: dict[int, list[LabelledPassage]] = {}
        for id, each in self.exported.items() if self.passages else ():
            if item := self.tasks[id].source:
                settled = each.with_spans(settled_spans(each))
                found.setdefault(item.task, []).append((item.start, settled))
        return found

    @cached_property
    def fact_types(self) -> list[FactType]:
        return as_used(self.answers.fact_types, [e.labels for e in self.labelled.values()])

    def shuffled(self, seed: int) -> Iterable[int]:
        """All that can be served, in random order."""
        return self.passages.shuffled(seed) if self.passages else in_turn(self.tasks)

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
        documents: Documents,
        served: Mapping[int, Task] | None = None,
        settled: Mapping[int, Ruling] = {},
        knowledge_base: KnowledgeBase | None = None,
        predicted: Callable[[Task], Predicted] = lambda task: task.predicted,
    ) -> "ProjectData":
        """Read a project's tasks, and those `served` in its passage project, if it has one."""
        answers, passages, sample = AnnotationSummary.of(tasks, record.config), None, []
        left_out = Counter(task.left_out for task in tasks.values() if task.left_out)
        if served is None:
            window, last, is_whole = _window(tasks, answers, tokens, documents)
        else:
            documents.sources = tasks
            passages = Passages(tasks, served, answers.counted.keys(), documents)
            annotated = {id: task for id, task in tasks.items() if task.annotations}
            answers = AnnotationSummary.of(annotated | passages.tasks, record.config)
            ranked = passages.window(tokens, answers.counted)
            closed, last = {*answers.counted, *answers.skipped}, []
            window = in_turn(e.id for id in ranked for e in passages.of(id) if e.id not in closed)
            if not (is_whole := len(ranked) == len(passages.open)):
                some = (each for id in passages.sample(tokens // 2) for each in passages.of(id))
                sample = [each.id for each in some if each.id not in answers.counted]
            tasks = ChainMap(passages.tasks, annotated)

        answers.settle(settled)
        answers.drop_free_text(has_vocabulary=bool(knowledge_base))
        done, layers = answers.counted, record.config.layers
        unseen = record.history.unseen(record.config, answers.annotations)
        given = {
            id: documents.example(tasks[id], done[id], unseen, layers)
            for id in sorted(done, key=lambda id: max(a.updated for a in done[id]), reverse=True)
        }
        skipped = [id for id in answers.skipped if not passages or tasks[id].source]
        unwanted, unjudged = {documents.of(tasks[id]).key for id in skipped}, {*answers.unjudged}
        pool = {id: documents.of(tasks[id]) for id in window}
        copies = [id for id, each in pool.items() if each.key in unwanted and id not in unjudged]
        for id in copies:
            del pool[id]
        edited = {id for id, (first, *_) in done.items() if first.rewritten is not None}
        at_hand = (id for id in (*given, *pool) if id not in edited)
        theirs = {id: own for id in at_hand if (own := predicted(tasks[id]))}
        return cls(
            tasks=tasks,
            answers=answers,
            given=given,
            pool=pool,
            last=[*skipped, *copies, *last],
            whole_pool=is_whole,
            adjusted=answers.counts + left_out,
            predicted=theirs,
            documents=documents,
            passages=passages,
            sample=sample,
            knowledge_base=knowledge_base,
            removed_labels=record.history.removed_labels(record.config),
        )

    def encoded(self, cache: Cache | None) -> "EncodedData":
        """The dataset of the documents that are encoded so far."""
        examples = {
            id: self.labelled[id]
            for id in sorted(self.labelled)
            if cache is None or self.labelled[id].document in cache
        }
        pool = {id: each for id, each in self.pool.items() if cache is None or each in cache}
        documents = [*(example.document for example in examples.values()), *pool.values()]
        vectors = cache.vectors(documents) if cache else None
        batch = Batch.of(documents, vectors, self.documents.vocabulary)
        ids = [*examples, *pool]
        batch = batch.with_predictions(self.predicted.get(id, {}) for id in ids)
        layers = with_depths(self.answers.config.layers, examples.values())
        allowed, adjusted = known_tags(
            examples.values(), layers, self.documents.masks, self.removed_labels
        )
        places = np.arange(len(documents))
        labelled, unlabelled = places[: len(examples)], places[len(examples) :]
        spans = dict(enumerate(each.spans for each in examples.values()))
        config, types = self.answers.config, self.fact_types
        given = dict(enumerate(each.trimmed for each in examples.values())) if types else {}
        facts = FactData(types, given, self.knowledge_base, config.labels, config.concepts)
        dataset = Dataset(batch, layers, labelled, allowed, unlabelled, spans=spans, facts=facts)
        return EncodedData(self, dataset, ids, adjusted + self.adjusted)


@dataclass(frozen=True)
class EncodedData:
    """The encoded part of a project's data, as a round's dataset."""

    data: ProjectData
    dataset: Dataset
    ids: list[int]  # the task at each place in the dataset's batch
    adjusted: Counter[str]

    @cached_property
    def labelled_places(self) -> dict[int, int]:
        """Each labelled task's place."""
        return {self.ids[place]: place for place in self.dataset.labelled.tolist()}


def _window(
    tasks: Mapping[int, Task], answers: AnnotationSummary, tokens: int, documents: Documents
) -> tuple[list[int], list[int], bool]:
    """The tasks to rank, the blank ones, and whether the first are all that wait."""
    unlabelled = [task for task in tasks.values() if not task.annotations]
    blank = in_turn(task.id for task in unlabelled if not task.text or task.text.isspace())
    waiting = in_turn(task.id for task in unlabelled if task.text and not task.text.isspace())
    start = WINDOW_STEP * len(answers.counted) % max(len(waiting), 1)
    turns = [*waiting[start:], *waiting[:start], *answers.unjudged]
    window = set(first_chunk(turns, tokens, lambda id: len(documents[tasks[id].text])))
    unjudged = in_turn(id for id in answers.unjudged if id in window)
    return [*in_turn(window - {*unjudged}), *unjudged], blank, len(window) >= len(waiting)
