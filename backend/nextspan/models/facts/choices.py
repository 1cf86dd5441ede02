"""The classifier of a choice for the whole document, such as a contract's kind.

It reads the document's opening and all its words. It also notices where a document names one of
the values, so it can give a value that nobody has chosen yet.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from scipy.special import entr, expit, log_softmax, softmax

from nextspan.core import Array, Document, Fact, FactType, Labels, join, look_up, offsets_of, ranges
from nextspan.core.facts import WHOLE_DOCUMENT
from nextspan.core.passages.cutting import OPENING_TOKENS
from nextspan.models.batch import Batch
from nextspan.models.lbfgs import minimise
from nextspan.models.sentences.features import column_of, stems, word_pairs

_MOST = 4000  # documents that are learned
_L2 = 0.03
# The length of the vector that each kind of feature forms, chosen on CUAD's development split.
_WORDS = 1.0
_OPENING = 1.2
_VECTOR = 0.4
_TELLING = 30  # a feature that goes with one value alone counts up to so many times as much
_NAMED = np.array([7, 1], np.float32)  # the weights of naming a value, until labels tell
_NAMED_SCALE = 0.3
_FADING = 50  # words, after which a name has a quarter of its weight
_NAME = re.compile(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+(?![a-z])")


class _Words(NamedTuple):
    """A document's words."""

    counts: Counter[str]
    first_uses: dict[str, int]
    columns: Array  # of all its words, and then of those of its opening
    values: Array
    in_the_opening: Array  # by column


_known: WeakKeyDictionary[Document, _Words] = WeakKeyDictionary()


class ChoiceWeights(NamedTuple):
    feature_ids: Array  # sorted
    importance: Array  # by feature
    mean: Array  # of the openings' vectors; empty if the tagger has no encoder
    scale: Array
    by_value: Array  # the dimensions, the features and an intercept, x the values
    of_naming: Array


class _Inputs(NamedTuple):
    vectors: Array
    features: sparse.csr_matrix
    naming: Array  # documents x values x the ways to name one

    def scores(self, by_value: Array, of_naming: Array) -> Array:
        width = self.vectors.shape[1]
        by_words = self.features @ by_value[width:-1] + self.naming @ of_naming
        return self.vectors @ by_value[:width] + by_words + by_value[-1]


@dataclass(frozen=True)
class ChoiceClassifier:
    type: FactType
    weights: ChoiceWeights
    examples: int
    teachers: Mapping[str, float] = field(default_factory=dict)  # the weight of each one's vote

    @classmethod
    def trained(
        cls, type: FactType, labelled: Sequence[tuple[Batch, Sequence[Labels]]]
    ) -> "ChoiceClassifier | None":
        """Learn from some batches with their labels; `None` if nobody has given an answer."""
        batches = []
        all_targets = []
        for batch, peoples in labelled:
            targets = _targets(type, peoples)
            places = np.intersect1d(
                openings_in(batch), np.flatnonzero(~np.isnan(targets).all(axis=1))
            )
            batches.append(batch.take(places[-_MOST:]))
            all_targets.append(targets[places[-_MOST:]])
        targets = np.concatenate(all_targets)
        if not (targets == 1).any():
            return None
        documents = [document for batch in batches for document in batch.documents]
        vectors = np.concatenate([_mean_vectors(batch) for batch in batches if len(batch)])
        ids, importance = _importance(documents, targets)
        spread = vectors.std(axis=0)
        blank = ChoiceWeights(
            feature_ids=ids,
            importance=importance,
            mean=vectors.mean(axis=0),
            scale=1 / (spread + 0.1 * spread.sum() / max(len(spread), 1) + 1e-6),
            by_value=np.zeros((vectors.shape[1] + len(ids) + 1, len(type.values)), np.float32),
            of_naming=_NAMED,
        )
        model = cls(type, blank, len(documents))
        return replace(model, weights=model._fitted(model._inputs(documents, vectors), targets))

    def predict(self, batch: Batch, _: object = None) -> Iterator[tuple[int, Fact]]:
        """Yield each likely answer with its document's number."""
        places, chances = self._chances(batch)
        is_best = chances == chances.max(axis=1, keepdims=True)
        is_given = (chances > 0.5) & self._is_yes_or_no
        if not self.type.is_flag:
            is_given |= is_best & (is_best.cumsum(axis=1) == 1)
        for row, value in np.argwhere(is_given).tolist():
            yield int(places[row]), self._fact(value, chances[row, value])

    def entropy(self, batch: Batch) -> Array:
        """By token, the entropy of the answer for the document that opens there."""
        places, chances = self._chances(batch)
        # From a few answers, the classifier is too sure that the other values do not occur.
        options = 2 if self._is_yes_or_no else len(self.type.values)
        chances = (self.examples * chances + 1) / (self.examples + options)
        entropy = (entr(chances) + entr(1 - chances) * self._is_yes_or_no).sum(axis=1)
        return np.bincount(batch.offsets[places], entropy, len(batch.words))

    def disputes(self, batch: Batch, peoples: Sequence[Labels]) -> Iterator[tuple[int, Fact]]:
        """Yield the answers that labels lack, with their odds; and those they have, with theirs."""
        places, chances = self._chances(batch)
        doubted = np.abs(_targets(self.type, peoples)[places] - chances) > 0.5
        for row, value in np.argwhere(doubted).tolist():
            # Among many values, even the right one may be unlikely. It takes a likelier one.
            if self._is_yes_or_no or chances[row].max() > 0.5:
                yield int(places[row]), self._fact(value, chances[row, value])

    @property
    def _is_yes_or_no(self) -> bool:
        return self.type.multiple or self.type.is_flag

    def _fact(self, value: int, chance: float) -> Fact:
        return Fact(
            self.type.name, WHOLE_DOCUMENT, self.type.values[value], score=round(float(chance), 3)
        )

    def _chances(self, batch: Batch) -> tuple[Array, Array]:
        """The places of the batch's openings, and each one's probability for each value."""
        places = openings_in(batch)
        if not len(places):
            return places, np.zeros((0, len(self.type.values)))
        openings = batch.take(places)
        inputs = self._inputs(openings.documents, _mean_vectors(openings))
        scores = inputs.scores(self.weights.by_value, self.weights.of_naming)
        for version, weight in self.teachers.items() if openings.predicted else ():
            theirs = [by_version.get(version, Labels()) for by_version in openings.predicted]
            votes = 2 * _targets(self.type._replace(is_flag=False), theirs) - self._is_yes_or_no
            scores += weight * np.nan_to_num(votes)
        return places, expit(scores) if self._is_yes_or_no else softmax(scores, axis=1)

    def _inputs(self, documents: Sequence[Document], vectors: Array) -> _Inputs:
        weights = self.weights
        all_words = list(map(_words_of, documents))
        columns, known = look_up(weights.feature_ids, join(words.columns for words in all_words))
        values = join((words.values for words in all_words), np.float32)
        values *= np.where(known, weights.importance[columns], 0)
        offsets = offsets_of(len(words.columns) for words in all_words)
        # The opening's words and the whole text's each form a vector of their own length.
        is_opening = join((words.in_the_opening for words in all_words), bool)
        groups = 2 * np.repeat(np.arange(len(documents)), np.diff(offsets)) + is_opening
        lengths = np.sqrt(np.bincount(groups, values**2)) + 1e-9
        values *= np.where(is_opening, _OPENING, _WORDS) / lengths[groups]
        shape = len(documents), len(weights.feature_ids)

        vectors = (vectors - weights.mean) * weights.scale
        vectors *= _VECTOR / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)
        names = [stems(_NAME.findall(value)) for value in self.type.values]
        naming = np.array([_naming(words, names) for words in all_words], np.float32)
        return _Inputs(vectors, sparse.csr_matrix((values, columns, offsets), shape), naming)

    def _fitted(self, inputs: _Inputs, targets: Array) -> ChoiceWeights:
        known = ~np.isnan(targets)
        wanted = np.nan_to_num(targets)
        shape = self.weights.by_value.shape

        def parts(point: Array) -> tuple[Array, Array]:
            return point[:-2].reshape(shape), _NAMED + _NAMED_SCALE * point[-2:]

        def objective(point: Array) -> tuple[float, Array]:
            scores = inputs.scores(*parts(point))
            if self._is_yes_or_no:
                losses = np.logaddexp(0, scores) - wanted * scores
                errors = (expit(scores) - wanted) * known
            else:
                logs = log_softmax(scores, axis=1)
                losses = -wanted * logs
                errors = np.exp(logs) - wanted
            rows = inputs.vectors.T @ errors, inputs.features.T @ errors, errors.sum(axis=0)
            by_naming = _NAMED_SCALE * np.tensordot(errors, inputs.naming, 2)
            gradient = np.concatenate([np.vstack(rows).ravel(), by_naming], dtype=np.float32)
            return float((losses * known).sum() + _L2 * point @ point / 2), gradient + _L2 * point

        start = np.zeros(self.weights.by_value.size + 2, np.float32)
        by_value, of_naming = parts(
            minimise(objective, start, start + 1, iterations=50, tolerance=0.005)
        )
        return self.weights._replace(by_value=by_value, of_naming=of_naming)


def openings_in(batch: Batch) -> Array:
    """The places of the whole texts, and of the passages with which a document begins."""
    return np.flatnonzero([len(d) and not d.first_token for d in batch.documents])


def _targets(type: FactType, peoples: Sequence[Labels]) -> Array:
    """Documents x values: 1 where the labels have that answer, 0 where not, NaN if unknown."""
    targets = np.full((len(peoples), len(type.values)), np.nan, np.float32)
    for row, labels in enumerate(peoples):
        given = {fact.value for fact in labels.facts if fact.type == type.name}
        is_answered = given or (type.is_flag and not labels.predates(type.name))
        if is_answered and given <= set(type.values) and (type.multiple or len(given) < 2):
            targets[row] = [value in given for value in type.values]
            if type.multiple:
                targets[row, [(type.name, v) in labels.unseen_values for v in type.values]] = np.nan
    return targets


def _importance(documents: Sequence[Document], targets: Array) -> tuple[Array, Array]:
    """The features, with their inverse document frequency. One that goes with a value has more."""
    by_document = [np.unique(_words_of(document).columns) for document in documents]
    ids, columns, uses = np.unique(join(by_document), return_inverse=True, return_counts=True)
    has = sparse.csr_matrix((np.ones(len(columns)), columns, offsets_of(map(len, by_document))))
    with_a_value = has.T @ (targets == 1)
    # The share of a value's other documents that have it too, and of its uses that are with that.
    recall = np.maximum(with_a_value - 1, 0) / ((targets == 1).sum(axis=0) + 1)
    telling = (recall * (with_a_value / uses[:, None]) ** 2).max(axis=1)
    rarity = 1 + np.log((len(documents) + 1) / (uses + 1))
    return ids, (rarity * (1 + _TELLING * telling)).astype(np.float32)


def _mean_vectors(openings: Batch) -> Array:
    if openings.vectors is None:
        return np.zeros((len(openings), 0), np.float32)
    lengths = np.minimum(openings.lengths, OPENING_TOKENS)
    vectors = openings.vectors.take(ranges(openings.offsets[:-1], lengths))
    return vectors.means(np.repeat(np.arange(len(openings)), lengths), lengths)


def _naming(words: _Words, names: Sequence[Sequence[str]]) -> list[tuple[float, float]]:
    """For each value, how early a document has its name, and how often.

    A word that several values share, such as "agreement", counts for little.
    """
    shared = Counter(word for name in names for word in set(name))
    total = words.counts.total()
    naming = []
    for name in names:
        weights = np.array([1 / shared[word] ** 2 for word in name])
        early = [1 / (1 + words.first_uses.get(word, np.inf) / _FADING) ** 2 for word in name]
        often = [np.log1p(300 * words.counts[word] / (total + 300)) for word in name]
        whole = max(weights.sum(), 1)
        naming.append((weights @ early / whole, weights @ often / whole))
    return naming


def _words_of(passage: Document) -> _Words:
    document = passage.whole
    if document not in _known:
        words = stems(document.words)
        counts = Counter(words)
        opening = stems(document.words[:OPENING_TOKENS])
        in_the_opening = sorted({*opening, *word_pairs(opening)})
        names = [*counts, *(f"opening {name}" for name in in_the_opening)]
        _known[document] = _Words(
            counts=counts,
            first_uses={word: place for place, word in reversed(list(enumerate(words)))},
            columns=np.array(list(map(column_of, names)), np.int64),
            values=1 + np.log([*counts.values(), *[1] * len(in_the_opening)], dtype=np.float32),
            in_the_opening=np.arange(len(names)) >= len(counts),
        )
    return _known[document]
