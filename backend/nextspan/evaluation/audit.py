"""Choosing the items of an audit, and what each of them then counts as evidence.

An item's chance grows with the errors that it may hold, and falls with the time that it takes.
That is sequential Poisson sampling (Ohlsson 1998). Each item keeps its random number for good, so
a later audit goes first to the work that the earlier ones could not draw.
"""

from collections.abc import Sequence
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from nextspan.active.costs import RULING_SECONDS, Costs
from nextspan.core import Array
from nextspan.evaluation.calibration import USUAL_RATES
from nextspan.evaluation.corpus_estimate import CorpusEstimate
from nextspan.evaluation.error_estimate import by_item

_SECONDS_AN_ERROR = RULING_SECONDS / 1.5  # a difference has that many wrong and missed spans
_SLIPS = 0.15  # what a span adds to an item's size, beside its exposure to kept errors
_LEAST_OF_THE_POOL = 0.15  # its share of an audit
_MOST_OF_THE_POOL = 0.35  # more would narrow the interval less than labelling does


class Draw(NamedTuple):
    """An item to read, by its place among the labelled items or in the pool."""

    place: int
    is_labelled: bool
    seconds: float  # to read it, and to settle its differences
    chance: float  # with which it was drawn
    rate: float  # that chance over the item's size


class Sampling(NamedTuple):
    """How the last audit sampled people's work."""

    rate: float = 0  # an item's chance, over its size
    labelled: int = 0  # the items that there were to draw from

    def weight_of(self, rate: float, labelled: int) -> float:
        """What an item counts that was drawn at some rate, now that so many are labelled.

        It counts less if it was likelier to be drawn than it would have been in the last audit. All
        count less as more is labelled that no audit could draw.
        """
        return min(self.rate / rate, 1) * min(self.labelled / max(labelled, 1), 1)


class Auditor:
    """Draws audits from an estimate. Each item's id gives its random number."""

    def __init__(
        self,
        estimate: CorpusEstimate,
        labelled_ids: Sequence[int],
        pool_ids: Sequence[int],
        costs: Costs,
        *,
        taken: Sequence[int] = (),
        seed: int = 0,
    ):
        """`taken` are the ids that an earlier audit drew, and that may not be read yet."""
        self._estimate = estimate
        annotators = estimate.annotators
        tokens = np.array([len(item.example.document) for item in annotators.items])
        spans = np.array([len(item.spans) for item in annotators.items])
        seconds = costs.unaided(tokens, spans) + _SECONDS_AN_ERROR * annotators.risks
        is_audited = annotators.is_read_twice | annotators.is_from_an_audit
        is_free = ~is_audited & ~np.isin(labelled_ids, taken) & (tokens > 0)
        errors = annotators.exposure + _SLIPS * annotators.spans
        self.labelled = _Stratum(labelled_ids, errors, seconds, is_free, seed)

        risks, tokens, spans = by_item(estimate.predictions, USUAL_RATES)
        seconds = costs.unaided(tokens, spans) + _SECONDS_AN_ERROR * risks
        is_free = ~np.isin(pool_ids, taken) & (tokens > 0)
        self._pool = _Stratum(pool_ids, risks, seconds, is_free, seed)

    def draw(self, count: int) -> list[Draw]:
        """So many items of the whole corpus, in an order of which any beginning is a sample too."""
        in_pool = min(round(count * self._share_of_the_pool()), len(self._pool.order))
        labelled = min(count - in_pool, len(self.labelled.order))
        strata = self.labelled.draw(labelled, True), self._pool.draw(count - labelled, False)
        turns = {
            draw: (number + 0.5) / len(draws)
            for draws in strata
            for number, draw in enumerate(draws)
        }
        return sorted(turns, key=turns.__getitem__)

    def likeliest_errors(self) -> list[Draw]:
        """All of people's items that were read once, by the errors to find in a second of work."""
        stratum = self.labelled
        gains = self._estimate.annotators.risks / stratum.seconds
        return [
            Draw(place, True, float(stratum.seconds[place]), 1, float(1 / stratum.sizes[place]))
            for place in sorted(stratum.order.tolist(), key=lambda place: -gains[place])
        ]

    def _share_of_the_pool(self) -> float:
        """Neyman's allocation: each part gets items by how uncertain its errors are."""
        pool = self._estimate.pool
        if not pool:
            return _MOST_OF_THE_POOL
        in_pool, in_peoples = (
            np.ptp(np.quantile(errors.total, [0.05, 0.95]))
            for errors in (pool.errors, self._estimate.peoples)
        )
        share = in_pool / max(in_pool + in_peoples, 1)
        return float(np.clip(share, _LEAST_OF_THE_POOL, _MOST_OF_THE_POOL))


class _Stratum:
    """People's items, or the pool's, in the order in which they are drawn."""

    def __init__(
        self, ids: Sequence[int], errors: Array, seconds: Array, is_free: Array, seed: int
    ):
        self.seconds = seconds
        self.sizes = np.maximum(errors, 1e-6) / np.sqrt(seconds)
        self._keys = np.array([_random_number(id, seed) for id in ids]) / self.sizes
        free = np.flatnonzero(is_free)
        self.order = free[np.argsort(self._keys[free])]

    def draw(self, count: int, is_labelled: bool) -> list[Draw]:
        places = self.order[:count].tolist()
        # An item is drawn if its key is below that of the first one that is not.
        rate = self._keys[self.order[count]] if count < len(self.order) else np.inf
        chances = np.minimum(rate * self.sizes[places], 1).tolist()
        return [
            Draw(place, is_labelled, float(self.seconds[place]), chance, chance / self.sizes[place])
            for place, chance in zip(places, chances, strict=True)
        ]


def sampling_of(draws: Sequence[Draw], labelled: int) -> Sampling | None:
    """How a random audit sampled people's work, unless it drew none of it."""
    rates = [draw.rate for draw in draws if draw.is_labelled]
    return Sampling(float(max(rates)), labelled) if rates else None


def _random_number(id: int, seed: int) -> float:
    digest = blake2b(f"audit {seed} {id}".encode(), digest_size=6).digest()
    return (int.from_bytes(digest) + 0.5) / 2**48
