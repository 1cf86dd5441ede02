"""Learning curves, and what can be read from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nextspan.core import Array, Counts, Json, overall
from nextspan.simulation.run import Run

UNITS = ("tokens", "sentences")


def scores(record: Json) -> Counts:
    return overall(record["counts"])


@dataclass(frozen=True)
class Curves:
    """One strategy's runs. Between two rounds, F1 is interpolated on the logarithm of the cost."""

    name: str
    runs: Sequence[Run]

    @cached_property
    def paid(self) -> list[list[Json]]:
        """Each run's rounds, but for the one that teachers give before any label."""
        return [run.rounds[not run.rounds[0]["sentences"] :] or run.rounds for run in self.runs]

    def costs(self, unit: str) -> list[Array]:
        return [np.maximum([record[unit] for record in rounds], 1) for rounds in self.paid]

    def span(self, unit: str) -> tuple[float, float]:
        """The costs that every seed covers."""
        costs = self.costs(unit)
        end = min(of_run[-1] for of_run in costs)
        return min(max(of_run[0] for of_run in costs), end), end

    def f1_at(self, unit: str, costs: Array | Sequence[float]) -> Array:
        """The F1 at each of these costs, as seeds x costs."""
        f1s = ([scores(record).f1 for record in rounds] for rounds in self.paid)
        pairs = zip(self.costs(unit), f1s, strict=True)
        return np.array([np.interp(np.log(costs), np.log(spent), f1) for spent, f1 in pairs])

    def cost_of(self, unit: str, level: float) -> float | None:
        """The cost at which the mean curve first reaches an F1."""
        costs = self.costs(unit)
        grid = np.geomspace(min(c[0] for c in costs), max(c[-1] for c in costs), 800)
        reached = np.flatnonzero(self.f1_at(unit, grid).mean(axis=0) >= level - 1e-9)
        return float(grid[reached[0]]) if len(reached) else None

    def corpus_at(self, tokens: Array, figure: str = "true") -> Array:
        """A figure of the whole corpus, as the mean over seeds; NaN where one of them has none."""
        values = []
        for run in self.runs:
            rounds = (record for record in run.rounds if figure in record.get("corpus", ()))
            known = [(record["tokens"], record["corpus"][figure]) for record in rounds]
            spent, f1 = np.array(known or [(0, np.nan)]).T
            values.append(np.interp(tokens, spent, f1, np.nan, np.nan))
        return np.mean(values, axis=0)

    def intervals_held(self) -> list[bool]:
        """For each round that stated an interval, whether the corpus's true F1 was in it."""
        figures = (record.get("corpus", {}) for run in self.runs for record in run.rounds)
        return [f1["low"] <= f1["true"] <= f1["high"] for f1 in figures if "low" in f1]

    def share_for(self, level: float, pool_tokens: int) -> float | None:
        """The share of the pool's tokens at which the corpus's mean F1 first reaches a level."""
        grid = np.linspace(0, pool_tokens, 2001)
        reached = np.flatnonzero(self.corpus_at(grid) >= level)
        return float(grid[reached[0]] / pool_tokens) if len(reached) else None

    def label_f1(self, label: str, tokens: float) -> float:
        values = []
        for rounds, spent in zip(self.paid, self.costs("tokens"), strict=True):
            f1 = [Counts(*record["counts"].get(label, (0, 0, 0))).f1 for record in rounds]
            values.append(np.interp(np.log(tokens), np.log(spent), f1))
        return float(np.mean(values))

    def facts_at(self, kind: str, cost: float, unit: str = "tokens") -> float:
        """The mean end-to-end F1 of a kind of fact."""
        values = []
        for rounds, spent in zip(self.paid, self.costs(unit), strict=True):
            counts = (record.get("facts", {}).get(kind, [(0, 0, 0)])[-1] for record in rounds)
            values.append(np.interp(np.log(cost), np.log(spent), [Counts(*e).f1 for e in counts]))
        return float(np.mean(values))

    def positive_set(self) -> tuple[float, float, float, float] | None:
        """Precision, recall, the share flagged and the base rate, over all rounds."""
        counts = [r["positive_set"] for run in self.runs for r in run.rounds if "positive_set" in r]
        if not counts:
            return None
        right, flagged, entity, tokens = np.maximum(np.sum(counts, axis=0), 1e-9).tolist()
        return right / flagged, right / entity, flagged / tokens, entity / tokens


def by_strategy(runs: Sequence[Run]) -> list[Curves]:
    names = dict.fromkeys(run.strategy for run in runs)
    return [Curves(name, [run for run in runs if run.strategy == name]) for name in names]


def shared_span(curves: Sequence[Curves], unit: str) -> tuple[float, float]:
    starts, ends = zip(*(curve.span(unit) for curve in curves), strict=True)
    return min(max(starts), min(ends)), min(ends)
