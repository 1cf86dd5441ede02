"""Scoring a simulated project's tagger and positive set against the true labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nextspan.active import learning, positive_set
from nextspan.core import Array, Example, FactType, Labels, Layer, Span, trimmed
from nextspan.core.scores import Counts, counts_by_label, counts_by_overlap, fact_counts
from nextspan.evaluation.recall_evidence import is_covered
from nextspan.models import Batch, Tagger

_PICTURED = 3000  # tokens kept for the report's UMAP picture


class Scorer(NamedTuple):
    """Scores models on a test set."""

    batch: Batch
    gold: Sequence[Labels]
    layers: Sequence[Layer]
    fact_types: Sequence[FactType]

    def spans(self, model: Tagger | None) -> dict[str, Counts]:
        return self.exactly_and_by_overlap(model)[0]

    def exactly_and_by_overlap(self, model: Tagger | None) -> tuple[dict[str, Counts], Counts]:
        predicted = model.annotate(self.batch) if model else [Labels()] * len(self.gold)
        sides = [labels.spans for labels in self.gold], [labels.spans for labels in predicted]
        return counts_by_label(*sides, self.layers), counts_by_overlap(*sides)

    def facts(self, tagger: Tagger | None) -> dict[str, list[Counts]]:
        """By kind of fact, the counts with the true spans given, and with the tagger's own."""
        both = [[Labels()] * len(self.gold)] * 2
        if tagger:
            true_spans = [labels.spans for labels in self.gold]
            both = [tagger.with_facts(self.batch, true_spans), tagger.annotate(self.batch)]
        counts: dict[str, Array] = {}
        for type in self.fact_types:
            by_task = [
                [fact_counts(*pair, type) for pair in zip(self.gold, side, strict=True)]
                for side in both
            ]
            counts[type.kind] = counts.get(type.kind, 0) + np.sum(by_task, axis=1)
        return {
            kind: [Counts(*row) for row in of_kind.tolist()] for kind, of_kind in counts.items()
        }


def positive_counts(
    dataset: learning.Dataset, tagger: Tagger | None, in_entity: Array
) -> list[int]:
    """Count the pool's tokens: flagged rightly, flagged, in an entity, and all."""
    tokens = dataset.tasks.tokens_of(dataset.pool)
    truth = in_entity[tokens]
    flagged = np.zeros(len(tokens), bool)
    if dataset.positive is not None:
        flagged = dataset.positive[tokens] > 0
    elif tagger:
        for decoding in tagger.decode(dataset.tasks.take(dataset.pool)):
            flagged |= positive_set.from_marginals(decoding.marginals)
    return [int((flagged & truth).sum()), int(flagged.sum()), int(truth.sum()), len(tokens)]


def picture(estimate: positive_set.Estimate, in_entity: Array) -> list[list[float]]:
    """Some tokens as UMAP placed them: x, y, whether flagged, and whether in an entity."""
    shown = np.random.default_rng(0).permutation(len(estimate.placed))[:_PICTURED]
    tokens = estimate.placed[shown]
    columns = estimate.points[shown], estimate.positive[tokens], in_entity[tokens]
    return np.column_stack(columns).astype(float).round(2).tolist()


def recall(truth: Sequence[Example], spans: Sequence[Sequence[Span]]) -> float:
    """The percentage of the true spans that are covered."""
    covered = [
        is_covered(example.document.text, span, of_document)
        for example, of_document in zip(truth, spans, strict=True)
        for span in trimmed(example)
    ]
    return 100 * sum(covered) / len(covered)
