"""The errors to expect in what people have labelled, and in whose work they lie."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from nextspan.core import Array, overlap, trimmed
from nextspan.core.differences import Difference, differences
from nextspan.evaluation.calibration import SAMPLES, Habits
from nextspan.evaluation.error_estimate import Errors
from nextspan.evaluation.habits import Evidence, Overlap, Rates, sample_rates
from nextspan.evaluation.labelled_items import (
    LabelledItem,
    exposure_to_kept_errors,
    exposure_to_slips,
)

# The share of one person's errors that is left once their labels were compared with others'.
_SHARED = 0.25
_MOST_SLIPS = 0.5  # beyond it, labels say nothing of the tagger
_MOST_OVERLAPS = 25  # that count, since people who overlap are not drawn at random, nor blind
_LEAST_WEIGHT = 1 / 3  # of a second reading. Even one that stands for little tells of a habit
_LEAST_RATES = 0.005, 0.0005  # of kept errors and slips, so that items can always be ranked
# What is assumed until errors are found: the wrong and the missed spans of one, and its weight.
_USUAL_ERROR = np.array([0.6, 0.9])
_PRIOR_ERRORS = 5
_PRIOR_OF_A_PERSON = 3  # errors, by which each person is drawn towards the team
_HARMFUL = 0.1  # the share of wrong pre-fills kept, from which we offer to turn them off
_FEWEST_KEPT = 4
# The standard deviation, in logarithms, between the items that were read twice and the others.
_MISFIT = 0.1
_MISFIT_OF_THE_LAST = 0.5  # its growth, as the likeliest errors are taken out


class Person(NamedTuple):
    """What second readings tell of one annotator."""

    source: str
    read_twice: int  # items
    kept: int  # wrong pre-fills that were settled against them
    corrected: int  # those that they corrected in the same items
    slips: int
    errors_left: float  # to expect in their other items

    @property
    def is_misled(self) -> bool:
        """Whether pre-fills very likely harm their work."""
        least_kept = betaincinv(self.kept + 0.5, self.corrected + 0.5, 0.05)
        return bool(self.kept >= _FEWEST_KEPT and least_kept > _HARMFUL)


class AnnotatorErrors:
    """People's errors in some items. Its arrays have a value for each of those."""

    def __init__(
        self, items: Sequence[LabelledItem], of_checks: Callable[[Array], Array] | None = None
    ):
        self.items = items
        self.is_read_twice = np.array([bool(item.second) for item in items], bool)
        self._alone = np.array([exposure_to_kept_errors(items), exposure_to_slips(items)])
        has_several_answers = np.array([len(item.example.answers) > 1 for item in items], bool)
        self.is_from_an_audit = np.array([item.is_from_an_audit for item in items], bool)
        is_compared = has_several_answers | self.is_from_an_audit
        self.exposure, self.spans = self._alone * np.where(is_compared, _SHARED, 1)
        self.weights = np.array([item.weight for item in items]) * self.is_read_twice
        self._found = np.array(list(map(_findings, items))).reshape(-1, 5)
        self.clumping = self._clumping()
        findings = np.column_stack([self.exposure, self.spans, self._found])
        counted = np.maximum(self.weights, _LEAST_WEIGHT) * self.is_read_twice
        self.evidence = Evidence(*counted @ findings / self.clumping)
        self._corrected = [place for item in items if item.is_aided for place in item.corrections]
        corrected = (len(self._corrected) + 1) / (self._alone[0].sum() + 1)
        self.rates: Rates = sample_rates(self.evidence, self._overlap(), corrected, of_checks)

    @property
    def found(self) -> int:
        """The places that were settled against the first labels."""
        return int(self._found[:, :2].sum())

    @cached_property
    def habits(self) -> Habits:
        differing = [item for item in self.items if item.is_from_an_audit and item.corrections]
        unsettled = sum(not item.is_settled for item in differing) / max(len(differing), 1)
        slips = self.rates.slip, self.rates.readers_slip * unsettled
        return Habits(self.rates.accept, *np.clip(slips, 0, _MOST_SLIPS))

    def errors(self, spans: int) -> Errors:
        """The errors that are left among people's spans, of which the corpus has so many."""
        rng = np.random.default_rng(4)
        wrong, missed = self._in_items_read_once(rng) + self._open(rng) + self._contested(rng)
        return Errors(spans, np.minimum(wrong, spans), missed)

    @cached_property
    def risks(self) -> Array:
        """The wrong and missed spans that a second reading should find in each item."""
        kept, slips = self._expected * self._by_person * ~self.is_read_twice
        contested = np.array([sum(item.contested.values()) for item in self.items])
        in_team = contested * ~self.is_read_twice
        return kept * self._size_of_kept.sum() + slips * self.size_of_a_slip.sum() + in_team

    def people(self) -> list[Person]:
        """Each annotator whose work was read twice, the one with the most errors left first."""
        rows = []
        for source, numbers in self._items_by_person.items():
            twice = [number for number in numbers if self.is_read_twice[number]]
            kept, slips, *_ = self._found[twice].sum(axis=0)
            aided = (self.items[number] for number in twice if self.items[number].is_aided)
            corrected = sum(len(item.corrections) for item in aided)
            left = float((self._expected * self._by_person * ~self.is_read_twice)[:, numbers].sum())
            if source and twice:
                rows.append(Person(source, len(twice), int(kept), corrected, int(slips), left))
        return sorted(rows, key=lambda person: -person.errors_left)

    @cached_property
    def size_of_a_slip(self) -> Array:
        """The wrong and the missed spans of an average slip."""
        return _mean_size(self._errors_found(kept=False))

    def settled_against_the_first(self) -> Iterable[tuple[LabelledItem, Difference]]:
        """The errors that second readings have found, each with its item."""
        for item in self.items:
            for place in item.differences:
                if item.second and item.second.rulings.get(place.key):
                    yield item, place

    @cached_property
    def _size_of_kept(self) -> Array:
        """The same for a kept error. It is of the kind that people correct at other times."""
        return _mean_size([*self._corrected, *self._errors_found(kept=True)])

    def _errors_found(self, *, kept: bool) -> list[Difference]:
        errors = self.settled_against_the_first()
        return [place for item, place in errors if item.was_kept(place) == kept]

    @cached_property
    def _expected(self) -> Array:
        """The kept errors and the slips to expect of an average person, as 2 x items."""
        medians = np.median([self.rates.kept, self.rates.slip], axis=1)
        kept, slip = np.maximum(medians, _LEAST_RATES)
        return np.array([kept * self.exposure, slip * self.spans])

    @cached_property
    def _items_by_person(self) -> dict[str | None, list[int]]:
        numbers = defaultdict(list)
        for number, item in enumerate(self.items):
            numbers[item.person].append(number)
        return numbers

    @cached_property
    def _by_person(self) -> Array:
        """For each item, its annotator's errors against those of an average person."""
        expected = self._expected.sum(axis=0)
        found = self._found[:, :2].sum(axis=1) + self._found[:, 3:].sum(axis=1) / 2
        factors = np.ones(len(self.items))
        for numbers in self._items_by_person.values():
            usual = expected[numbers] @ self.is_read_twice[numbers]
            factors[numbers] = (found[numbers].sum() + _PRIOR_OF_A_PERSON) / (
                usual + _PRIOR_OF_A_PERSON
            )
        return factors * expected.sum() / max(factors @ expected, 1e-12)

    def _in_items_read_once(self, rng: np.random.Generator) -> Array:
        """Sample the wrong and the missed spans that only one reading has seen, as 2 x samples."""
        shares = self._by_person * ~self.is_read_twice
        taken_out = self.exposure @ self.is_read_twice / max(self.exposure.sum(), 1)
        misfit = np.exp(rng.normal(0, _MISFIT + _MISFIT_OF_THE_LAST * taken_out, SAMPLES))
        errors = np.zeros((2, SAMPLES))
        for rates, exposure, size in (
            (self.rates.kept, self.exposure @ shares, self._size_of_kept),
            (self.rates.slip, self.spans @ shares, self.size_of_a_slip),
            (self.habits.readers_slip, self._alone[1] @ self.is_from_an_audit, self.size_of_a_slip),
        ):
            clumps = rng.poisson(rates * misfit * exposure / self.clumping)
            errors += np.outer(size, clumps * self.clumping)
        return errors

    def _open(self, rng: np.random.Generator) -> Array:
        """Sample the errors at the differences that are not settled."""
        errors = np.zeros((2, SAMPLES))
        exposures = self.exposure @ self.is_read_twice, self.spans @ self.is_read_twice
        for item in self.items:
            for place in item.differences:
                if item.second and place.key not in item.second.rulings:
                    first, second = self.rates.of_differences(*exposures, kept=item.was_kept(place))
                    is_first_wrong = rng.random(SAMPLES) * (first + second) < first
                    size = [len(place.first), len(place.second)]
                    if item.second.is_preferred:
                        errors += np.outer(size[::-1], ~is_first_wrong)
                    else:
                        errors += np.outer(size, is_first_wrong)
        return errors

    def _contested(self, rng: np.random.Generator) -> Array:
        """Sample the errors in merged labels, where a team's answers differ."""
        expected = np.zeros(2)
        for item in self.items:
            for span, chance in item.contested.items() if not item.second else ():
                expected[int(span not in item.spans)] += chance
        # The merge weighs each person, so it may do much better than a vote.
        return rng.poisson(np.outer(expected, np.exp(rng.normal(-0.2, 0.4, SAMPLES))))

    def _overlap(self) -> Overlap:
        """Compare two answers of each item that has several. A ground truth is taken as right."""
        rows = []
        for item, exposures in zip(self.items, self._alone.T, strict=True):
            answers = sorted(item.example.answers, key=lambda answer: not answer.is_truth)[:2]
            examples = [answer.on(item.example.document) for answer in answers]
            if len(examples) == 2 and not any(example.labels.is_partial for example in examples):
                fallible = sum(not answer.is_truth for answer in answers)
                count = len(differences(*map(trimmed, examples)))
                rows.append([*fallible * exposures, count])
        if not rows:
            return Overlap()
        return Overlap(*np.mean(rows, axis=0) * min(len(rows), _MOST_OVERLAPS) / self.clumping)

    def _clumping(self) -> float:
        """The overdispersion of an item's differences, as when attention comes and goes."""
        found = self._found.sum(axis=1)
        sizes = (self.exposure + self.spans / 4) * self.is_read_twice
        expected = sizes * found.sum() / max(sizes.sum(), 1e-9)
        return max(float((((found - expected) ** 2).sum() + 5) / (expected.sum() + 5)), 1)


def _findings(item: LabelledItem) -> list[int]:
    """Count an item's differences, in the order of the last five fields of `Evidence`."""
    counts = [0] * 5
    for place in item.differences:
        if item.second and not any(overlap(span, place.offsets) for span in item.contested):
            is_second_right = item.second.rulings.get(place.key)
            was_kept = item.was_kept(place)
            if is_second_right is None:
                counts[3 if was_kept else 4] += 1
            else:
                counts[(0 if was_kept else 1) if is_second_right else 2] += 1
    return counts


def _mean_size(places: Iterable[Difference]) -> Array:
    """The mean number of wrong and of missed spans, at places where the first side is wrong."""
    sizes = [(len(place.first), len(place.second)) for place in places]
    return (np.sum(sizes, axis=0) + _PRIOR_ERRORS * _USUAL_ERROR) / (len(sizes) + _PRIOR_ERRORS)
