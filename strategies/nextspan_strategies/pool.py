"""What a strategy may know about the pool."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Pool:
    """Flat arrays over the pool's tokens and sentences. No task or sentence is empty."""

    sentences: Array  # token offsets
    tasks: Array  # sentence offsets
    texts: Sequence[str]  # by task
    labelled_lengths: Array  # tokens in each labelled task, which the length density counts too

    # By token.
    words: Array  # equal numbers for words that are equal in lower case
    marginals: Array  # tokens x tags; tag 0 is O
    best_tags: Array
    positive: Array  # whether it is likely to be part of an entity

    # By sentence, over whole tag sequences.
    log_best: Array
    log_second: Array
    entropy: Array
    # By word, its summed entropy in a larger pool, if these tasks are only the head of one.
    word_entropy: Array | float = 0
    # By token, the entropy of the attributes, concept and relations of a span that begins there.
    fact_entropy: Array | None = None
    # All the work on a task besides reading it, as a number of tokens read. It may be by task.
    task_cost: Array | float = 4

    @cached_property
    def offsets(self) -> Array:
        """The tasks' token offsets."""
        return self.sentences[self.tasks]

    @cached_property
    def lengths(self) -> Array:
        return np.diff(self.offsets)

    @cached_property
    def costs(self) -> Array:
        return self.lengths + self.task_cost

    def sum_tokens(self, values: Array) -> Array:
        return np.add.reduceat(values.astype(np.float64), self.offsets[:-1])

    def sum_sentences(self, values: Array) -> Array:
        return np.add.reduceat(values, self.tasks[:-1])
