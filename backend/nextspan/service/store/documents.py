"""A project's tasks as tokenised documents, kept from one round to the next."""

from collections.abc import Callable, Mapping, Sequence

from nextspan.core import Document, Example, Layer, Segmenter
from nextspan.core.layers import Masks
from nextspan.labelstudio.results.annotations import Annotation, Unseen, example_of
from nextspan.models.batch import Vocabulary
from nextspan.service.store.tasks import Task

_MOST_WORDS = 500_000  # that a moving window leaves in a vocabulary

Key = str | tuple[str, int, int]  # a text, or a range of one


class Documents(dict[Key, Document]):
    """A cache of documents by their text, so that a round does not tokenise them again."""

    def __init__(self, segmenter: Segmenter, before: "Documents | None" = None):
        self.segmenter: Segmenter = segmenter
        before = before if before and before.segmenter == segmenter else None
        self.before: Mapping[Key, Document] = before or {}
        goes_on = before is not None and len(before.vocabulary) < _MOST_WORDS
        self.vocabulary: Vocabulary = before.vocabulary if before and goes_on else Vocabulary()
        self.examples: dict[int, tuple[object, Example]] = before.examples if before else {}
        self.masks: Masks = before.masks if before else {}
        self.passages: dict[int, tuple[object, list[Task]]] = before.passages if before else {}
        self.sources: Mapping[int, Task] = {}  # the tasks in which passages stand

    def of(self, task: Task) -> Document:
        """A task's document. That of a passage is read in its source."""
        if not (item := task.source):
            return self[task.text]
        return self[self.sources[item.task].text, item.start, item.end]

    def example(
        self,
        task: Task,
        counted: list[Annotation],
        unseen: Callable[[Annotation], Unseen],
        layers: Sequence[Layer],
    ) -> Example:
        """A task's example: the same object, with its cached work, while nothing changes."""
        document = self.of(task)
        made_of = document, counted, [*map(unseen, counted)], layers
        if (known := self.examples.get(task.id)) is None or known[0] != made_of:
            example = example_of(counted, document, unseen, layers=layers)
            known = self.examples[task.id] = made_of, example
        return known[1]

    def __missing__(self, key: Key) -> Document:
        if isinstance(key, str):
            known = self.before.get(key)
            self[key] = Document.from_text(key, self.segmenter) if known is None else known
        else:
            whole, known = self[key[0]], self.before.get(key)
            self[key] = whole.passage(*key[1:]) if known is None else known
        return self[key]
