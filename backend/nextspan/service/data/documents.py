"""A project's tasks as tokenised documents, kept from one round to the next."""

from collections.abc import Callable, Mapping, Sequence

from nextspan.core import Document, Example, Layer, Segmenter
from nextspan.core.labels import Unseen
from nextspan.core.layers import Masks
from nextspan.labelstudio.results.annotations import Annotation, example_of
from nextspan.models.batch import Vocabulary
from nextspan.service.store import Task

# The vocabulary is started anew beyond so many words.
_MOST_WORDS = 500_000

Key = str | tuple[str, int, int]  # a text, or a range of one


class Documents(dict[Key, Document]):
    """A cache of documents by their text, so that a round does not tokenise them again.

    `tasks` are the user's, in which all items lie. `before` is the last round's cache.
    """

    def __init__(
        self, segmenter: Segmenter, tasks: Mapping[int, Task], before: "Documents | None" = None
    ):
        self.segmenter: Segmenter = segmenter
        self.tasks = tasks
        self.before: Mapping[Key, Document] = {}
        self.vocabulary: Vocabulary = Vocabulary()
        # These are kept by item or document, each with what it was made of.
        self.examples: dict[int, tuple[object, Example]] = {}
        self.cuts: dict[int, tuple[object, list[Task]]] = {}
        self.masks: Masks = {}
        if before and before.segmenter == segmenter:
            self.before = before
            self.examples = before.examples
            self.cuts = before.cuts
            self.masks = before.masks
            if len(before.vocabulary) < _MOST_WORDS:
                self.vocabulary = before.vocabulary

    def of(self, task: Task) -> Document:
        """A task's document. A copy of a range is read with the text around it."""
        if item := task.copy_of:
            return self[self.tasks[item.document].text, item.start, item.end]
        return self[task.text]

    def example(
        self,
        task: Task,
        counted: list[Annotation],
        unseen: Callable[[Annotation], Unseen],
        layers: Sequence[Layer],
    ) -> Example:
        """A task's example: the same object, with its cached work, while nothing changes."""
        document = self.of(task)
        id = task.item.id
        made_of = document, counted, list(map(unseen, counted)), layers
        if id not in self.examples or self.examples[id][0] != made_of:
            self.examples[id] = made_of, example_of(counted, document, unseen, layers=layers)
        return self.examples[id][1]

    def __missing__(self, key: Key) -> Document:
        known = self.before.get(key)
        if isinstance(key, str):
            self[key] = Document.from_text(key, self.segmenter) if known is None else known
        else:
            text, start, end = key
            whole = self[text]
            self[key] = whole.passage(start, end) if known is None else known
        return self[key]
