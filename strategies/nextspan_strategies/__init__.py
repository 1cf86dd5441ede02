"""Query strategies: pure functions from what a tagger believes about a pool to an order."""

from nextspan_strategies.pool import Pool
from nextspan_strategies.table import STRATEGIES, Strategy, rank

__all__ = ["STRATEGIES", "Pool", "Strategy", "rank"]
