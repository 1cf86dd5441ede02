"""Entity linking: a span's concept, by the names that people linked and those of a vocabulary."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse
from scipy.special import entr

from nextspan.core import CONCEPTS, Array, Fact, FactType, Labels
from nextspan.models.batch import Batch
from nextspan.models.facts import names
from nextspan.models.facts.candidates import Mention, mentions_in
from nextspan.models.facts.knowledge_base import KnowledgeBase

Mentions = Sequence[Sequence[Mention]]  # by document

# Added to a name's cosine: if people linked it; for each e-fold of its documents, and of its
# concept's; and if another name in the document surely has that concept.
_LINKED = 0.03
_OFTEN_LINKED = 0.03
_COMMON = 0.01
_IN_THE_DOCUMENT = 0.2
_SURE = 0.9
# How often the best concept is right at each score, with a vocabulary and without.
_SCORES = (0.4, 0.6, 0.75, 0.85, 0.95, 1.02, 1.15)
_RIGHT = {
    True: (0.05, 0.25, 0.38, 0.5, 0.7, 0.88, 0.96),
    False: (0, 0.1, 0.25, 0.45, 0.6, 0.88, 0.96),
}
_LEAST = {True: 0.25, False: 0.45}  # the chance below which the field is left empty
_LONGEST_ID = 5  # words; a longer answer is a remark
_NEVER_LINKED = 10  # spans of a label that were all left blank


@dataclass(frozen=True)
class Linker:
    type: FactType
    counts: sparse.csr_matrix  # of the linked names. The names themselves are not kept
    linked: Sequence[tuple[str, str, int]]  # by row: the spans' label or "", the id, and documents
    unlinked: Sequence[str] = ()  # labels to which people give no concept
    knowledge_base: KnowledgeBase | None = None
    teachers: Mapping[str, float] = field(default_factory=dict)  # the weight of each one's vote

    @classmethod
    def of(
        cls,
        type: FactType,
        batch: Batch,
        peoples: Sequence[Labels],
        knowledge_base: KnowledgeBase | None,
        listed: Mapping[str, str],
    ) -> "Linker":
        """Remember what people linked. `listed` has the name of each id that the config offers."""
        uses = Counter((names.normalised(name), "", id) for id, name in listed.items())
        asked = Counter[str]()
        answered = set[str]()
        for document, labels in zip(batch.documents, peoples, strict=True):
            ids = {f.span: f.value for f in labels.facts if f.type == CONCEPTS and f.score is None}
            asked.update(span.label for span in labels.spans if not labels.predates(CONCEPTS))
            spelt = names.spelt_out(document.text, labels.spans, document.whole.text) if ids else []
            by_name = {
                (name, span.label, id)
                for span, name in zip(labels.spans, spelt, strict=False)
                if (id := ids.get(span.offsets)) and len(id.split()) <= _LONGEST_ID
            }
            uses.update(by_name)
            answered.update(label for _, label, _ in by_name)
        rows = sorted(uses)
        never = sorted(
            n for n, count in asked.items() if count >= _NEVER_LINKED and n not in answered
        )
        linked = [(label, id, uses[name, label, id]) for name, label, id in rows]
        return cls(type, names.counts_of(row[0] for row in rows), linked, never, knowledge_base)

    def predict(self, batch: Batch, mentions: Mentions) -> Iterator[tuple[int, Fact]]:
        """Yield each likely concept with its document's number."""
        for mention, _, id, chance in self._best(batch, mentions):
            if chance >= _LEAST[bool(self.knowledge_base)]:
                yield mention.task, Fact(CONCEPTS, mention.span.offsets, id, score=round(chance, 3))

    def entropy(self, batch: Batch, mentions: Mentions) -> Array:
        """By token, the doubt in the name there. A name counts once, and more if it is common."""
        by_token = np.zeros(len(batch.words))
        best = [*self._best(batch, mentions)]
        uses = Counter(name for _, name, *_ in best)
        for mention, name, _, chance in best:
            doubt = entr([max(chance, 0.5), 1 - max(chance, 0.5)]).sum() * (
                chance < _RIGHT[True][-2]
            )
            by_token[mention.first] += doubt * mention.span.score * uses.pop(name, 0) ** 0.5
        return by_token

    def disputes(self, batch: Batch, peoples: Sequence[Labels]) -> Iterator[tuple[int, Fact]]:
        """Yield the concepts that it would give in place of the labels' own."""
        mentions = mentions_in(batch, [labels.spans for labels in peoples])
        for task, fact in replace(self, teachers={}).predict(batch, mentions):
            peoples_ids = {f.value for f in peoples[task].facts if f[:2] == fact[:2]}
            if peoples_ids and fact.value not in peoples_ids:
                yield task, fact

    def _best(self, batch: Batch, mentions: Mentions) -> Iterator[tuple[Mention, str, str, float]]:
        """Yield each span with its name, its best concept, and the chance that this is right."""
        named = [self._named(batch, mention) for mention in mentions]
        known = self._candidates(
            {(name, mention.span.label) for of_document in named for mention, name in of_document}
        )
        for named_mentions in named:
            scores = [
                known[name, mention.span.label] | self._votes(batch, mention)
                for mention, name in named_mentions
            ]
            sure = {
                (id, name)
                for (_, name), options in zip(named_mentions, scores, strict=True)
                if options and options[id := max(options, key=options.__getitem__)] > _SURE
            }
            for (mention, name), options in zip(named_mentions, scores, strict=True):
                is_open = max(options.values(), default=0) < 0.99
                near = {id for id, other in sure if other != name} if is_open else set()
                ranked = ((s + _IN_THE_DOCUMENT * (id in near), id) for id, s in options.items())
                id = max(ranked, default=(0, ""))[1]
                chance = np.interp(options.get(id, 0), _SCORES, _RIGHT[bool(self.knowledge_base)])
                yield mention, name, id, float(chance)

    def _named(self, batch: Batch, mentions: Sequence[Mention]) -> list[tuple[Mention, str]]:
        if not mentions:
            return []
        document = batch.documents[mentions[0].task]
        spelt = names.spelt_out(
            document.text, [mention.span for mention in mentions], document.whole.text
        )
        return [
            (mention, name)
            for mention, name in zip(mentions, spelt, strict=True)
            if self.type.is_asked_of(mention.span.label) and mention.span.label not in self.unlinked
        ]

    def _candidates(self, asked: set[tuple[str, str]]) -> dict[tuple[str, str], dict[str, float]]:
        """The scores of the concepts that each name may have, under a label."""
        base = self.knowledge_base
        queries = sorted(asked)
        common = Counter[str]()
        for _, id, uses in self.linked:
            common[id] += uses
        idf = base.idf if base else None
        offered = {*self.type.values}
        by_id = {}
        vectors = names.unit_vectors(names.counts_of(name for name, _ in queries), idf)
        cosines = _products(vectors, names.unit_vectors(self.counts, idf))
        for (name, label), near in zip(queries, cosines, strict=True):
            scores = dict(base.nearest(name)) if base else {}
            for row, cosine in near:
                linked_name, id, uses = self.linked[row]
                if linked_name in (label, ""):
                    bonus = _LINKED + _OFTEN_LINKED * math.log(uses) * cosine**4
                    scores[id] = max(scores.get(id, 0), cosine + bonus)
            by_id[name, label] = {
                id: score + _COMMON * math.log1p(common[id])
                for id, score in scores.items()
                if not offered or offered.issuperset(id.split("|")) or id in offered
            }
        return by_id

    def _votes(self, batch: Batch, mention: Mention) -> dict[str, float]:
        """The concepts that teachers give a span. A trusted one counts as an exact name does."""
        predicted = batch.predicted[mention.task] if batch.predicted else {}
        return {
            fact.value: 0.7 + 0.11 * weight
            for version, weight in self.teachers.items()
            for fact in predicted.get(version, Labels()).facts
            if fact[:2] == (CONCEPTS, mention.span.offsets) and weight
        }


def _products(
    queries: sparse.csr_matrix, known: sparse.csr_matrix
) -> Iterator[list[tuple[int, float]]]:
    """Yield each query's rows of `known` that are at all like it, with their cosines."""
    columns = np.unique(known.indices)  # far fewer than the dimensions
    compact = sparse.csr_matrix(
        (known.data, columns.searchsorted(known.indices), known.indptr),
        (known.shape[0], len(columns)),
    ).T.tocsr()
    for start in range(0, queries.shape[0], 200):
        for cosines in (queries[start : start + 200][:, columns] @ compact).toarray():
            rows = np.flatnonzero(cosines > max(_SCORES[0], 0.7 * cosines.max(initial=0)))
            yield [*zip(rows.tolist(), cosines[rows].tolist(), strict=True)]
