"""Each document's labels as they are exported: people's, and the model's where those are open."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nextspan.core import RELATIONS, Document, Example, Labels, Span
from nextspan.core.passages.joining import shifted_spans
from nextspan.evaluation.completion import complete
from nextspan.models import Batch, Tagger
from nextspan.models.thresholds import added_spans
from nextspan.service.export.snapshot import Snapshot
from nextspan.service.store import Task


class FinalLabels(NamedTuple):
    people: Example | None
    added: Labels  # by the model
    has_unasked_pairs: bool = False  # of spans, which lie in different passages
    uncertain: Sequence[Span] = ()  # the words outside all spans that may yet belong in one
    for_recall: Sequence[Span] = ()  # those of the added spans that only a target recall asks for

    def at_threshold(self, text: str, threshold: float) -> "FinalLabels":
        """These labels with the spans that a threshold adds."""
        spans = added_spans(text, self.uncertain, threshold)
        return self._replace(added=self.added.with_added(spans), for_recall=spans)

    @property
    def is_joined(self) -> bool:
        """Whether people's labels come from passages, or from changes to a pre-filled text."""
        return bool(self.people and self.people.labels.readings is not None)

    @property
    def is_shared(self) -> bool:
        """Whether people labelled the document, and yet a part of its labels is not theirs."""
        if not self.people:
            return False
        is_partly_read = self.is_joined and self.people.labels.unknown
        return bool(self.added.spans or self.added.facts or is_partly_read)


def final_labels(snapshot: Snapshot, tasks: Sequence[Task], model: Tagger) -> list[FinalLabels]:
    people = [_peoples_labels(snapshot, task) for task in tasks]
    filled = [
        _in_document(snapshot, task, snapshot.filled) if example else []
        for task, example in zip(tasks, people, strict=True)
    ]
    uncertain = [
        _in_document(snapshot, task, snapshot.uncertain) if example else []
        for task, example in zip(tasks, people, strict=True)
    ]
    added = [Labels(spans) for spans in filled]
    segmenter = snapshot.tagger.spec.segmenter
    documents = {
        number: Document.from_text(task.text, segmenter)
        for number, task in enumerate(tasks)
        if _needs_a_model(people[number], filled[number], model)
    }
    cache = snapshot.cache(snapshot.tagger.spec)
    # What the cache lacks is not added to it, since a corpus may be far larger.
    cached = [number for number in documents if cache is None or documents[number] in cache]
    uncached = sorted(documents.keys() - set(cached))
    for numbers in filter(None, (cached, uncached)):
        texts = [documents[number] for number in numbers]
        vectors = (cache if numbers is cached else cache.encoding).vectors(texts) if cache else None
        predicted = (snapshot.predicted(tasks[number]) for number in numbers)
        batch = Batch.of(texts, vectors).with_predictions(predicted)
        examples = [people[number] for number in numbers]
        completed = complete(model, batch, examples, [filled[number] for number in numbers])
        if model is not snapshot.tagger:  # no label has vouched for the user's own model
            completed = completed._replace(
                decodings=complete(snapshot.tagger, batch, examples).decodings
            )
        of_batch = completed.words(snapshot.tagger, batch, examples).uncertain()
        for number, labels, words in zip(numbers, completed.added, of_batch, strict=True):
            added[number] = labels
            uncertain[number] = _likeliest([*uncertain[number], *words])

    relates_sentences = snapshot.data.items.relation_reach > 0
    has_relations = any(type.name == RELATIONS for type in snapshot.data.fact_types)
    return [
        FinalLabels(
            example, labels, has_relations and relates_sentences and _is_cut(example), words
        )
        for example, labels, words in zip(people, added, uncertain, strict=True)
    ]


def _peoples_labels(snapshot: Snapshot, task: Task) -> Example | None:
    """A task's labels by people, unless it was edited just now and they no longer fit it."""
    example = snapshot.data.peoples_labels(task.id)
    return example if example and example.document.text == task.text else None


def _likeliest(words: Sequence[Span]) -> list[Span]:
    """Each word once, with its highest score, in the text's order."""
    by_place = {word.offsets: word for word in sorted(words, key=lambda word: word.score)}
    return sorted(by_place.values())


def _in_document(snapshot: Snapshot, task: Task, by_item: Mapping[int, list[Span]]) -> list[Span]:
    """The spans of a document's labelled items, with offsets in the whole document."""
    data = snapshot.data
    spans = list(by_item.get(task.id, ()))
    for id in data.items.parts.get(task.id, ()):
        spans += shifted_spans(by_item.get(id, ()), data.tasks[id].item.start)
    return spans


def _needs_a_model(people: Example | None, filled: Sequence[Span], model: Tagger) -> bool:
    if not people or people.labels.readings is not None:
        return True
    has_open_facts = filled or people.labels.unseen_types or people.labels.unseen_values
    return bool(model.facts.parts and has_open_facts)


def _is_cut(people: Example | None) -> bool:
    return bool(people and len(people.labels.readings or ()) > 1)
