"""A project's documents as passages: those that are tasks already, and those that may become so."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from nextspan.core import Item, Predicted, first_chunk, offsets_of, overlap
from nextspan.core.passages import cut, labels_within
from nextspan.service.store.documents import Documents
from nextspan.service.store.shuffling import WINDOW_STEP, in_turn
from nextspan.service.store.tasks import Task

_SLOT = 40  # characters, in which seldom two passages begin


def is_task(id: int) -> bool:
    """Whether Label Studio has a passage as a task. Until then its id is negative."""
    return id > 0


class Passages:
    """The passages of the documents that nobody has labelled whole. Those are cut when needed."""

    def __init__(
        self,
        documents: Mapping[int, Task],
        served: Mapping[int, Task],
        whole: Collection[int],
        tokenised: Documents,
    ):
        self.documents, self._tokenised = documents, tokenised
        self.open = [id for id, each in documents.items() if id not in whole and each.text.strip()]
        self.tasks: dict[int, Task] = {}  # every passage met so far
        self.lost: list[Task] = []  # tasks whose words the documents no longer have
        self.superseded: list[Task] = []  # tasks of a document that was labelled whole, or doubles
        self._served = defaultdict[int, list[Task]](list)  # by document
        self._cut: dict[int, list[Task]] = {}
        for task in sorted(served.values(), key=lambda each: (not each.annotations, each.id)):
            if not (item := task.source) or task.text != self._text_at(item):
                self.lost.append(task)
            elif item.task in whole or any(
                overlap(item[1:], each.place[1:]) for each in self._served[item.task]
            ):
                self.superseded.append(task)
            else:
                # Once a passage project is deleted, SQLite may give its tasks' ids to documents.
                id = -task.id if task.id in documents else task.id
                self.tasks[id] = task._replace(id=id, predicted=self._predicted(item))
                self._served[item.task].append(self.tasks[id])

    def of(self, document: int) -> list[Task]:
        """All the passages of a document, in order."""
        if document not in self._cut:
            task, served = self.documents[document], self._served.get(document, [])
            made_of, kept = (task.text, task.predicted, served), self._tokenised.passages
            if (known := kept.get(document)) is None or known[0] != made_of:
                known = kept[document] = made_of, self._cut_anew(task, served)
            self._cut[document] = known[1]
            self.tasks.update((each.id, each) for each in known[1])
        return self._cut[document]

    def window(self, tokens: int, labelled: Collection[int]) -> list[int]:
        """The documents to rank, which hold about so many unlabelled tokens.

        The window moves on as passages are labelled, as it does over tasks.
        """
        order = in_turn(self.open)
        edges = offsets_of(len(self.documents[id].text) for id in order)
        moved = WINDOW_STEP * sum(len(self.tasks[id].text) for id in self.tasks.keys() & labelled)
        first = int(edges.searchsorted(moved % max(edges[-1], 1), "right")) - 1
        return self._first([*order[first:], *order[:first]], tokens)

    def sample(self, tokens: int) -> list[int]:
        """Documents at random, whether or not the window has taken their hardest passages."""
        return self._first([-id for id in in_turn(-id for id in self.open)], tokens)

    def shuffled(self, seed: int) -> Iterator[int]:
        """Yield all passages in random order, cutting only the documents that it comes to."""
        edges = offsets_of(len(self.documents[id].text) // _SLOT + 1 for id in self.open)
        for slot in np.random.default_rng(seed).permutation(edges[-1]):
            number = int(edges.searchsorted(slot, "right")) - 1
            own = self.of(self.open[number])
            yield from (e.id for e in own if e.place.start // _SLOT == slot - edges[number])

    def unlabelled(self, labelled: Collection[int]) -> tuple[int, int]:
        """The passages that are left, and their characters. Uncut documents count by length."""
        met = [each for own in self._cut.values() for each in own]
        left = [each.text for each in met if each.id not in labelled]
        uncut = [id for id in self.open if id not in self._cut]
        done = sum(
            len(e.text) for id in uncut for e in self._served.get(id, ()) if e.id in labelled
        )
        more = sum(len(self.documents[id].text) for id in uncut) - done
        size = sum(len(each.text) for each in met) / len(met) if met else 1
        return len(left) + math.ceil(more / size), sum(map(len, left)) + more

    def _first(self, documents: Sequence[int], tokens: int) -> list[int]:
        def unlabelled(id: int) -> int:
            return sum(
                len(self._tokenised.of(each)) for each in self.of(id) if not each.annotations
            )

        return first_chunk(documents, tokens, unlabelled) if tokens else []

    def _cut_anew(self, document: Task, served: Sequence[Task]) -> list[Task]:
        fixed = {each.place[1:]: each for each in served}
        given = (*document.predicted.values(), *(each.labels for each in document.annotations))
        spans = (span for labels in given for span in labels.spans)
        found = []
        for start, end in cut(self._tokenised[document.text], spans, [*fixed]):
            item, id = Item(document.id, start, end), -(document.id << 32 | start)
            new = Task(id, self._text_at(item), [], predicted=self._predicted(item), source=item)
            found.append(fixed.get((start, end), new))
        return found

    def _text_at(self, item: Item) -> str:
        document = self.documents.get(item.task)
        return document.text[item.start : item.end] if document else ""

    def _predicted(self, item: Item) -> Predicted:
        given = self.documents[item.task].predicted
        return {name: labels_within(own, item.start, item.end) for name, own in given.items()}
