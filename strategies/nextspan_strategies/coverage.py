"""Our own strategy: settle as much of the pool's uncertainty as possible per token read.

A token is worth more when it is uncertain, and when its word is uncertain elsewhere in the pool
too. A word counts once in a task. Tasks are picked greedily, and a word that a picked task will
settle counts for less in the tasks after it.
"""

import heapq

import numpy as np

from nextspan_strategies import measures
from nextspan_strategies.pool import Array, Pool

_TASK_COST = 4  # opening and submitting a task, in tokens read
_UNCERTAIN = 0.2  # entropy above which labelling a token settles its word
_SETTLED = 0.2  # what a settled word is still worth


def score(pool: Pool) -> Array:
    return _rates(pool, _worth(pool, measures.entropy(pool)))


def select(pool: Pool, order: Array, places: int) -> Array:
    entropy = measures.entropy(pool)
    worth = _worth(pool, entropy)
    weight = np.ones(pool.words.max() + 1)

    def gain(task: int) -> float:
        own = slice(pool.offsets[task], pool.offsets[task + 1])
        return float(worth[own] @ weight[pool.words[own]]) / (pool.lengths[task] + _TASK_COST)

    # Gains only fall, so a task whose fresh gain still leads the stale ones leads them all.
    heap = [(-stale, place) for place, stale in enumerate(_rates(pool, worth)[order].tolist())]
    picked: list[int] = []
    while heap and len(picked) < places:
        _, place = heapq.heappop(heap)
        task = order[place]
        fresh = -gain(task)
        if heap and fresh > heap[0][0] + 1e-12:
            heapq.heappush(heap, (fresh, place))
            continue
        picked.append(place)
        own = slice(pool.offsets[task], pool.offsets[task + 1])
        weight[pool.words[own][entropy[own] > _UNCERTAIN]] *= _SETTLED
    return np.concatenate([order[picked], np.delete(order, picked)])


def _rates(pool: Pool, worth: Array) -> Array:
    return pool.sum_tokens(worth) / (pool.lengths + _TASK_COST)


def _worth(pool: Pool, entropy: Array) -> Array:
    """The geometric mean of a token's entropy, and its word's summed over the pool.

    A word's first use in a task takes the highest worth among its uses there, and the rest have
    none. Otherwise an article that repeats one name would lead the queue.
    """
    summed = np.maximum(np.bincount(pool.words, entropy), pool.word_entropy)
    each = np.sqrt(entropy * summed[pool.words])
    pairs = np.arange(len(pool.lengths)).repeat(pool.lengths) * (pool.words.max() + 1) + pool.words
    _, firsts, pair = np.unique(pairs, return_index=True, return_inverse=True)
    worth = np.zeros_like(each)
    np.maximum.at(worth, firsts[pair], each)
    return worth
