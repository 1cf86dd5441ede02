"""A project's items, turned into a round's dataset."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np

from nextspan.active.facts import FactData
from nextspan.active.learning import Dataset
from nextspan.core import Document, Example, FactType, Labels, Layer, Predicted
from nextspan.core.fact_types import as_used
from nextspan.core.labels import labels_without_examples
from nextspan.core.layers import known_tags, with_depths
from nextspan.core.long_spans import with_long_labels
from nextspan.core.passages.changes import with_changes
from nextspan.core.passages.joining import join
from nextspan.encoders import Cache
from nextspan.models.batch import Batch
from nextspan.models.facts.knowledge_base import KnowledgeBase
from nextspan.service.data.annotations import AnnotationSummary
from nextspan.service.data.documents import Documents
from nextspan.service.data.items import Items
from nextspan.service.data.readings import second_readings
from nextspan.service.store import ProjectRecord, Task
from nextspan.supervision import aggregation
from nextspan.supervision.aggregation import AggregatedLabels
from nextspan.supervision.second_readings import SecondReading


@dataclass(frozen=True)
class ProjectData:
    """A project's labelled and unlabelled documents, keyed by item."""

    items: Items
    # The labelled items with people's answers, the newest first.
    given: dict[int, Example]
    pool: dict[int, Document]  # in seeded random order; unjudged items fill what room is left
    # The items to serve last: skipped ones and their copies, and then blank ones.
    last: list[int]
    adjusted: Counter[str]
    predicted: dict[int, Predicted]  # where other models have predicted
    documents: Documents
    knowledge_base: KnowledgeBase | None = None
    removed_labels: Collection[str] = ()  # that have left the config
    second_readings: dict[int, SecondReading] = field(default_factory=dict)
    aggregated: dict[int, AggregatedLabels] = field(default_factory=dict)
    # The items whose labels the `aggregate` job has merged.
    weighed: set[int] = field(default_factory=set)

    @classmethod
    def of(
        cls,
        items: Items,
        record: ProjectRecord,
        documents: Documents,
        *,
        knowledge_base: KnowledgeBase | None = None,
        predicted: Callable[[Task], Predicted] = lambda task: task.predicted,
    ) -> "ProjectData":
        tasks = items.tasks
        answers = items.answers
        answers.drop_free_text(has_vocabulary=bool(knowledge_base))
        counted = answers.counted
        unseen = record.history.unseen(record.config, answers.annotations)
        layers = record.config.layers
        by_age = sorted(counted, key=lambda id: max(a.updated for a in counted[id]), reverse=True)
        examples = {id: documents.example(tasks[id], counted[id], unseen, layers) for id in by_age}

        pool = {id: documents.of(tasks[id]) for id in items.pool.window}
        skipped_texts = {documents.of(tasks[id]).key for id in items.pool.skipped}
        unjudged = set(answers.unjudged)
        unwanted = [id for id in pool if pool[id].key in skipped_texts and id not in unjudged]
        for id in unwanted:
            del pool[id]

        # Another model's offsets are those of the text before any edit.
        edited = {id for id, (first, *_) in counted.items() if first.rewritten is not None}
        predictions = ((id, predicted(tasks[id])) for id in (*examples, *pool) if id not in edited)
        left_out = Counter(task.left_out for task in documents.tasks.values() if task.left_out)
        return cls(
            items=items,
            given=examples,
            pool=pool,
            last=[*items.pool.skipped, *unwanted, *items.pool.blank],
            adjusted=answers.counts + left_out,
            predicted={id: by_version for id, by_version in predictions if by_version},
            documents=documents,
            knowledge_base=knowledge_base,
            removed_labels=record.history.removed_labels(record.config),
            second_readings=second_readings(items, examples, documents, record),
        )

    @property
    def tasks(self) -> Mapping[int, Task]:
        return self.items.tasks

    @property
    def answers(self) -> AnnotationSummary:
        return self.items.answers

    @cached_property
    def is_team(self) -> bool:
        return aggregation.is_team([*self.given.values()])

    @cached_property
    def labelled(self) -> dict[int, Example]:
        """The labelled items as the tagger learns them, with a team's answers aggregated."""
        aggregated = self.aggregated
        learned = {
            id: aggregation.learned(example, aggregated[id]) if id in aggregated else example
            for id, example in self.given.items()
        }
        return learned | self._after_audits

    @cached_property
    def before_audits(self) -> dict[int, Example]:
        """One person's work as they left it, and several people's merged. By rising id."""
        return {
            id: aggregation.exported(self.given[id], self.aggregated.get(id))
            for id in sorted(self.given)
        }

    @cached_property
    def exported(self) -> dict[int, Example]:
        """The same, with what second readings have changed."""
        return self.before_audits | self._after_audits

    @cached_property
    def _after_audits(self) -> dict[int, Example]:
        readings = self.second_readings.items()
        return {id: reading.applied_to(self.before_audits[id]) for id, reading in readings}

    @cached_property
    def fact_types(self) -> list[FactType]:
        return as_used(self.answers.fact_types, self.labelled.values())

    @cached_property
    def layers(self) -> list[Layer]:
        """The config's layers, with one more for each long label."""
        return with_long_labels(self.answers.config.layers, self.labelled.values())

    @cached_property
    def labels_without_examples(self) -> list[str]:
        """The labels of which nobody knows if the corpus has any, as some text is still unread."""
        missing = labels_without_examples(self.answers.config.labels, self.labelled.values())
        if missing and not self.items.pool.unlabelled().items:
            unasked = {name for e in self.labelled.values() for name in e.labels.unseen_labels}
            return [label for label in missing if label in unasked]
        return missing

    @property
    def partly_labelled(self) -> set[int]:
        """The documents of which people have labelled something, but not all at once."""
        return {*self.items.parts, *self.items.changes}

    def peoples_labels(self, document: int) -> Example | None:
        """All that people have said of a document, with what nobody was asked."""
        if document not in self.items.parts and document not in self.items.changes:
            return self.exported.get(document)
        parts = self.items.parts.get(document, ())
        joined = join(
            self.documents[self.documents.tasks[document].text],
            [(self.tasks[id].item.start, self.exported[id]) for id in parts],
            self.layers,
        )
        changes = self.items.changes.get(document, ())
        return replace(joined, labels=reduce(with_changes, changes, joined.labels))

    def with_aggregated(self, stored: dict[int, AggregatedLabels]) -> "ProjectData":
        """Add the stored aggregated labels, and aggregate newer answers without a tagger."""
        new = {
            id: example
            for id, example in self.given.items()
            if len(example.answers) > 1 and id not in stored
        }
        layers = self.answers.config.layers
        merged = aggregation.aggregate_all([*new.values()], layers) if new else []
        aggregated = stored | dict(zip(new, merged, strict=True))
        return replace(self, aggregated=aggregated, weighed={*stored})

    def encoded(self, cache: Cache | None) -> "EncodedData":
        """The dataset of the documents that are encoded so far."""
        examples = {
            id: self.labelled[id]
            for id in sorted(self.labelled)
            if cache is None or self.labelled[id].document in cache
        }
        pool = {id: text for id, text in self.pool.items() if cache is None or text in cache}
        ids = [*examples, *pool]
        documents = [*(example.document for example in examples.values()), *pool.values()]
        vectors = cache.vectors(documents) if cache else None
        batch = Batch.of(documents, vectors, self.documents.vocabulary)
        batch = batch.with_predictions(self.predicted.get(id, {}) for id in ids)

        config = self.answers.config
        layers = with_depths(config.layers, examples.values())
        allowed, adjusted = known_tags(
            examples.values(), layers, self.documents.masks, self.removed_labels
        )
        by_place = dict(enumerate(examples.values()))
        with_facts = by_place if self.fact_types else {}
        facts = FactData(
            types=self.fact_types,
            given={place: example.trimmed for place, example in with_facts.items()},
            knowledge_base=self.knowledge_base,
            labels=config.labels,
            concepts=config.concepts,
            visited=self._choices_from_visits(cache),
        )
        dataset = Dataset(
            tasks=batch,
            layers=layers,
            labelled=np.arange(len(examples)),
            allowed=allowed,
            pool=np.arange(len(examples), len(documents)),
            spans={place: example.spans for place, example in by_place.items()},
            facts=facts,
        )
        return EncodedData(self, dataset, ids, adjusted + self.adjusted)

    def _choices_from_visits(self, cache: Cache | None) -> list[tuple[Batch, list[Labels]]]:
        """The documents whose choices people answered in the document, and in no passage."""
        examples = []
        for id in self.items.changes if any(type.is_choice for type in self.fact_types) else ():
            passages = (self.labelled[part].document for part in self.items.parts.get(id, ()))
            example = self.peoples_labels(id)
            is_ready = example and (cache is None or example.document in cache)
            if example and is_ready and all(passage.first_token for passage in passages):
                examples.append(example)
        if not examples:
            return []
        # A choice that a visitor left as it was is not theirs, so a blank says nothing.
        unseen = [type.name for type in self.fact_types]
        labels = [replace(example.labels, unseen_types=unseen) for example in examples]
        return [(Batch.cached([example.document for example in examples], cache), labels)]


@dataclass(frozen=True)
class EncodedData:
    """The encoded part of a project's data, as a round's dataset."""

    data: ProjectData
    dataset: Dataset
    ids: list[int]  # the item at each place in the dataset's batch
    adjusted: Counter[str]

    @cached_property
    def labelled_places(self) -> dict[int, int]:
        """Each labelled item's place."""
        return {self.ids[place]: place for place in self.dataset.labelled.tolist()}
