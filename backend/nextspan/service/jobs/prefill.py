"""The results to pre-fill outside of a round, and in a project with passages."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from nextspan.core import Document, Json, Labels, Predicted, passages
from nextspan.labelstudio import TaskText
from nextspan.labelstudio.passthrough import of_the_whole_task, prefilled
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
    tagged = tagger.annotate(batch.with_predictions(each.predicted for each in rest.values()))
    for (n, text), labels in zip(rest.items(), tagged, strict=True):
        found[n] = prefilled(text.page, labels, text.theirs, nests=tagger.nests)
    return [found[n] for n in range(len(texts))]


class PassagePrefill:
    """Gives passages and documents their spans. The tagger always reads a whole document."""

    def __init__(self, context: Context, data: ProjectData, tagger: Tagger):
        self._context, self._data, self._tagger = context, data, tagger
        self._cache, self._tagged = context.cache(tagger.spec), dict[int, Labels]()

    def tagged(self, document: int) -> Labels:
        """The tagger's labels for a whole document."""
        if document not in self._tagged:
            task = self._data.documents.sources[document]
            tokenised = self._data.documents[task.text].segmented(self._tagger.spec.segmenter)
            batch = Batch.cached([tokenised], self._cache).with_predictions([task.predicted])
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
            return prefilled(page, self.tagged(task.id), theirs, nests=self._tagger.nests)
        people = passages.join(self._data.documents[task.text], read).spans
        ours = passages.left_to_the_tagger(self.tagged(task.id).spans, read)
        return page.regions(Labels(sorted([*people, *ours]))) + of_the_whole_task(theirs, page)
