"""A user's terms, as a feature whose weight follows how often the annotators agreed with each."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from nextspan.arrays import Array
from nextspan.model.batch import Batch
from nextspan.model.weights import Weights
from nextspan.text import tags
from nextspan.text.tokens import token_ranges

_WEIGHT = 12  # of a term that nobody has disputed
_UNSEEN_TAG = -4  # the score of entering a tag that a trainer had ruled out


@dataclass(frozen=True)
class Terms:
    listed: Sequence[Sequence[str]] = ()  # by label, in the tagger's order
    trust: Mapping[str, float] = field(default_factory=dict)  # by spelling, once it was labelled
    label_trust: Sequence[float] = ()  # for a label's other terms

    @classmethod
    def of(cls, by_label: Mapping[str, Sequence[str]], labels: Sequence[str]) -> "Terms":
        listed = [by_label.get(label, []) for label in labels]
        return cls(listed, {}, [1.0] * len(labels)) if any(listed) else cls()

    def __bool__(self) -> bool:
        return bool(self.listed)

    def judged(self, labelled: Batch, allowed: Array) -> "Terms":
        """A term begins with its label's record, and one refusal ends its own credit."""
        seen, agreed = Counter[str](), Counter[str]()
        for first, stop, spelling in self._matches(labelled):
            own = tags.both(self._labels[spelling])
            seen[spelling] += 1
            agreed[spelling] += bool(allowed[first:stop, own].any(axis=1).all())
        labels = np.array([self._labels[spelling] for spelling in seen], np.int64)
        shares = np.array([agreed[spelling] / seen[spelling] for spelling in seen])
        right, tried = (np.bincount(labels, each, len(self.listed)) for each in (shares, None))
        by_label = ((right + 2) / (tried + 2)).tolist()
        trust = {s: (agreed[s] + by_label[self._labels[s]]) / (seen[s] + 1) for s in seen}
        return replace(self, trust=trust, label_trust=by_label)

    def vote(self, batch: Batch, emissions: Array) -> None:
        for first, stop, spelling in self._matches(batch):
            label = self._labels[spelling]
            trust = self.trust.get(spelling, self.label_trust[label])
            weight = _WEIGHT * max(2 * trust - 1, 0)
            # The edges stay the tagger's to choose: a term may be part of a longer span.
            emissions[first, tags.begin(label)] += weight
            emissions[first:stop, tags.inside(label)] += weight

    def admitted(self, weights: Weights) -> Weights:
        """CRFsuite rules out a label that has no example yet, though it may have terms."""
        has_terms = np.array([False, *map(bool, self.listed)])
        wanted = has_terms[tags.classes(np.arange(tags.count(len(self.listed))))]
        if not self or np.isfinite(weights.transitions[:, wanted]).any(axis=0).all():
            return weights
        unseen = wanted & np.isinf(weights.transitions).all(axis=0)
        opened = tags.legal_transitions(len(wanted)) + _UNSEEN_TAG
        return weights._replace(transitions=np.where(unseen, opened, weights.transitions))

    def alone(self) -> Weights:
        """Weights for before the first label. A term just outweighs `O` and nothing else is in
        doubt, so a strategy that looks for doubt serves the tasks that have terms."""
        n_tags = tags.count(len(self.listed))
        nothing = np.zeros((0, 3 * n_tags), np.float32)
        edge, intercept = np.zeros((2, 3 * n_tags), np.float32)
        intercept[0] = _WEIGHT - 1
        transitions = tags.legal_transitions(n_tags)
        transitions[1:-1, tags.BEGINS] -= 0.1  # a tie between one span and two goes to one
        return Weights(nothing, intercept, np.zeros(0, np.int64), nothing, edge, transitions)

    @cached_property
    def _tokens(self) -> list[tuple[int, list[str]]]:
        """Letter case is ignored, except in a term that is all capitals."""
        cased = (
            (label, term if term.isupper() else term.lower())
            for label, terms in enumerate(self.listed)
            for term in terms
        )
        return [(label, [term[a:b] for a, b in token_ranges(term)]) for label, term in cased]

    @cached_property
    def _labels(self) -> dict[str, int]:
        """A spelling has no spaces, so that it matches however a corpus was tokenised."""
        return {"".join(tokens): label for label, tokens in reversed(self._tokens)}

    @cached_property
    def _beginnings(self) -> set[str]:
        return {begun.lower() for _, tokens in self._tokens for begun in accumulate(tokens)}

    def _matches(self, batch: Batch) -> Iterator[tuple[int, int, str]]:
        """First token, the token after the last, and spelling. The longest match wins."""
        if not self:
            return
        words = [word for word, _ in batch.vocabulary.words]
        begins = np.array([word.lower() in self._beginnings for word in words], bool)
        firsts = np.flatnonzero(begins[batch.words])
        ends = batch.sentences[np.searchsorted(batch.sentences, firsts, side="right")]
        reach = 0
        for first, end in zip(firsts.tolist(), ends.tolist(), strict=True):
            written, match = "", None
            for token in range(first, end) if first >= reach else ():
                written += words[batch.words[token]]
                if written.lower() not in self._beginnings:
                    break
                if (
                    spelling := written if written in self._labels else written.lower()
                ) in self._labels:
                    match = first, token + 1, spelling
            if match:
                reach = match[1]
                yield match
