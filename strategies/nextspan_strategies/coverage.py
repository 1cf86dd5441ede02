"""Our own strategy: settle as much of the pool's uncertainty as possible for the work it takes.

A token is worth more when it is uncertain, and when its word is uncertain elsewhere in the pool
too. A word counts once in a task. Tasks are picked greedily, and a word that a picked task will
settle counts for less in the tasks after it.

Once many tokens are labelled, one more task teaches little. What it still does for the corpus is to
correct the tagger's errors in that task, so a token is then worth its own uncertainty alone.
"""

import heapq

import numpy as np

from nextspan_strategies import measures
from nextspan_strategies.pool import Array, Pool

_UNCERTAIN = 0.2  # entropy above which labelling a token settles its word
_SETTLED = 0.2  # what a settled word is still worth
_MANY_TOKENS = 16_000  # labelled
_OVERCONFIDENCE = 0.8  # errors grow as entropy does, to this power


def score(pool: Pool) -> Array:
    entropy = measures.entropy(pool)
    worth = entropy**_OVERCONFIDENCE if _is_late(pool) else _worth(pool, entropy)
    return _rates(pool, worth, _of_facts(pool, worth, entropy))


def select(pool: Pool, order: Array, places: int) -> Array:
    if _is_late(pool):
        return order
    entropy = measures.entropy(pool)
    worth = _worth(pool, entropy)
    weight = np.ones(pool.words.max() + 1)
    more = _of_facts(pool, worth, entropy)

    def gain(task: int) -> float:
        tokens = slice(pool.offsets[task], pool.offsets[task + 1])
        return (float(worth[tokens] @ weight[pool.words[tokens]]) + more[task]) / pool.costs[task]

    # Gains only fall, so a task whose fresh gain still leads the stale ones leads them all.
    heap = [
        (-stale, place) for place, stale in enumerate(_rates(pool, worth, more)[order].tolist())
    ]
    picked: list[int] = []
    while heap and len(picked) < places:
        _, place = heapq.heappop(heap)
        task = order[place]
        fresh = -gain(task)
        if heap and fresh > heap[0][0] + 1e-12:
            heapq.heappush(heap, (fresh, place))
            continue
        picked.append(place)
        picked_tokens = slice(pool.offsets[task], pool.offsets[task + 1])
        weight[pool.words[picked_tokens][entropy[picked_tokens] > _UNCERTAIN]] *= _SETTLED
    return np.concatenate([order[picked], np.delete(order, picked)])


def _is_late(pool: Pool) -> bool:
    return bool(pool.labelled_lengths.sum() > _MANY_TOKENS)


def _rates(pool: Pool, worth: Array, more: Array) -> Array:
    return (pool.sum_tokens(worth) + more) / pool.costs


def _of_facts(pool: Pool, worth: Array, entropy: Array) -> Array:
    """Each task's worth for its facts, whose entropy counts as much as an average token's."""
    if pool.fact_entropy is None:
        return np.zeros(len(pool.lengths))
    return pool.sum_tokens(pool.fact_entropy) * worth.sum() / max(entropy.sum(), 1e-9)


def _worth(pool: Pool, entropy: Array) -> Array:
    """The geometric mean of a token's entropy, and its word's summed over the pool.

    A word's first use in a task takes the highest worth among its uses there, and the rest have
    none. Otherwise an article that repeats one name would lead the queue.
    """
    summed = np.maximum(np.bincount(pool.words, entropy), pool.word_entropy)
    by_token = np.sqrt(entropy * summed[pool.words])
    pairs = np.arange(len(pool.lengths)).repeat(pool.lengths) * (pool.words.max() + 1) + pool.words
    _, firsts, pair = np.unique(pairs, return_index=True, return_inverse=True)
    worth = np.zeros_like(by_token)
    np.maximum.at(worth, firsts[pair], by_token)
    return worth
