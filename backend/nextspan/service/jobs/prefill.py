"""The results to pre-fill outside of a round, and in a project with passages."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from nextspan.core import Document, Fact, Json, Labels, Predicted, Span, passages
from nextspan.core.passages import LabelledPassage
from nextspan.labelstudio import TaskText
from nextspan.labelstudio.results.passthrough import of_the_whole_task, prefilled
from nextspan.models import Batch, Tagger
from nextspan.service.store import Context, ProjectData, Task


class Text(NamedTuple):
    """A task to predict, with other models' labels and the results of theirs to pass on."""

    id: int | None
    page: TaskText
    predicted: Predicted
    theirs: Sequence[Json]


def predict(
    context: Context, tagger: Tagger, texts: Sequence[Text], *, are_passages: bool
) -> list[list[Json]]:
    """Each text's result. They are the project's own tasks, or those of its passage project."""
    found: dict[int, list[Json]] = {}
    if context.passages:
        prefill = PassagePrefill(context, data := context.load_data(with_pool=False), tagger)
        stored: Mapping[Any, Task] = data.tasks if are_passages else context.table.tasks
        for n, text in enumerate(texts):
            if (task := stored.get(text.id)) and task.text == text.page.text:
                found[n] = prefill.result(task)

    rest = {n: text for n, text in enumerate(texts) if n not in found}
    documents = [
        Document.from_text(each.page.text, tagger.spec.segmenter) for each in rest.values()
    ]
    batch = Batch.cached(documents, context.cache(tagger.spec))
    predicted = (context.with_llm(each.predicted, each.page.text) for each in rest.values())
    tagged = tagger.annotate(batch.with_predictions(predicted))
    for (n, text), labels in zip(rest.items(), tagged, strict=True):
        found[n] = result_of(tagger, text.page, labels, text.theirs)
    return [found[n] for n in range(len(texts))]


def result_of(
    tagger: Tagger | None, page: TaskText, labels: Labels | None, theirs: Sequence[Json]
) -> list[Json]:
    """A tagger's labels as a prediction's result, with what it has not learned of another's."""
    if not tagger:
        return prefilled(page, None, theirs)
    return prefilled(page, labels, theirs, nests=tagger.nests, learned=tagger.facts.learned)


def open_facts(
    tagger: Tagger, batch: Batch, spans: Sequence[Span], read: Sequence[LabelledPassage]
) -> list[Fact]:
    """The tagger's facts on a document's final spans, where people were not asked."""
    (found,) = tagger.facts.predict(batch, [spans])
    return [*passages.facts_left_to_the_tagger(found, read)]


class PassagePrefill:
    """Gives passages and documents their spans. The tagger always reads a whole document."""

    def __init__(self, context: Context, data: ProjectData, tagger: Tagger):
        self._context, self._data, self._tagger = context, data, tagger
        self._cache, self._tagged = context.cache(tagger.spec), dict[int, Labels]()

    def tagged(self, document: int) -> Labels:
        """The tagger's labels for a whole document."""
        if document not in self._tagged:
            batch = self._batch(self._data.documents.sources[document])
            (self._tagged[document],) = self._tagger.annotate(batch)
        return self._tagged[document]

    def result(self, task: Task) -> list[Json]:
        """A passage's part of its document's spans, or a document's with its passages' labels."""
        record = self._context.record
        if item := task.source:
            own = passages.labels_within(self.tagged(item.task), item.start, item.end)
            return task.page(self._context.projects[-1].record.config).regions(own)
        page, theirs = task.page(record.config), task.shown_too(record.settings)
        if not (read := self._data.labelled_passages.get(task.id)):
            return result_of(self._tagger, page, self.tagged(task.id), theirs)
        people = passages.join(self._data.documents[task.text], read).labels
        ours = [*passages.left_to_the_tagger(self.tagged(task.id).spans, read)]
        batch = self._batch(task)
        facts = [*people.facts, *open_facts(self._tagger, batch, [*people.spans, *ours], read)]
        both = Labels(sorted([*people.spans, *ours]), facts=facts)
        return page.regions(both) + of_the_whole_task(theirs, page)

    def _batch(self, document: Task) -> Batch:
        tokenised = self._data.documents[document.text].segmented(self._tagger.spec.segmenter)
        batch = Batch.cached([tokenised], self._cache)
        return batch.with_predictions([self._context.predicted(document)])
