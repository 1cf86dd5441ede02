"""Hunting for the first example of a label, from its name, its hint and the user's phrases.

A tagger is sure that a label which it has never seen is nowhere, so no strategy would find one.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from nextspan.core import Array, Document, Segmenter
from nextspan.encoders import Cache
from nextspan.models import Batch

_TRIES = 15  # tasks that are served for one phrase, before it is given up
_STEM = 5  # words with the same first letters count as the same word
_USES = 3  # of a word, whose mean vector stands for it
# Two words' likeness is their vectors' cosine squared, times this. Synonyms have about a third.
_BY_MEANING = 1.5
_WITHOUT_USES = 2  # times more for a word that the texts lack, whose vector is rougher
_ALIKE = 0.3  # the likeness from which a word counts as found
_FOR_REPEATS = 0.15
_FRUITLESS = 4  # labelled tasks that have a word and not the label, which halve the word's weight
_LONG = 200  # tokens, at which a task's score is halved
# A word that is encoded alone gets a vector unlike any in running text.
_BEFORE = "it is about the "
_AFTER = " , and so on ."
_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])")


class Phrases(NamedTuple):
    """What to look for: a text for each phrase, and the label that it describes."""

    labels: Sequence[str]
    batch: Batch

    @classmethod
    def of(
        cls, by_label: Mapping[str, Iterable[str]], segmenter: Segmenter, cache: Cache | None
    ) -> "Phrases | None":
        """Encode each label's name, and what else is said of it."""
        documents = [
            (label, _document(_BEFORE + text.lower() + _AFTER, segmenter))
            for label, texts in by_label.items()
            for text in dict.fromkeys([_CAMEL_CASE.sub(" ", label).replace("_", " "), *texts])
            if any(map(str.isalnum, text))
        ]
        if not documents:
            return None
        batch = Batch.cached([document for _, document in documents], cache)
        return cls([label for label, _ in documents], batch)

    def without(self, labels: Collection[str]) -> "Phrases | None":
        places = [place for place, label in enumerate(self.labels) if label not in labels]
        if not places:
            return None
        return Phrases([self.labels[place] for place in places], self.batch.take(np.array(places)))


def hunted(phrases: Phrases, tasks: Batch, labelled: Array, pool: Array) -> list[int]:
    """The tasks of the pool that likeliest have one of the labels, with the labels in turns.

    A labelled task that matches a phrase better than all of the pool counts as a try for it.
    """
    if not len(pool) or not len(tasks.words):
        return []
    words = _Words(tasks, labelled)
    tries: list[tuple[int, int]] = []
    for number, document in enumerate(phrases.batch.documents):
        scores = words.scores(document, phrases.batch.take(np.array([number])))
        best = pool[np.argsort(-scores[pool], kind="stable")[:_TRIES]]
        best = best[scores[best] > 0]
        tried = int(np.sum(scores[labelled] >= scores[best[0]])) if len(best) else 0
        tries += enumerate(best[: max(_TRIES - tried, 0)].tolist(), tried)
    return list(dict.fromkeys(task for _, task in sorted(tries, key=lambda pair: pair[0])))


class _Words:
    """The distinct words of some tasks, in which a phrase's words are looked up."""

    def __init__(self, tasks: Batch, labelled: Array):
        self._tasks = tasks
        self._labelled = labelled
        self._numbers = tasks.folded[1]
        self._by_word = np.argsort(self._numbers, kind="stable")
        self._firsts = self._numbers[self._by_word].searchsorted(np.arange(len(tasks.folded[0])))
        spellings = tasks.words_at(self._by_word[self._firsts])
        self._stems = np.array([word[:_STEM].lower() for word in spellings])

    def scores(self, phrase: Document, encoded: Batch) -> Array:
        """How well each task matches a phrase. It is 0 for one that has none of its words."""
        lengths = self._tasks.lengths
        scores = np.zeros(len(lengths))
        has_a_word = np.zeros(len(lengths), bool)
        vectors = encoded.vectors.matrix() if encoded.vectors else [None] * len(phrase)
        in_the_phrase = phrase.within(len(_BEFORE), len(phrase.text) - len(_AFTER))
        for word, vector, counts in zip(phrase.words, vectors, in_the_phrase, strict=True):
            if not counts or not word[0].isalnum():
                continue
            likeness = self._likeness(word, vector)[self._numbers]
            tokens = np.flatnonzero(likeness >= _ALIKE)
            owners = self._tasks.offsets.searchsorted(tokens, "right") - 1
            best = np.zeros(len(lengths))
            np.maximum.at(best, owners, likeness[tokens])
            repeats = np.log1p(np.bincount(owners, likeness[tokens], len(lengths)))
            rarity = np.log((len(lengths) + 1) / (np.count_nonzero(best > 0.5) + 0.5))
            fruitless = np.count_nonzero(best[self._labelled] > 0.5) / _FRUITLESS
            scores += rarity / (1 + fruitless) * (best + _FOR_REPEATS * repeats)
            has_a_word |= best > 0
        return has_a_word * scores * lengths / (lengths + 3) / (1 + lengths / _LONG)

    def _likeness(self, word: str, vector: Array | None) -> Array:
        """By distinct word: 1 if it is this word, and else how near its meaning is."""
        is_same = self._stems == word[:_STEM]
        if vector is None:
            return is_same.astype(float)
        mean, spread, directions = self._meanings
        # Its uses in these texts tell more than a phrase of a few words does.
        wanted = _direction((vector - mean) / spread) + _direction(directions[is_same].sum(axis=0))
        cosines = np.maximum(directions @ _direction(wanted), 0)
        factor = _BY_MEANING if is_same.any() else _BY_MEANING * _WITHOUT_USES
        return np.where(is_same, 1, np.minimum(factor * cosines**2, 1))

    @cached_property
    def _meanings(self) -> tuple[Array, Array, Array]:
        """The mean and spread of the words' vectors, and each one's standardised direction."""
        in_order = self._numbers[self._by_word]
        tokens = self._by_word[np.arange(len(in_order)) - self._firsts[in_order] < _USES]
        words = self._numbers[tokens]
        vectors = self._tasks.encoded.take(tokens).means(words, np.bincount(words))
        mean = vectors.mean(axis=0)
        spread = vectors.std(axis=0) + 1e-6
        return mean, spread, _direction((vectors - mean) / spread)


def _direction(vectors: Array) -> Array:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)


_document = lru_cache(maxsize=1000)(Document.from_text)
