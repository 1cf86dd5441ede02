"""The share of true spans that are covered, with a lower limit, and the threshold for a target.

The labelled texts were chosen for being hard, so they are no sample of the others. Their leaks are
therefore reweighted to the words of the texts in question, each by the bin of its likeliest word.
The limit is a gamma interval for such weighted counts (Fay and Feuer 1997). It allows for leaks
beyond those that were seen, so it is under 100 even if none was.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nextspan.core import Array, Span
from nextspan.evaluation.calibration import SAMPLES
from nextspan.evaluation.recall_evidence import BINS, RecallEvidence, SpanCount, WordCounts
from nextspan.models.thresholds import THRESHOLDS

_STATED = 0.05  # the chance that a stated limit is too high
# The same for choosing a threshold. It is stricter, since the choice is made again in every round.
_SURE = 0.025
_MISFIT = 0.2  # the standard deviation, in logarithms, between the folds' taggers and the real one
_BINS_IN_A_GROUP = 4  # that share a weight
_UNSEEN = 0.75  # the clusters of leaks that are assumed beyond those seen

# The queue has taken the pool's leaks out, more than the bins show. On development splits that grew
# with the contrast: how many times as common uncertain words are in the labelled texts.
_UNCERTAIN = np.append(np.isfinite(THRESHOLDS) & (THRESHOLDS >= 0.1), False)  # by bin
_LEAST_CONTRAST = 3
_MOST_CONTRAST = 100
_DRAINING = 0.25  # the power of the contrast by which the pool's leaks are fewer

# A threshold may hide the first share of the other words, in percent. It may hide up to the second,
# as long as every so many further words cover one more span.
_FEW_HIDDEN = 1.8
_MOST_HIDDEN = 9.5
_WORDS_A_SPAN = 80
_HARDLY_MORE = 0.1  # the percentage that may be hidden beyond that
# Leaks grow as words' probabilities do, to this power. Words that no threshold covers have the
# last of these probabilities.
_OVERCONFIDENCE = 0.6
_RISKS = np.array([0, *THRESHOLDS[1:], THRESHOLDS[-1] / 10]) ** _OVERCONFIDENCE
_UNLIKELY = 0.03  # the probability below which words tell how fast the leaks fall

_LEARNING = 0.25  # the tagger's leaks fall as the labels grow, to this power
_MOST_GROWTH = 100


@dataclass
class LabelRecall:
    value: float | None = None  # both are none while the label has no example
    low: float | None = None


@dataclass
class Recall:
    """A statement of recall. Its figures are in percent, and `low` is a one-sided 95% limit."""

    value: float
    low: float
    labels: dict[str, LabelRecall]
    leaking_documents: float  # the share to expect, with at least one span left readable
    other_words_hidden: float
    threshold: float | None  # the probability from which words are added; none if none are
    target: float | None = None
    new_texts: "Recall | None" = None  # of a corpus: the same for as many texts of its kind

    def no_surer_than(self, other: "Recall") -> "Recall":
        """This statement with no limit above another's."""
        labels = {}
        for label, figures in self.labels.items():
            highest = other.labels[label].low
            if figures.low is None or highest is None:
                labels[label] = LabelRecall()
            else:
                labels[label] = replace(figures, low=min(figures.low, highest))
        return replace(self, low=min(self.low, other.low), labels=labels)


@dataclass(frozen=True)
class PeoplesPart:
    """The part of a corpus that people labelled."""

    spans: dict[str, int] = field(default_factory=dict)  # by label
    other_words: int = 0
    leaks: list[float] = field(default_factory=lambda: [0.0] * SAMPLES)  # samples
    # By label, its part of those leaks, as the parameters of a Dirichlet distribution.
    leaks_by_label: dict[str, float] = field(default_factory=dict)


class Spans(NamedTuple):
    """The true spans of some texts: those that are covered, and samples of those that leak."""

    covered: float
    leaks: Array

    @property
    def recall(self) -> Array:
        return 100 * self.covered / np.maximum(self.covered + self.leaks, 1e-9)

    def plus(self, other: "Spans") -> "Spans":
        return Spans(self.covered + other.covered, self.leaks + other.leaks)


@dataclass(frozen=True)
class RecallEstimate:
    """The recall in some documents. Its methods name a threshold by its `step` in `THRESHOLDS`."""

    evidence: RecallEvidence
    documents: int
    tagged: WordCounts  # of what the tagger labels in them
    peoples: PeoplesPart = field(default_factory=PeoplesPart)
    is_of_the_pool: bool = False  # whether the labelled texts were chosen from among the tagged

    def for_target(self, target: float | None) -> Recall:
        return replace(self.at(self.step_for(target)), target=target)

    def step_for(self, target: float | None) -> int:
        """The highest threshold that reaches a target, or else the lowest that may be used."""
        if not target:
            return 0
        step = self.last_step
        if self.sure(step) >= target:
            while step and self.sure(step - 1) >= target:
                step -= 1
        return step

    def at(self, step: int) -> Recall:
        spans = self.spans(step)
        value, low = np.quantile(spans.recall, [0.5, _STATED]).tolist()
        return Recall(
            value=value,
            low=low,
            labels={label: self._of_label(step, label) for label in self.evidence.labels},
            leaking_documents=100 * float(np.median(self._share_leaking(step, spans.leaks))),
            other_words_hidden=float(self._hidden(self.peoples.other_words)[step]),
            threshold=float(THRESHOLDS[step]) if step else None,
        )

    @cached_property
    def last_step(self) -> int:
        """The lowest threshold that is worth the other words that it hides."""
        is_unlikely = np.append(THRESHOLDS < _UNLIKELY, True)
        leaks = sum(c.spans for c in self.evidence.true_spans if is_unlikely[c.last_bin])
        rates = _RISKS * leaks / max((_RISKS * is_unlikely) @ self.evidence.counts.words, 1e-9)
        pays = ~is_unlikely[:-1] | (rates[:-1] * _WORDS_A_SPAN >= 1)
        hidden = self._hidden()
        most = np.clip(hidden[pays].max() + _HARDLY_MORE, _FEW_HIDDEN, _MOST_HIDDEN)
        return int(np.flatnonzero(hidden <= most).max(initial=0))

    def sure(self, step: int, growth: float = 1) -> float:
        """A lower limit that holds though it is looked at in every round."""
        return float(np.quantile(self.spans(step, growth).recall, _SURE))

    def spans(self, step: int, growth: float = 1) -> Spans:
        """All true spans. With `growth`, as they might be with so many times the labels."""
        peoples = Spans(sum(self.peoples.spans.values()), np.array(self.peoples.leaks))
        return peoples.plus(self.taggers(step, growth=growth))

    def spans_needed(self, target: float) -> int | None:
        """About how many more spans must be labelled for a target, unless it is out of reach."""
        for growth in np.geomspace(1.1, _MOST_GROWTH, 40):
            if self.sure(self.last_step, growth) >= target:
                return int(float(f"{(growth - 1) * self.evidence.spans:.2g}"))
        return None

    def taggers(
        self, step: int, label: str | None = None, *, growth: float = 1, unseen: float = _UNSEEN
    ) -> Spans:
        """The true spans in the tagger's part, of one label or of all."""
        spans = self._of_the_full_tagger(step, label, growth, unseen)
        if not (losses := self.evidence.losses):
            return spans
        lost = losses.by_threshold[step]
        clustering = self.evidence.clustering[step]
        kept = max(losses.spans - lost, 0) / clustering + 1
        shares = np.random.default_rng(8).beta(lost / clustering + _UNSEEN, kept, SAMPLES)
        return Spans(spans.covered * (1 - shares.mean()), spans.leaks + spans.covered * shares)

    def _of_the_full_tagger(
        self, step: int, label: str | None, growth: float, unseen: float
    ) -> Spans:
        counts = [count for count in self.evidence.true_spans if label in (None, count.label)]
        spans = np.array([count.spans for count in counts])
        weights = np.array(list(map(self._weight, counts)))
        is_leak = np.array([count.last_bin > step for count in counts], bool)
        covered = float(spans[~is_leak] @ weights[~is_leak])

        seen = spans[is_leak] * growth**-_LEARNING
        weights = weights[is_leak] * self._left_in_the_pool
        clustering = self.evidence.clustering[step]
        cluster = clustering * self._weights[1:].max() / growth
        mean = seen @ weights + unseen * cluster
        variance = clustering * seen @ weights**2 / growth + unseen * cluster**2
        if not mean:
            return Spans(covered, np.zeros(SAMPLES))
        rng = np.random.default_rng(6)
        misfit = np.exp(rng.normal(0, _MISFIT, SAMPLES))
        expected = rng.gamma(mean**2 / variance, variance / mean, SAMPLES) * misfit
        expected /= self.evidence.noticed
        # These texts have luck of their own, which is the negative binomial distribution's.
        spread = max(clustering - 1, 1e-3)
        return Spans(covered, rng.poisson(rng.gamma(expected / spread, spread)).astype(float))

    def _of_label(self, step: int, label: str) -> LabelRecall:
        shares = self.peoples.leaks_by_label
        leaks = np.array(self.peoples.leaks)
        if others := sum(share for name, share in shares.items() if name != label):
            leaks *= np.random.default_rng(7).beta(shares.get(label, 1e-3), others, SAMPLES)
        peoples = Spans(self.peoples.spans.get(label, 0), leaks)
        spans = peoples.plus(self.taggers(step, label))
        examples = sum(count.spans for count in self.evidence.true_spans if count.label == label)
        if not examples or spans.covered < 1:
            return LabelRecall()
        # Any label may have all the unseen leaks, but in the best guess each has only its share.
        unseen = _UNSEEN * examples / self.evidence.spans
        expected = self.taggers(step, label, unseen=unseen).leaks.mean()
        value = np.median(Spans(spans.covered, leaks + expected).recall)
        return LabelRecall(float(value), float(np.quantile(spans.recall, _STATED)))

    def _share_leaking(self, step: int, leaks: Array) -> Array:
        spread = max(self.evidence.clustering[step] - 1, 1e-3)
        clusters = leaks * math.log1p(spread) / spread
        return -np.expm1(-clusters / max(self.documents, 1))

    def _hidden(self, more_words: int = 0) -> Array:
        """By threshold, the percentage of the other words that lie in a span."""
        counts = np.array(self.evidence.counts.words)
        is_other = _by_group(np.array(self.evidence.other_words), counts, prior=1)
        other_words = is_other * self.tagged.words
        return 100 * other_words.cumsum()[:-1] / max(other_words.sum() + more_words, 1)

    def _weight(self, count: SpanCount) -> float:
        """The true spans in these texts for each of these in the labelled ones."""
        found = self.evidence.counts.spans.get(count.label)
        if found and not count.last_bin:
            return self.tagged.spans.get(count.label, 0) / found
        return float(self._weights[count.first_bin])

    @cached_property
    def _left_in_the_pool(self) -> float:
        """The pool's leaks, as a share of those that its bins alone suggest."""
        if not self.is_of_the_pool:
            return 1
        in_labelled, in_pool = (
            (_UNCERTAIN @ counts.words + 1) / (sum(counts.words) + 1)
            for counts in (self.evidence.counts, self.tagged)
        )
        contrast = np.clip(in_labelled / in_pool, _LEAST_CONTRAST, _MOST_CONTRAST)
        return float((contrast / _LEAST_CONTRAST) ** -_DRAINING)

    @cached_property
    def _weights(self) -> Array:
        """By bin, the words in these texts for each word in the labelled ones."""
        here = np.array(self.tagged.words)
        there = np.array(self.evidence.counts.words)
        return _by_group(here, there, prior=here.sum() / max(there.sum(), 1))


def leak_risk(uncertain: Iterable[Span], words: int, threshold: float) -> float:
    """A number that grows with the leaks to expect in so many words, to rank texts by."""
    readable = (word.score for word in uncertain if word.score < threshold)
    return float(words * _RISKS[-1] + sum(score**_OVERCONFIDENCE for score in readable))


def fewest_spans_for(target: float) -> int:
    """The independent spans that a target needs, even if the tagger misses none of them."""
    return math.ceil(math.log(_STATED) / math.log(target / 100))


def _by_group(numerators: Array, denominators: Array, prior: float) -> Array:
    """By bin, a ratio over its group of bins. The first bin and the last are groups alone."""
    groups = np.append((np.arange(BINS - 1) + _BINS_IN_A_GROUP - 1) // _BINS_IN_A_GROUP, BINS)
    ratios = (np.bincount(groups, numerators) + prior) / (np.bincount(groups, denominators) + 1)
    return ratios[groups]
