"""The one form that every trained CRF takes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nextspan.core import Array, look_up, tags
from nextspan.models.batch import Batch, FeatureSet
from nextspan.models.crf.word_means import NO_MEANS, WordMeans

# A token casts three blocks of votes, one vote a tag in each.
OWN, FOR_NEXT, FOR_PREVIOUS = range(3)
_UNSEEN_TAG = -4  # the score of entering a tag that a trainer had ruled out


class Weights(NamedTuple):
    dense: Array  # dimensions x votes, on the vectors as the encoder gave them; may have no rows
    intercept: Array  # votes that every token casts
    feature_ids: Array  # sorted
    sparse: Array  # features x votes
    edge: Array  # the votes of the neighbour that a sentence's first or last token lacks
    transitions: Array  # see `kernels`
    # `WordMeans`, with `dense` applied to its means.
    mean_words: Array = NO_MEANS.words
    mean_shares: Array = NO_MEANS.shares
    mean_votes: Array = NO_MEANS.means

    @classmethod
    def blank(cls, labels: int, outside: float) -> "Weights":
        """Weights for before the first label, with which every token leans to `O` by `outside`."""
        n_tags = tags.count(labels)
        nothing = np.zeros((0, 3 * n_tags), np.float32)
        edge, intercept = np.zeros((2, 3 * n_tags), np.float32)
        intercept[tags.OUTSIDE] = outside
        transitions = tags.legal_transitions(n_tags)
        transitions[1:-1, tags.BEGINS] -= 0.1  # a tie between one span and two goes to one
        return cls(nothing, intercept, np.zeros(0, np.int64), nothing, edge, transitions)

    def admitting(self, labels: Sequence[bool]) -> "Weights":
        """Open the labels that CRFsuite ruled out as unseen, but that terms or teachers give."""
        wanted = tags.of_labels(labels)
        unseen = wanted & np.isinf(self.transitions).all(axis=0)
        opened = tags.legal_transitions(len(wanted)) + _UNSEEN_TAG
        return self._replace(transitions=np.where(unseen, opened, self.transitions))

    def plus(self, change: "Weights") -> "Weights":
        """The sum of these weights and a change to them. Both have the same word means."""
        rows, known = look_up(self.feature_ids, change.feature_ids)
        sparse = self.sparse.copy()
        sparse[rows[known]] += change.sparse[known]
        places = self.feature_ids.searchsorted(change.feature_ids[~known])
        added = ("dense", "intercept", "edge", "transitions", "mean_votes")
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
            WordMeans(self.mean_words, self.mean_shares, self.mean_votes).blend(batch, by_vector)
            votes += by_vector
        return _summed(votes, self.edge, batch.sentences)


def _summed(votes: Array, edge: Array, sentences: Array) -> Array:
    """Each token's own votes plus its neighbours' votes for it."""
    edge = edge.reshape(3, -1)
    votes = votes.reshape(len(votes), *edge.shape)
    from_previous = np.roll(votes[:, FOR_NEXT], 1, axis=0)
    from_previous[sentences[:-1]] = edge[FOR_NEXT]
    from_next = np.roll(votes[:, FOR_PREVIOUS], -1, axis=0)
    from_next[sentences[1:] - 1] = edge[FOR_PREVIOUS]
    return votes[:, OWN] + from_previous + from_next
