"""How related tags share weight: the votes that our trainer learns, and the tags they reach."""

from functools import cache
from typing import NamedTuple

import numba
import numpy as np

from nextspan.core import Array, tags

# The shares of a tag's weights that are its own, its label's, and those of all `B` or all `I`.
_OWN = 0.2
_SAME_LABEL = 0.55
_SAME_PLACE = 0.25
VERY_MANY_LABELS = 60


class Sharing(NamedTuple):
    """The map from a token's learned scores, its votes, to the tags of itself and its neighbours.

    The votes are columns: first those for the token itself, then the next, then the previous.
    """

    mixing: Array  # votes x tags
    for_next: slice
    for_previous: slice
    # So many of the first votes each reach one label's tags alone. With hundreds of them, the
    # product with `mixing` would be nearly all zeros, and cost more than all else.
    of_one_label: int = 0

    def emissions(self, votes: Array, edge: Array, sentences: Array) -> Array:
        """Tokens x tags scores. It changes `votes`; `edge` stands in for a missing neighbour's."""
        ahead = self.for_next
        back = self.for_previous
        votes[1:, ahead], votes[:-1, back] = votes[:-1, ahead], votes[1:, back]
        votes[sentences[:-1], ahead] = edge[ahead]
        votes[sentences[1:] - 1, back] = edge[back]
        return self._mixed(votes)

    def gradient(self, by_emission: Array, sentences: Array) -> tuple[Array, Array]:
        """The backward pass of `emissions`: the gradients by its votes and its edge."""
        first = self.of_one_label
        votes = np.empty((len(by_emission), len(self.mixing)), by_emission.dtype)
        votes[:, first:] = by_emission @ self.mixing[first:].T
        if first:
            _sum_by_label(by_emission, self.mixing[0, 0], votes)
        return self.sent_back(votes, sentences)

    def sent_back(self, votes: Array, sentences: Array) -> tuple[Array, Array]:
        """Move rows from the tokens that get the votes to those that cast them, or to the edge."""
        ahead = self.for_next
        back = self.for_previous
        edge = np.zeros_like(votes[0])
        for ends, columns, step in ((sentences[:-1], ahead, -1), (sentences[1:] - 1, back, 1)):
            edge[columns] = votes[ends, columns].sum(axis=0)
            votes[ends, columns] = 0
            votes[:, columns] = np.roll(votes[:, columns], step, axis=0)
        return votes, edge

    def by_tag(self, votes: Array) -> Array:
        """Votes in the form of `Weights`: three blocks, with one vote for each tag in each."""
        rows = np.atleast_2d(votes)
        blocks = [self._mixed(rows[:, : self.for_next.start])]
        blocks += (rows[:, side] @ self.mixing[side] for side in (self.for_next, self.for_previous))
        return np.hstack(blocks).reshape(*votes.shape[:-1], 3 * self.mixing.shape[1])

    def _mixed(self, votes: Array) -> Array:
        """The product of some leading columns of votes with `mixing`."""
        first = self.of_one_label
        scores = votes[:, first:] @ self.mixing[first : votes.shape[1]]
        if first:
            _add_by_label(votes, self.mixing[0, 0], scores)
        return scores


@numba.njit(cache=True, nogil=True)
def _add_by_label(votes: Array, share: float, scores: Array) -> None:
    for row in range(len(scores)):
        scores[row, 0] += share * votes[row, 0]
        for label in range(1, scores.shape[1] // 2 + 1):
            scores[row, 2 * label - 1] += share * votes[row, label]
            scores[row, 2 * label] += share * votes[row, label]


@numba.njit(cache=True, nogil=True)
def _sum_by_label(scores: Array, share: float, votes: Array) -> None:
    for row in range(len(scores)):
        votes[row, 0] = share * scores[row, 0]
        for label in range(1, scores.shape[1] // 2 + 1):
            votes[row, label] = share * (scores[row, 2 * label - 1] + scores[row, 2 * label])


@cache
def sharing(n_tags: int, neighbours: float) -> Sharing:
    """The votes for so many tags. `neighbours` is the scale of those for the tokens beside one.

    With very many labels, a token votes for each label but not for each tag, and for its neighbours
    only between `B`, `I` and `O`. That leaves a sixth of the votes.
    """
    label, place = (
        np.unique(groups)[:, None] == groups
        for groups in (tags.classes(np.arange(n_tags)), tags.places(np.arange(n_tags)))
    )
    of_one_label = 0
    if n_tags <= tags.count(VERY_MANY_LABELS):
        related = _SAME_LABEL * label.T @ label + _SAME_PLACE * place.T @ place
        values, axes = np.linalg.eigh(_OWN * np.eye(n_tags) + related)
        itself = beside = axes * np.sqrt(values) @ axes.T
    else:
        beside = (_SAME_PLACE + _OWN) ** 0.5 * place
        itself = np.vstack([(_SAME_LABEL + _OWN) ** 0.5 * label, beside])
        of_one_label = len(label)
    mixing = np.vstack([itself, neighbours * beside, neighbours * beside], dtype=np.float32)
    last = len(itself) + len(beside)
    return Sharing(mixing, slice(len(itself), last), slice(last, None), of_one_label)
