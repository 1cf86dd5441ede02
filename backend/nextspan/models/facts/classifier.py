"""The classifier of one attribute, or of the relations."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import entr, expit, softmax

from nextspan.core import RELATIONS, Array, Fact, FactType, Labels
from nextspan.models.batch import Batch
from nextspan.models.facts import candidates
from nextspan.models.facts.candidates import Candidates, Mention, Reach, mentions_in
from nextspan.models.facts.logistic import Regression

Mentions = Sequence[Sequence[Mention]]  # by document

_LIKELY = 0.5  # for a value that is ticked or not
_LIKELY_RELATION = 0.37  # together with its spans
# Pairs of spans are considered up to a distance in tokens, which is learned within these bounds.
_NEAREST = 40
_FARTHEST = 500

_MOST = 4000  # candidates that are learned
_RULED_OUT = -50
# The shares of a relation's weights that are its direction's, its label's, and all relations'.
_OWN = 0.5
_SAME_LABEL = 0.2
_ANY = 0.3


@dataclass(frozen=True)
class Classifier:
    """Its answers are the type's values. Relations have each twice: forwards, then backwards."""

    type: FactType
    regression: Regression
    seen: Sequence[tuple[str, str, int]] = ()  # two spans' labels, or none, and an answer they had
    tokens: int = 0  # the most between related spans
    sentences: int = 0
    most: int = 1  # answers that one candidate has had
    examples: int = 0
    teachers: Mapping[str, float] = field(default_factory=dict)  # the weight of each one's vote

    @classmethod
    def blank(cls, type: FactType, tasks: Batch) -> "Classifier":
        windows = len(cls(type, Regression(*[np.zeros(0)] * 3))._candidates(tasks, []).windows)
        answers = len(type.values) * (1 + (type.name == RELATIONS))
        return cls(type, Regression.blank(tasks, windows, answers))

    def trained(self, batch: Batch, peoples: Sequence[Labels], trust: Array) -> "Classifier":
        """This classifier after it has learned these labels too. `trust` is by document."""
        mentions = mentions_in(batch, [labels.spans for labels in peoples])
        model = self._knowing(mentions, peoples)
        asked = model._candidates(batch, mentions)
        targets = model._targets(asked, peoples)
        rows, weights = _sampled(targets)
        if not len(rows):
            return model
        asked = asked.take(rows)
        weights *= trust[[mention[0].task for mention in asked.mentions]]
        regression = self.regression.trained(
            batch, asked, targets[rows], weights, related=self._related(), held=self.examples
        )
        return replace(model, regression=regression, examples=self.examples + len(rows))

    def predict(self, batch: Batch, mentions: Mentions) -> Iterator[tuple[int, Fact]]:
        """Yield each likely fact with its document's number."""
        asked, chances = self._chances(batch, mentions)
        least: Array | float = _LIKELY * self._is_yes_or_no
        if self.type.name == RELATIONS:
            least = _LIKELY_RELATION / np.maximum(_sureness(asked), 1e-9)[:, None]
        best = np.argsort(-chances, axis=1)[:, : self.most]
        for row, place in np.argwhere(np.take_along_axis(chances > least, best, 1)).tolist():
            ends = asked.mentions[row]
            answer = best[row, place]
            yield ends[0].task, self._fact(ends, answer, chances[row, answer])

    def entropy(self, batch: Batch, mentions: Mentions) -> Array:
        """By token, the entropy of the candidates that begin there, if their spans are right."""
        asked, chances = self._chances(batch, mentions)
        entropy = (entr(chances) + entr(1 - chances) * self._is_yes_or_no).sum(axis=1)
        tokens = [mention[0].first for mention in asked.mentions]
        return np.bincount(tokens, entropy * _sureness(asked), len(batch.words))

    def disputes(self, batch: Batch, peoples: Sequence[Labels]) -> Iterator[tuple[int, Fact]]:
        """Yield the answers that labels lack, with their odds; and those they have, with theirs."""
        asked, chances = self._chances(
            batch, mentions_in(batch, [labels.spans for labels in peoples])
        )
        doubted = np.abs(self._targets(asked, peoples) - chances) > 0.5
        for row, answer in np.argwhere(doubted).tolist():
            ends = asked.mentions[row]
            yield ends[0].task, self._fact(ends, answer, chances[row, answer])

    @property
    def _is_yes_or_no(self) -> bool:
        """Whether each answer is right or wrong by itself. Otherwise exactly one is right."""
        return self.type.name == RELATIONS or self.type.multiple or self.type.is_flag

    def _candidates(self, batch: Batch, mentions: Mentions) -> Candidates:
        if self.type.name != RELATIONS:
            return candidates.of_spans(batch, mentions, self.type)
        tokens = min(max(2 * self.tokens, _NEAREST), _FARTHEST)
        reach = Reach({(left, right) for left, right, _ in self.seen}, tokens, self.sentences)
        return candidates.of_pairs(batch, mentions, reach)

    def _chances(self, batch: Batch, mentions: Mentions) -> tuple[Candidates, Array]:
        asked = self._candidates(batch, mentions)
        scores = self.regression.scores(batch, asked)
        for version, weight in self.teachers.items() if batch.predicted else ():
            teachers_targets = self._targets(
                asked, [by_version.get(version, Labels()) for by_version in batch.predicted]
            )
            scores += weight * np.nan_to_num(
                2 * teachers_targets - 1 if self._is_yes_or_no else 2 * teachers_targets
            )
        scores[~self._possible(asked)] = _RULED_OUT
        return asked, expit(scores) if self._is_yes_or_no else softmax(scores, axis=1)

    def _possible(self, asked: Candidates) -> Array:
        """A mask of the answers that were ever given: of relations, for such labels."""
        kinds = {
            key: n
            for n, key in enumerate(dict.fromkeys(combination[:2] for combination in self.seen))
        }
        table = np.zeros((len(kinds) + 1, self.regression.weights.shape[1]), bool)
        for left, right, answer in self.seen:
            table[kinds[left, right], answer] = True
        return table[[kinds.get(_labels_of(mention), -1) for mention in asked.mentions]]

    def _answers(self, labels: Labels) -> Iterator[tuple[tuple[object, ...], int | None]]:
        """Yield each fact's ends in the text's order, and its answer unless the config lacks it."""
        values = self.type.values
        for fact in (fact for fact in labels.facts if fact.type == self.type.name):
            is_backwards = fact.target is not None and fact.target < fact.span
            answer = (
                values.index(fact.value) + is_backwards * len(values)
                if fact.value in values
                else None
            )
            yield tuple(sorted(fact.ends)), answer

    def _knowing(self, mentions: Mentions, peoples: Sequence[Labels]) -> "Classifier":
        """This classifier with the answers, labels and distances that these labels have."""
        seen = {*self.seen}
        tokens = self.tokens
        sentences = self.sentences
        most = self.most
        for of_document, labels in zip(mentions, peoples, strict=True):
            at = {mention.span.offsets: mention for mention in of_document}
            uses = Counter[object]()
            for ends, answer in {*self._answers(labels)}:
                anchors = tuple(at[end] for end in ends if end in at)
                if answer is not None and len(anchors) == len(ends):
                    seen.add((*_labels_of(anchors), answer))
                    tokens = max(tokens, anchors[-1].first - anchors[0].stop)
                    sentences = max(sentences, anchors[-1].sentence - anchors[0].sentence)
                    uses[ends] += 1
            most = max([most, *uses.values()]) if self._is_yes_or_no else 1
        return replace(self, seen=sorted(seen), tokens=tokens, sentences=sentences, most=most)

    def _targets(self, asked: Candidates, peoples: Sequence[Labels]) -> Array:
        """Candidates x answers: 1 where the labels have that fact, 0 where not, NaN if unknown."""
        name = self.type.name
        values = self.type.values
        targets = np.zeros((len(asked.mentions), self.regression.weights.shape[1]), np.float32)
        rows: dict[int, dict[tuple[object, ...], int]] = {}
        for row, ends in enumerate(asked.mentions):
            rows.setdefault(ends[0].task, {})[tuple(mention.span.offsets for mention in ends)] = row
        for task, of_task in rows.items():
            labels = peoples[task]
            every = np.fromiter(of_task.values(), np.int64)
            marked = {span.offsets for span in labels.spans}
            if labels.unseen_values and self._is_yes_or_no:
                unseen = np.array([(name, value) in labels.unseen_values for value in values])
                targets[np.ix_(every, np.resize(unseen, targets.shape[1]))] = np.nan
            for edges, answer in self._answers(labels):
                if edges in of_task:
                    columns, value = (slice(None), np.nan) if answer is None else (answer, 1)
                    targets[of_task[edges], columns] = value
            unjudged = [row for edges, row in of_task.items() if not marked.issuperset(edges)]
            targets[every if labels.predates(name) else unjudged] = np.nan
        if name == RELATIONS:
            targets[~self._possible(asked)] = np.nan
        elif not self.type.is_flag:
            answered = (targets == 1).sum(axis=1)
            targets[(answered == 0) | ((answered > 1) & (not self.type.multiple))] = np.nan
        return targets

    def _related(self) -> Array | None:
        count = len(self.type.values)
        if self.type.name != RELATIONS:
            return np.eye(count) if self._is_yes_or_no else None
        return _OWN * np.eye(2 * count) + _SAME_LABEL * np.tile(np.eye(count), (2, 2)) + _ANY

    def _fact(self, ends: Sequence[Mention], answer: int, chance: float) -> Fact:
        is_backwards, value = divmod(answer, len(self.type.values))
        span, *target = (mention.span.offsets for mention in (ends[::-1] if is_backwards else ends))
        score = round(float(chance), 3)
        return Fact(self.type.name, span, self.type.values[value], next(iter(target), None), score)


def _labels_of(ends: Sequence[Mention]) -> tuple[str, str]:
    return (ends[0].span.label, ends[1].span.label) if len(ends) == 2 else ("", "")


def _sureness(asked: Candidates) -> Array:
    """The chance that each candidate's spans are right."""
    return np.array(
        [ends[0].span.score * (ends[-1].span.score if ends[1:] else 1) for ends in asked.mentions]
    )


def _sampled(targets: Array) -> tuple[Array, Array]:
    """The rows to learn, and their weights. Of too many, those with no fact are thinned most."""
    rng = np.random.default_rng(0)
    has_fact = (targets == 1).any(axis=1)
    known = ~np.isnan(targets).all(axis=1)
    yes, no = (
        rng.permutation(np.flatnonzero(known & (has_fact == side))) for side in (True, False)
    )
    some = yes[: max(_MOST // 2, _MOST - len(no))]
    others = no[: _MOST - len(some)]
    weight = len(no) / max(len(others), 1) * max(len(some), 1) / max(len(yes), 1)
    return np.append(some, others), np.append(np.ones(len(some)), np.full(len(others), weight))
