"""A simulation in which the annotator is asked for passages, and whole texts are scored."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from nextspan.core import Example, Item, Range, offsets_of, trimmed
from nextspan.core.passages.cutting import (
    cut,
    relation_reach,
    sentences_for_relations,
    with_neighbours,
)
from nextspan.core.passages.joining import example_within, join
from nextspan.core.scores import Counts, counts_by_label, overall
from nextspan.evaluation.completion import complete
from nextspan.evaluation.held_out import HeldOutPrediction
from nextspan.models import Batch, Tagger
from nextspan.models.facts.model import FactModel
from nextspan.simulation.runner import Run, Simulation


class PassageSimulation(Simulation):
    """Its pool holds the passages of `documents`, cut with no look at their gold spans."""

    def _tasks_of(self, pool: Sequence[Example]) -> list[Example]:
        self.documents = pool
        has_relations = any(fact.target for example in pool for fact in example.labels.facts)
        sentences = sentences_for_relations(relation_reach(())) if has_relations else 1
        self.items: list[Item] = []
        self.ranges: list[list[Range]] = []
        for number, example in enumerate(pool):
            predicted = (span for labels in example.predicted.values() for span in labels.spans)
            self.ranges.append(cut(example.document, predicted, sentences=sentences))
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

    def _true_counts(
        self, run: Run, tagger: Tagger | None, ahead: Sequence[HeldOutPrediction]
    ) -> Counts:
        """Score the documents as an export joins them, so that a span cut by an edge is wrong."""
        read = defaultdict[int, list[Range]](list)
        continued = {*run.continued}
        for place in sorted(run.chosen):
            _, number, start, end = self.items[place]
            if place in continued:
                start, _ = read[number].pop()
            read[number].append((start, end))
        people = [
            join(
                gold.document, [(start, example_within(gold, start, end)) for start, end in read[n]]
            )
            for n, gold in enumerate(self.documents)
        ]
        peoples_spans = [list(trimmed(example)) for example in people]
        if tagger:
            completed = complete(replace(tagger, facts=FactModel()), self._whole_texts, people)
            for spans, added in zip(peoples_spans, completed.added, strict=True):
                spans += added.spans
        return overall(counts_by_label([*map(trimmed, self.documents)], peoples_spans, self.layers))

    @cached_property
    def _whole_texts(self) -> Batch:
        return self._batch(self.documents)
