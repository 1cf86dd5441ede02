"""One simulated project: what is saved of it, and the work that its people have done."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from nextspan.active.costs import RULING_SECONDS, Costs
from nextspan.core import Example, Json, Span, trimmed
from nextspan.core.differences import differences, with_second_side
from nextspan.evaluation.audit import Sampling
from nextspan.evaluation.held_out import HeldOutPrediction
from nextspan.evaluation.labelled_items import LabelledItem
from nextspan.simulation.annotator import Annotator, is_second_right, with_spans
from nextspan.supervision.second_readings import SecondReading

COSTS = Costs()


@dataclass
class Run:
    """One strategy with one seed. It is saved after every round."""

    strategy: str
    seed: int
    chosen: list[int] = field(default_factory=list)  # the tasks labelled for the next round
    rounds: list[Json] = field(default_factory=list)
    picture: list[list[float]] = field(default_factory=list)  # x, y, flagged, in an entity
    draws: Json = field(default_factory=dict)
    held_out: Json = field(default_factory=dict)  # by task that was chosen
    finished: bool = False
    fitted: list[int] = field(default_factory=list)  # the last fit's labelled tasks, and its batch
    continued: list[int] = field(default_factory=list)  # passages in one task with the one before

    tunings: list[Json] = field(default_factory=list)  # each fine-tuned model's tasks and trial

    unaided: list[int] = field(default_factory=list)  # the draws that were served as such
    audits: int = 0  # the rounds that ended in one
    audited: list[int] = field(default_factory=list)  # tasks that were first labelled in an audit
    read_twice: dict[str, float] = field(default_factory=dict)  # by task, its `Draw.rate`
    sampling: Json = field(default_factory=dict)  # the fields of a `Sampling`
    cross_validated: Json = field(default_factory=dict)  # by task, as in `held_out`


class Work:
    """What people did in a run. It follows from the run's seed, so none of it is saved."""

    def __init__(self, run: Run, pool: Sequence[Example], annotator: Annotator):
        self._run = run
        self._pool = pool
        self._annotator = annotator
        self._first = cache(self._first_reading)
        self._second = cache(self._second_reading)
        self._item = cache(self._labelled_item)

    def final(self, task: int) -> Example:
        """A task's labels as they are learned and exported."""
        first = self._first(task).example
        is_read_twice = str(task) in self._run.read_twice
        return self._second(task).applied_to(first) if is_read_twice else first

    def items(self) -> list[LabelledItem]:
        run = self._run
        sampling = Sampling(**run.sampling)
        items = []
        for task in run.chosen:
            item = self._item(task, len(run.cross_validated))
            if rate := run.read_twice.get(str(task)):
                weight = sampling.weight_of(rate, len(run.chosen))
                item = replace(item, second=self._second(task), weight=weight)
            items.append(item)
        return items

    @property
    def audited_tokens(self) -> int:
        tasks = [*self._run.audited, *map(int, self._run.read_twice)]
        return sum(len(self._pool[task].document) for task in tasks)

    @property
    def seconds(self) -> float:
        run = self._run
        continued = COSTS.task * len(run.continued)
        first = sum(self._seconds_to_label(task) for task in run.chosen) - continued
        settling = sum(self._seconds_to_settle(task) for task in run.audited)
        return first + settling + sum(self._seconds_to_reread(int(task)) for task in run.read_twice)

    def _first_reading(self, task: int) -> LabelledItem:
        run = self._run
        stored = run.held_out.get(str(task))
        held_out = HeldOutPrediction.from_json(stored) if stored else None
        is_drawn = task in run.unaided or task in run.audited
        prefill = held_out.spans if held_out and not is_drawn else None
        example = self._label(task, prefill)
        if held_out and task in run.audited:
            example = _corrected(example, held_out.spans, self._pool[task])
        return LabelledItem(
            example,
            is_aided=prefill is not None,
            is_drawn=is_drawn,
            held_out=held_out,
            is_from_an_audit=task in run.audited,
        )

    def _second_reading(self, task: int) -> SecondReading:
        truth = self._pool[task]
        reading = SecondReading(self._annotator.label(truth, None, [self._run.seed, task, 1]))
        places = reading.differences(self._first(task).example)
        return reading._replace(rulings={p.key: is_second_right(p, truth) for p in places})

    def _labelled_item(self, task: int, _cross_validated: int) -> LabelledItem:
        """A first reading, which is cached until there is a new cross-validation."""
        stored = self._run.cross_validated.get(str(task))
        if not stored:
            return self._first(task)
        return replace(self._first(task), cross_validated=HeldOutPrediction.from_json(stored))

    def _label(self, task: int, prefill: Sequence[Span] | None) -> Example:
        return self._annotator.label(self._pool[task], prefill, [self._run.seed, task, 0])

    def _seconds_to_label(self, task: int) -> float:
        item = self._first(task)
        tokens = len(item.example.document)
        if not item.is_aided:
            return COSTS.unaided(tokens, len(item.spans))
        drawn = sum(len(place.second) for place in item.corrections)
        removed = sum(len(place.first) for place in item.corrections)
        return COSTS.seconds(tokens, len(item.spans) - drawn, drawn + removed)

    def _seconds_to_settle(self, task: int) -> float:
        """The lead's time for the places at which an audit's reading differs from the tagger."""
        item = self._first(task)
        reading = trimmed(self._label(task, None))
        listed = differences(item.held_out.spans if item.held_out else (), reading)
        corrections = len(set(reading) ^ set(item.spans))
        return RULING_SECONDS * len(listed) + COSTS.correction * corrections

    def _seconds_to_reread(self, task: int) -> float:
        second = self._second(task)
        reading = COSTS.unaided(len(second.example.document), len(second.example.spans))
        return reading + RULING_SECONDS * len(second.rulings)


def _corrected(reading: Example, predicted: Sequence[Span], truth: Example) -> Example:
    """A reading of the tagger's part, once the lead has taken the tagger's spans that are right."""
    spans = trimmed(reading)
    places = [place for place in differences(spans, predicted) if is_second_right(place, truth)]
    return with_spans(truth, with_second_side(spans, places)) if places else reading
