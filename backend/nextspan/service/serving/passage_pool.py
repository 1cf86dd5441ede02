"""The passages of a project's documents: those that are tasks, and those that may become so."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from nextspan.core import Item, Predicted, first_chunk, offsets_of, overlap
from nextspan.core.passages.cutting import cut
from nextspan.core.passages.joining import labels_within
from nextspan.service.data.annotations import AnnotationSummary
from nextspan.service.data.documents import Documents
from nextspan.service.data.items import Unlabelled
from nextspan.service.data.shuffling import WINDOW_STEP, from_place, in_turn
from nextspan.service.serving.copies.ids import passage_id
from nextspan.service.serving.copies.own_project import is_lost
from nextspan.service.store import Task

# To draw a passage, we draw a slot of so many characters, in which at most a few begin.
_SLOT = 40


class Copies:
    """The copies in our own projects, sorted by what they are worth today.

    `whole` are the documents that someone has labelled whole.
    """

    def __init__(
        self, stored: Collection[Task], documents: Mapping[int, Task], whole: Collection[int]
    ):
        self.ids = {task.item.id for task in stored}
        self.by_document: dict[int, list[Task]] = defaultdict(list)  # those that count
        self.lost: list[Task] = []
        self.superseded: list[Task] = []
        for task in sorted(stored, key=lambda t: (not t.has_labels, not t.annotations, t.id)):
            item = task.item
            if is_lost(task, documents):
                self.lost.append(task)
            elif item.document in whole or self._is_double(item):
                self.superseded.append(task)
            else:
                predicted = _predicted(documents[item.document], item)
                self.by_document[item.document].append(task._replace(predicted=predicted))

    def by_item(self) -> dict[int, Task]:
        return {task.item.id: task for tasks in self.by_document.values() for task in tasks}

    def _is_double(self, item: Item) -> bool:
        others = (task.item for task in self.by_document.get(item.document, ()))
        return any(other.id == item.id or overlap(item.offsets, other.offsets) for other in others)


class PassagePool:
    """The unlabelled passages. A document is cut when it is first needed, and adds to `tasks`."""

    shares_documents = True

    def __init__(
        self,
        tasks: dict[int, Task],
        copies: Copies,
        answers: AnnotationSummary,
        documents: Documents,
        *,
        tokens: int,
        sentences: int,
    ):
        self.tasks = tasks  # every passage met so far, by item
        self._copies = copies
        self._labelled = answers.counted
        self._documents = documents
        self._sentences = sentences
        self._has_choices = any(type.is_choice for type in answers.config.fact_types)
        self._cut: dict[int, list[Task]] = {}
        self._open = [
            id
            for id, task in documents.tasks.items()
            if id not in answers.counted and task.text.strip()
        ]
        self.skipped = [id for id in answers.skipped if id in tasks]
        self.blank: list[int] = []
        self._passed_over = len(self.skipped) + sum(id in tasks for id in answers.unjudged)

        ranked = self._first(self._in_window_order(), tokens)
        self.is_whole = len(ranked) == len(self._open)
        skipped = set(self.skipped)
        self.window = in_turn(id for id in self._unlabelled_in(ranked) if id not in skipped)
        self.sample: Sequence[int] = ()
        if not self.is_whole:
            # The window's documents have lost their hardest passages, so this is another order.
            at_random = [-id for id in in_turn(-id for id in self._open)]
            self.sample = list(self._unlabelled_in(self._first(at_random, tokens // 2)))

    def of(self, document: int) -> list[Task]:
        """All the passages of a document, in order."""
        if document not in self._cut:
            task = self._documents.tasks[document]
            served = self._copies.by_document.get(document, [])
            made_of = task.text, task.predicted, served, self._sentences, self._has_choices
            known = self._documents.cuts.get(document)
            if not known or known[0] != made_of or self._has_taken_ids(known[1]):
                known = self._documents.cuts[document] = made_of, self._cut_anew(task, served)
            self._cut[document] = known[1]
            self.tasks.update((passage.item.id, passage) for passage in known[1])
        return self._cut[document]

    def shuffled(self, seed: int) -> Iterator[int]:
        """Yield all passages in random order, cutting only the documents that it comes to."""
        edges = offsets_of(self._length(id) // _SLOT + 1 for id in self._open)
        for slot in np.random.default_rng(seed).permutation(edges[-1]):
            number = int(edges.searchsorted(slot, "right")) - 1
            for passage in self.of(self._open[number]):
                if passage.item.start // _SLOT == slot - edges[number]:
                    yield passage.item.id

    def unlabelled(self) -> Unlabelled:
        """What is left. Documents that are not cut count by their length."""
        met = [passage for passages in self._cut.values() for passage in passages]
        left = [passage.text for passage in met if passage.item.id not in self._labelled]
        uncut = [id for id in self._open if id not in self._cut]
        labelled_in_uncut = sum(
            len(passage.text)
            for id in uncut
            for passage in self._copies.by_document.get(id, ())
            if passage.item.id in self._labelled
        )
        left_in_uncut = sum(map(self._length, uncut)) - labelled_in_uncut
        usual_length = sum(len(passage.text) for passage in met) / len(met) if met else 1
        count = len(left) + math.ceil(left_in_uncut / usual_length)
        characters = sum(map(len, left)) + left_in_uncut
        return Unlabelled(count, characters, max(count - self._passed_over, 0))

    def _in_window_order(self) -> list[int]:
        """The documents, from a place that moves on as passages are labelled."""
        order = in_turn(self._open)
        edges = offsets_of(map(self._length, order))
        read = sum(len(self.tasks[id].text) for id in self.tasks.keys() & self._labelled)
        place = WINDOW_STEP * read % max(edges[-1], 1)
        return from_place(order, int(edges.searchsorted(place, "right")) - 1)

    def _first(self, documents: Sequence[int], tokens: int) -> list[int]:
        """The first documents, which hold about so many unlabelled tokens."""

        def unlabelled_tokens(id: int) -> int:
            untouched = (passage for passage in self.of(id) if not passage.annotations)
            return sum(len(self._documents.of(passage)) for passage in untouched)

        return first_chunk(documents, tokens, unlabelled_tokens) if tokens else []

    def _unlabelled_in(self, documents: Sequence[int]) -> Iterator[int]:
        ids = (passage.item.id for document in documents for passage in self.of(document))
        return (id for id in ids if id not in self._labelled)

    def _length(self, document: int) -> int:
        return len(self._documents.tasks[document].text)

    def _has_taken_ids(self, passages: Sequence[Task]) -> bool:
        return any(not passage.id and passage.item.id in self._copies.ids for passage in passages)

    def _cut_anew(self, document: Task, served: Sequence[Task]) -> list[Task]:
        fixed = {passage.item.offsets: passage for passage in served}
        known = (*document.predicted.values(), *(a.labels for a in document.annotations))
        spans = (span for labels in known for span in labels.spans)
        tokenised = self._documents[document.text]
        passages = []
        last_id = 0
        ranges = cut(
            tokenised, spans, [*fixed], sentences=self._sentences, has_choices=self._has_choices
        )
        for start, end in ranges:
            if (start, end) in fixed:
                passages.append(fixed[start, end])
                continue
            id = passage_id(document.id, start, self._copies.ids)
            while id <= last_id or id in self._copies.ids:
                id += 1
            last_id = id
            item = Item(id, document.id, start, end)
            text = document.text[start:end]
            passages.append(Task(0, text, [], predicted=_predicted(document, item), copy_of=item))
        return passages


def _predicted(document: Task, item: Item) -> Predicted:
    return {
        version: labels_within(labels, document.text, item.start, item.end)
        for version, labels in document.predicted.items()
    }
