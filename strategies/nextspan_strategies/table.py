"""Every strategy, by name. A strategy is a score, then a selection; higher means sooner."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from nextspan_strategies import coverage, measures, sequences
from nextspan_strategies.pool import Array, Pool
from nextspan_strategies.similarity import CANDIDATES_PER_PLACE, dissimilar_first

SAPCI = "Şapcı et al."
AGRAWAL = "Agrawal et al."


@dataclass(frozen=True)
class Strategy:
    name: str
    source: str
    summary: str
    score: Callable[[Pool], Array]
    # Reorders the first so many places of an order by score.
    select: Callable[[Pool, Array, int], Array] | None = None
    similarity_filter: bool = False
    needs_positive_set: bool = False
    # Whether hunts for new labels may go first. They do not in a paper's strategy.
    has_priorities: bool = False


def rank(
    strategy: Strategy,
    pool: Pool,
    rng: np.random.Generator,
    *,
    batch: int,
    similarity_filter: bool = False,
) -> Array:
    """Every task of the pool, first to be labelled first; ties fall in random order.

    The first `batch` are chosen as a set, to be labelled before the next round.
    """
    if not pool.texts:
        return np.zeros(0, np.int64)
    filtered = similarity_filter or strategy.similarity_filter
    shuffled = rng.permutation(len(pool.texts))
    order = shuffled[np.argsort(-strategy.score(pool)[shuffled], kind="stable")]
    if strategy.select:
        order = strategy.select(pool, order, batch * (CANDIDATES_PER_PLACE if filtered else 1))
    return dissimilar_first(order, pool.texts, batch) if filtered else order


def _aggregated(
    aggregate: Callable[[Pool, Array], Array], measure: Callable[[Pool], Array], pool: Pool
) -> Array:
    return aggregate(pool, measure(pool))


_MEASURES = {
    "TE": ("token entropy", measures.entropy),
    "TP": ("1 - top tag's probability", measures.probability),
    "AP": ("1 - Viterbi tag's probability", measures.assignment),
    "TM": ("1 - margin between the top two tags", measures.margin),
}
_AGGREGATIONS = {
    "s": ("highest in the task", measures.single),
    "n": ("mean over the task", measures.normalised),
    "t": ("sum over the task", measures.total),
    "tp": ("sum over likely entity tokens", measures.total_positive),
    "dp": ("sum over likely entity tokens, favouring usual lengths", measures.density_positive),
}

_TABLE = [
    Strategy(
        "coverage",
        "nextspan",
        "most uncertainty settled across the pool for the reading it costs",
        coverage.score,
        select=coverage.select,
        has_priorities=True,
    ),
    Strategy("RS", SAPCI, "random", lambda pool: np.zeros(len(pool.texts))),
    Strategy("LSS", SAPCI, "longest first", lambda pool: pool.lengths),
    Strategy(
        "PAS",
        SAPCI,
        "most likely entity tokens, favouring usual lengths",
        measures.positive_count,
        needs_positive_set=True,
    ),
    *(
        Strategy(
            prefix + suffix,
            SAPCI,
            f"{what}, {how}",
            partial(_aggregated, aggregate, measure),
            needs_positive_set=prefix in ("tp", "dp"),
        )
        for prefix, (how, aggregate) in _AGGREGATIONS.items()
        for suffix, (what, measure) in _MEASURES.items()
    ),
    Strategy("least-confidence", AGRAWAL, "least likely best sequence", sequences.least_confidence),
    Strategy("margin", AGRAWAL, "smallest gap between the two best sequences", sequences.margin),
    Strategy("ratio", AGRAWAL, "ratio of the two best sequences nearest to 1", sequences.ratio),
    Strategy("entropy", AGRAWAL, "highest entropy over all sequences", sequences.entropy),
    Strategy(
        "hybrid",
        AGRAWAL,
        "of the least confident, those least like the others",
        sequences.least_confidence,
        similarity_filter=True,
    ),
    Strategy(
        "MNLP",
        "Shen et al. 2017",
        "least likely best sequence, per token",
        sequences.normalised_log_probability,
    ),
]
STRATEGIES = {strategy.name: strategy for strategy in _TABLE}
