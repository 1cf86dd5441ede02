"""The one form that every trained CRF takes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nextspan.arrays import Array, look_up
from nextspan.model.batch import Batch, FeatureSet
from nextspan.model.usage import NO_USAGE, Usage
from nextspan.text import tags

# A token casts three blocks of votes, one vote a tag in each.
OWN, FOR_NEXT, FOR_PREVIOUS = range(3)
_UNSEEN_TAG = -4  # the score of entering a tag that a trainer had ruled out


class Weights(NamedTuple):
    dense: Array  # dimensions x votes, on the vectors as the encoder gave them; may have no rows
    intercept: Array  # votes that every token casts
    feature_ids: Array  # sorted
    sparse: Array  # features x votes
    edge: Array  # the votes of the neighbour that a sentence's first or last token lacks
    transitions: Array  # see `crf`
    # A `Usage`, with `dense` applied to its means.
    usage_words: Array = NO_USAGE.words
    usage_shares: Array = NO_USAGE.shares
    usage_votes: Array = NO_USAGE.means

    @classmethod
    def blank(cls, labels: int, outside: float) -> "Weights":
        """For before the first label: every token leans to `O` by so much."""
        n_tags = tags.count(labels)
        nothing = np.zeros((0, 3 * n_tags), np.float32)
        edge, intercept = np.zeros((2, 3 * n_tags), np.float32)
        intercept[tags.OUTSIDE] = outside
        transitions = tags.legal_transitions(n_tags)
        transitions[1:-1, tags.BEGINS] -= 0.1  # a tie between one span and two goes to one
        return cls(nothing, intercept, np.zeros(0, np.int64), nothing, edge, transitions)

    def admitting(self, labels: Sequence[bool]) -> "Weights":
        """CRFsuite rules out a label that has no example yet, though terms or a teacher give it."""
        wanted = np.array([False, *labels])[tags.classes(np.arange(tags.count(len(labels))))]
        unseen = wanted & np.isinf(self.transitions).all(axis=0)
        opened = tags.legal_transitions(len(wanted)) + _UNSEEN_TAG
        return self._replace(transitions=np.where(unseen, opened, self.transitions))

    def plus(self, change: "Weights") -> "Weights":
        """Both have the same `Usage`."""
        rows, known = look_up(self.feature_ids, change.feature_ids)
        sparse = self.sparse.copy()
        sparse[rows[known]] += change.sparse[known]
        places = self.feature_ids.searchsorted(change.feature_ids[~known])
        added = ("dense", "intercept", "edge", "transitions", "usage_votes")
        return self._replace(
            feature_ids=np.insert(self.feature_ids, places, change.feature_ids[~known]),
            sparse=np.insert(sparse, places, change.sparse[~known], axis=0),
            **{name: getattr(self, name) + getattr(change, name) for name in added},
        )

    def emissions(self, batch: Batch, feature_set: FeatureSet) -> Array:
        ids, by_word = batch.word_features(feature_set)
        rows, known = look_up(self.feature_ids, ids)
        votes = (by_word[:, known] @ self.sparse[rows[known]] + self.intercept)[batch.distinct[1]]
        if len(self.dense) and len(votes):
            by_vector = batch.encoded.times(self.dense)
            Usage(self.usage_words, self.usage_shares, self.usage_votes).blend(batch, by_vector)
            votes += by_vector
        return tally(votes, self.edge, batch.sentences)


def tally(votes: Array, edge: Array, sentences: Array) -> Array:
    """Each token's own votes plus its neighbours' votes for it."""
    edge = edge.reshape(3, -1)
    votes = votes.reshape(len(votes), *edge.shape)
    from_previous = np.roll(votes[:, FOR_NEXT], 1, axis=0)
    from_previous[sentences[:-1]] = edge[FOR_NEXT]
    from_next = np.roll(votes[:, FOR_PREVIOUS], -1, axis=0)
    from_next[sentences[1:] - 1] = edge[FOR_PREVIOUS]
    return votes[:, OWN] + from_previous + from_next


def untally(gradient: Array, sentences: Array) -> tuple[Array, Array]:
    """A gradient by emissions, as gradients by `tally`'s votes and edge."""
    firsts, lasts = sentences[:-1], sentences[1:] - 1
    votes = np.empty((len(gradient), 3, gradient.shape[1]), gradient.dtype)
    votes[:, OWN] = gradient
    votes[:-1, FOR_NEXT], votes[1:, FOR_PREVIOUS] = gradient[1:], gradient[:-1]
    votes[lasts, FOR_NEXT] = votes[firsts, FOR_PREVIOUS] = 0
    edge = np.zeros_like(votes[0])
    edge[FOR_NEXT], edge[FOR_PREVIOUS] = gradient[firsts].sum(axis=0), gradient[lasts].sum(axis=0)
    return votes.reshape(len(votes), -1), edge.ravel()
