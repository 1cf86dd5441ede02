"""A simulation in which the annotator is asked for passages, and whole texts are scored."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import chain

from nextspan.core import Example, Item, Range, Span, offsets_of, overlap, trimmed
from nextspan.core.differences import differences
from nextspan.core.passages.cutting import (
    cut,
    relation_reach,
    sentences_for_relations,
    with_neighbours,
)
from nextspan.core.passages.joining import LabelledPassage, example_within, join, shifted_spans
from nextspan.evaluation.held_out import HeldOutPrediction
from nextspan.models import Batch, Tagger
from nextspan.simulation.run import Run
from nextspan.simulation.runner import Simulation


class PassageSimulation(Simulation):
    """Its pool holds the passages of `documents`, cut with no look at their gold spans."""

    def _tasks_of(self, pool: Sequence[Example]) -> list[Example]:
        has_relations = any(fact.target for example in pool for fact in example.labels.facts)
        has_choices = any(fact.is_choice for example in pool for fact in example.labels.facts)
        sentences = sentences_for_relations(relation_reach(())) if has_relations else 1
        self.items: list[Item] = []
        self.ranges: list[list[Range]] = []
        for number, example in enumerate(pool):
            predicted = (span for labels in example.predicted.values() for span in labels.spans)
            ranges = cut(example.document, predicted, sentences=sentences, has_choices=has_choices)
            self.ranges.append(ranges)
            for start, end in self.ranges[-1]:
                self.items.append(Item(len(self.items), number, start, end))
        self.firsts: list[int] = offsets_of(map(len, self.ranges)).tolist()  # by document
        return [example_within(pool[item.document], *item.offsets) for item in self.items]

    def _label(self, run: Run, tasks: list[int], tagger: Tagger | None = None) -> None:
        """Label passages, each with the neighbours into which the tagger expects a span to run."""
        before = len(run.chosen)
        taken = {*run.chosen}
        super()._label(run, tasks)
        if not tagger:
            return
        asked = run.chosen[before:]
        expected = tagger.tag(self._whole_texts)
        del run.chosen[before:]
        for place in (place for place in asked if place not in taken):
            number = self.items[place].document
            first = self.firsts[number]
            ranges = self.ranges[number]
            closed = {n for n in range(len(ranges)) if first + n in taken}
            together = with_neighbours(ranges, place - first, expected[number], closed)
            run.chosen += (places := [first + n for n in together])
            run.continued += places[1:]
            taken.update(places)

    def corpus_spans(
        self, run: Run, tagger: Tagger | None, ahead: Sequence[HeldOutPrediction]
    ) -> list[Sequence[Span]]:
        """Join the passages as an export does, so that a span cut by an edge is wrong."""
        if tagger:
            return list(self.covering_spans(run, tagger, None))
        return list(map(trimmed, self._peoples_labels(run)))

    def _peoples_labels(self, run: Run) -> list[Example]:
        tasks = self._tasks_by_document(run)
        layers = self.layers_after(self._as_labelled(run))
        return [
            join(gold.document, list(map(self._as_one_task, tasks[number])), layers)
            for number, gold in enumerate(self.documents)
        ]

    def _as_labelled(self, run: Run) -> list[Example]:
        tasks = chain.from_iterable(self._tasks_by_document(run).values())
        return [example for _, example in map(self._as_one_task, tasks)]

    def _tasks_by_document(self, run: Run) -> dict[int, list[list[int]]]:
        """Each document's labelled tasks, as the passages that were served together."""
        tasks = defaultdict[int, list[list[int]]](list)
        continued = {*run.continued}
        for place in sorted(run.chosen):
            of_document = tasks[self.items[place].document]
            if place in continued:
                of_document[-1].append(place)
            else:
                of_document.append([place])
        return tasks

    def _as_one_task(self, places: Sequence[int]) -> LabelledPassage:
        """Neighbouring passages as they were labelled together: truly, but for their errors."""
        first = self.items[places[0]]
        if len(places) == 1:
            return first.start, self.work.final(first.id)
        end = self.items[places[-1]].end
        truth = example_within(self.documents[first.document], first.start, end)
        spans = trimmed(truth)
        for place in places:
            shift = self.items[place].start - first.start
            sides = self.pool[place], self.work.final(place)
            for error in differences(*(shifted_spans(trimmed(side), shift) for side in sides)):
                spans = [span for span in spans if not overlap(span, error.offsets)] + error.second
        return first.start, truth.with_spans(spans)

    @cached_property
    def _whole_texts(self) -> Batch:
        return self._batch(self.documents)
