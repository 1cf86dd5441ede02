"""How many tasks each round labels, and when a run stops."""

import math
import re
from dataclasses import dataclass

import numpy as np

from nextspan.core import Array
from nextspan.errors import NextspanError, one_of
from nextspan.evaluation.advice import Targets

SCHEDULES = ("growing", "doubling", "fixed")
_INITIAL = 16
_GROWTH = 0.4
_LEAST_GROWTH = 0.1  # of a batch that is cut short, since the corpus's target is near


@dataclass(frozen=True)
class Plan:
    schedule: str = "growing"
    batch: int | None = None  # the first batch of `doubling`, and every batch of `fixed`
    tokens: tuple[int, ...] = ()  # a round also ends at each; the run ends at the last
    sentences: int | None = None
    target_f1: float | None = None
    match_full: bool = False  # the target is the F1 of training on the whole pool
    accept: float = 0.0  # these two are the annotator's
    slip: float = 0.0
    corpus_f1: float | None = None  # the whole corpus's target, for which advice is followed
    corpus_recall: float | None = None  # the same for its recall

    @property
    def targets(self) -> Targets:
        return Targets(self.corpus_f1, self.corpus_recall)

    @classmethod
    def parsed(
        cls,
        schedule: str,
        batch: int | None,
        tokens: str | None,
        sentences: int | None,
        target: str | None,
    ) -> "Plan":
        """Make a plan from the command line's flags."""
        schedule = one_of(schedule, SCHEDULES, what="schedule")
        if batch and schedule == "growing":
            raise NextspanError("--batch needs --schedule doubling or --schedule fixed.")
        budgets = [budget.strip() for budget in tokens.split(",")] if tokens else []
        if not all(budget.isdecimal() and int(budget) for budget in budgets):
            raise NextspanError(f"--tokens takes counts such as 1000,2000, not {tokens!r}.")
        full = (target or "").strip().lower() == "full"
        if target and not full and not re.fullmatch(r"100|\d\d?(\.\d+)?", target.strip()):
            raise NextspanError(f"--target-f1 takes `full` or a number to 100, not {target!r}.")
        level = float(target) if target and not full else None
        return cls(schedule, batch, tuple(sorted(set(map(int, budgets)))), sentences, level, full)

    def initial(self, pool: int) -> int:
        return max(1, round(0.02 * pool)) if self.schedule == "fixed" else _INITIAL

    def next_batch(self, round_: int, labelled: int) -> int:
        if self.schedule == "growing":
            return math.ceil(_GROWTH * labelled)
        if self.schedule == "doubling":
            return int((self.batch or 2) * 2**round_)
        return self.batch or 10

    def towards_the_target(self, batch: int, remaining: int | None, labelled: int) -> int:
        """A batch's size, if the target needs only `remaining` tasks."""
        if remaining is None:
            return batch
        return min(batch, max(remaining, math.ceil(_LEAST_GROWTH * labelled)))

    def cut(self, lengths: Array, counts: Array, tokens: int, sentences: int) -> int:
        """How many tasks of a batch to label: up to the one that crosses the next budget.

        `lengths` and `counts` are the batch's tokens and sentences by task.
        """
        budget = min((budget for budget in self.tokens if budget > tokens), default=math.inf)
        within = (tokens + np.cumsum(lengths) < budget) & (
            sentences + np.cumsum(counts) < (self.sentences or math.inf)
        )
        return min(int(within.sum()) + 1, len(lengths))

    def spent(self, tokens: int, sentences: int) -> float:
        """The share of the budget that is used up."""
        by_tokens = tokens / max(self.tokens, default=math.inf)
        return max(by_tokens, sentences / (self.sentences or math.inf))
