"""The results that our predictions hold."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from nextspan.core import Document, Example, Json, Labels, Span, files
from nextspan.core.passages.joining import labels_within
from nextspan.evaluation.completion import complete, together
from nextspan.labelstudio import TaskText
from nextspan.labelstudio.results.passthrough import of_the_whole_task, prefilled
from nextspan.models import Batch, Tagger
from nextspan.service.context import Context
from nextspan.service.data import ProjectData
from nextspan.service.store import Mirror, Task, open_index
from nextspan.service.store.records import Prefilled


class Request(NamedTuple):
    """A task to pre-fill, with the results of another model that must be shown too."""

    task: Task  # its id is 0 if we have not stored it with this text
    page: TaskText
    theirs: Sequence[Json]

    @classmethod
    def of(cls, task: Task, mirror: Mirror) -> "Request":
        record = mirror.record
        return cls(task, task.page(record.config), task.shown_too(record.settings))


class Prefill:
    """Gives the tasks of a project's mirrors their results. The tagger reads whole documents."""

    def __init__(self, context: Context, tagger: Tagger | None, data: ProjectData | None = None):
        self._context = context
        self._tagger = tagger
        self._given_data = data
        self._tagged: dict[int, Labels] = {}  # by document

    def results(self, mirror: Mirror, requests: Sequence[Request]) -> list[list[Json]]:
        if not self._tagger:
            return [prefilled(request.page, None, request.theirs) for request in requests]
        if mirror.project.id != self._context.project.id:
            return [request.page.regions(self._of_a_copy(request.task)) for request in requests]
        tasks = [request.task for request in requests]
        people = list(map(self._peoples_labels, tasks))
        added = complete(self._tagger, self._batch(self._tagger, tasks), people).added
        if self._context.serving.served is not self._context:
            # Nothing would tell a relation that was left on the screen from one that was drawn.
            added = list(map(_without_relations, added))
        return [
            _result(self._tagger, request, example, labels)
            for request, example, labels in zip(requests, people, added, strict=True)
        ]

    def expected_spans(self, document: int) -> Sequence[Span]:
        return self._of_a_document(self._context.table.tasks[document]).spans

    def _of_a_copy(self, task: Task) -> Labels:
        """The tagger's labels alone, so that a second annotator does not see the first one's."""
        document = self._context.document_of(task)
        return labels_within(self._of_a_document(document), document.text, *task.item.offsets)

    def _of_a_document(self, document: Task) -> Labels:
        if not self._tagger:
            return Labels()
        if document.id not in self._tagged or not document.id:
            (self._tagged[document.id],) = self._tagger.annotate(
                self._batch(self._tagger, [document])
            )
        return self._tagged[document.id]

    def _peoples_labels(self, task: Task) -> Example | None:
        if self.data and task.id in self.data.partly_labelled:
            return self.data.peoples_labels(task.id)
        return None

    @cached_property
    def data(self) -> ProjectData | None:
        """The project's data. It is loaded only if a project of our own holds labels."""
        if self._given_data or len(self._context.serving.mirrors) == 1:
            return self._given_data
        return self._context.load_data(with_pool=False)

    def _batch(self, tagger: Tagger, tasks: Sequence[Task]) -> Batch:
        segmenter = tagger.spec.segmenter
        data = self._given_data
        documents = [
            data.documents[task.text].segmented(segmenter)
            if data
            else Document.from_text(task.text, segmenter)
            for task in tasks
        ]
        cache = self._context.cache(tagger.spec)
        vectors = cache.vectors(documents) if cache else None
        batch = Batch.of(documents, vectors, data.documents.vocabulary if data else None)
        return batch.with_predictions(map(self._context.predicted, tasks))


def guessed_result(tagger: Tagger, request: Request, labels: Labels) -> list[Json]:
    """A tagger's labels as a result, with what it has not learned of another model's."""
    learned = tagger.facts.learned
    return prefilled(request.page, labels, request.theirs, nests=tagger.nests, learned=learned)


def show_peoples_labels(context: Context, data: ProjectData, prefill: Prefill, most: int) -> bool:
    """Rewrite the predictions of so many documents whose passages' labels have changed.

    Returns whether more are left.
    """
    project = context.project
    if not context.record.settings.allows.prefills or context.record.paused:
        return False
    if not data.items.parts and not Prefilled.of(project).documents:
        return False
    tasks = data.documents.tasks
    cache = context.cache()
    with open_index(project) as index:
        order = context.order(index)
        ranked = order.scores
        written = Prefilled.of(project).documents
        hashes = {
            id: _hash_of_parts(data, id)
            for id in {*data.items.parts, *written}.intersection(tasks)
            if id not in context.state.drawn and all(a.skip for a in tasks[id].annotations)
        }
        changed = [
            id
            for id in hashes
            if written.get(id) != hashes[id] or id not in ranked
            if cache is None or data.documents[tasks[id].text] in cache
        ]
        # Whoever has just labelled a passage may look at its document next.
        age = {
            data.tasks[id].item.document: -place for place, id in reversed([*enumerate(data.given)])
        }
        changed.sort(key=lambda id: -age.get(id, 1))
        for id in changed[:most]:
            (result,) = prefill.results(context, [Request.of(tasks[id], context)])
            order.rewrite(id, result, context.state.round)
            written[id] = hashes[id]
        Prefilled({id: written[id] for id in hashes if written.get(id)}).save(project)
    return len(changed) > most


def _hash_of_parts(data: ProjectData, document: int) -> str:
    """A hash of the labels of a document's passages; empty if there are none."""
    parts = data.items.parts.get(document, ())
    labels = [(data.tasks[id].item, data.exported[id].labels.as_json()) for id in parts]
    return files.digest(labels)[:8] if labels else ""


def _result(tagger: Tagger, request: Request, people: Example | None, added: Labels) -> list[Json]:
    if not people:
        return guessed_result(tagger, request, added)
    page = request.page
    ours = page.regions(together(people, added))
    answered = {result.get("from_name") for result in ours}
    theirs = of_the_whole_task(request.theirs, page)
    return ours + [result for result in theirs if result.get("from_name") not in answered]


def _without_relations(labels: Labels) -> Labels:
    return replace(labels, facts=[fact for fact in labels.facts if not fact.target])
