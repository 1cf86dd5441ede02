"""A simulation in which the annotator is asked for passages, and whole texts are scored."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from nextspan.core import Example, Item, Range, Span, offsets_of, passages, trimmed
from nextspan.core.scores import Counts, counts_by_label, overall
from nextspan.evaluation.held_out import HeldOutPrediction
from nextspan.models import Batch, Tagger
from nextspan.simulation.runner import Run, Simulation


class PassageSimulation(Simulation):
    """Its pool holds the passages of `documents`, cut with no look at their gold spans."""

    def _tasks_of(self, pool: Sequence[Example]) -> list[Example]:
        self.documents = pool
        self.ranges = [
            passages.cut(each.document, (s for own in each.predicted.values() for s in own.spans))
            for each in pool
        ]
        self.items = [Item(n, *each) for n, own in enumerate(self.ranges) for each in own]
        self.firsts: list[int] = offsets_of(map(len, self.ranges)).tolist()  # by document
        return [passages.example_within(pool[n], start, end) for n, start, end in self.items]

    def _label(self, run: Run, tasks: list[int], tagger: Tagger | None = None) -> None:
        """Label passages, each with the neighbours into which the tagger expects a span to run."""
        before, taken = len(run.chosen), {*run.chosen}
        super()._label(run, tasks)
        if not tagger:
            return
        asked, expected = run.chosen[before:], tagger.tag(self._whole_texts)
        del run.chosen[before:]
        for place in (place for place in asked if place not in taken):
            first = self.firsts[number := self.items[place].task]
            ranges = self.ranges[number]
            closed = {n for n in range(len(ranges)) if first + n in taken}
            together = passages.with_neighbours(ranges, place - first, expected[number], closed)
            run.chosen += (places := [first + n for n in together])
            run.continued += places[1:]
            taken.update(places)

    def _true_counts(
        self, run: Run, tagger: Tagger | None, ahead: Sequence[HeldOutPrediction]
    ) -> Counts:
        """Score the documents as an export joins them, so that a span cut by an edge is wrong."""
        read, continued = defaultdict[int, list[Range]](list), {*run.continued}
        for place in sorted(run.chosen):
            number, start, end = self.items[place]
            read[number].append((read[number].pop()[0] if place in continued else start, end))
        tagged = tagger.tag(self._whole_texts) if tagger else [[] for _ in self.documents]
        given: list[list[Span]] = []
        for number, (whole, ours) in enumerate(zip(self.documents, tagged, strict=True)):
            own = [
                (start, passages.example_within(whole, start, end)) for start, end in read[number]
            ]
            people = trimmed(passages.join(whole.document, own))
            given.append([*people, *passages.left_to_the_tagger(ours, own)])
        return overall(counts_by_label([*map(trimmed, self.documents)], given, self.layers))

    @cached_property
    def _whole_texts(self) -> Batch:
        return self._batch(self.documents)
