"""How related tags share weight: the votes that our trainer learns, and the tags they reach."""

from functools import cache
from typing import NamedTuple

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

    def emissions(self, votes: Array, edge: Array, sentences: Array) -> Array:
        """Tokens x tags scores. It changes `votes`; `edge` stands in for a missing neighbour's."""
        ahead = self.for_next
        back = self.for_previous
        votes[1:, ahead], votes[:-1, back] = votes[:-1, ahead], votes[1:, back]
        votes[sentences[:-1], ahead] = edge[ahead]
        votes[sentences[1:] - 1, back] = edge[back]
        return votes @ self.mixing

    def gradient(self, by_emission: Array, sentences: Array) -> tuple[Array, Array]:
        """The backward pass of `emissions`: the gradients by its votes and its edge."""
        return self.sent_back(by_emission @ self.mixing.T, sentences)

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
        blocks = slice(self.for_next.start), self.for_next, self.for_previous
        return np.concatenate([votes[..., block] @ self.mixing[block] for block in blocks], axis=-1)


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
    if n_tags <= tags.count(VERY_MANY_LABELS):
        related = _SAME_LABEL * label.T @ label + _SAME_PLACE * place.T @ place
        values, axes = np.linalg.eigh(_OWN * np.eye(n_tags) + related)
        itself = beside = axes * np.sqrt(values) @ axes.T
    else:
        beside = (_SAME_PLACE + _OWN) ** 0.5 * place
        itself = np.vstack([(_SAME_LABEL + _OWN) ** 0.5 * label, beside])
    mixing = np.vstack([itself, neighbours * beside, neighbours * beside], dtype=np.float32)
    last = len(itself) + len(beside)
    return Sharing(mixing, slice(len(itself), last), slice(last, None))
