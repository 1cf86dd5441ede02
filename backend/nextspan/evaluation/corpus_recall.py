"""A project's recall, in its corpus and in new texts, with the spans that people miss."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nextspan.core import Array, Example, trimmed
from nextspan.core.labels import Examples
from nextspan.evaluation.annotator_errors import AnnotatorErrors
from nextspan.evaluation.calibration import SAMPLES
from nextspan.evaluation.corpus_estimate import CorpusEstimate
from nextspan.evaluation.cross_validation import CrossValidation
from nextspan.evaluation.intervals import FEWEST_SPANS
from nextspan.evaluation.recall import PeoplesPart, RecallEstimate
from nextspan.evaluation.recall_evidence import (
    FEWEST_DOCUMENTS,
    RecallEvidence,
    WordCounts,
    gather,
    is_covered,
)
from nextspan.models import Batch, Tagger
from nextspan.models.thresholds import Words

# People's errors that are assumed before an audit: those that leave a span readable, and others.
_LEAKS = 4
_OTHER_ERRORS = 1
_PRIOR_OF_THE_LABELS = 6  # leaks, by which they are shared out as the tagger's are
_LEAST_NOTICED = 0.1
# The pool is easier than new texts, since the labelled ones were chosen to teach its names. So
# those count so many times in what new texts are taken to be like.
_LABELLED_IN_NEW_TEXTS = 3


class PoolToTag(NamedTuple):
    """The pool, or a 1 / `scale` share of it, with the tagger that labels it."""

    tagger: Tagger
    batch: Batch
    scale: float = 1


class CorpusRecall(NamedTuple):
    corpus: RecallEstimate
    new_texts: RecallEstimate  # as many as the corpus has, which the exported tagger labels


def estimate_recall(
    folds: CrossValidation,
    examples: Examples,
    pool: PoolToTag,
    errors: CorpusEstimate,
    documents: int,
) -> CorpusRecall | None:
    """Estimate from all labelled `examples`, by place. `None` if they are too few."""
    complete = [example for example in examples.values() if not example.labels.is_partial]
    has_documents = len({example.document.whole.key for example in complete}) >= FEWEST_DOCUMENTS
    if not has_documents or sum(len(example.spans) for example in complete) < FEWEST_SPANS:
        return None
    evidence, tagged = _tried(folds, examples, pool, errors, alone=False)
    peoples = _peoples_part(complete, errors, evidence)
    corpus = RecallEstimate(evidence, documents, tagged, peoples, is_of_the_pool=True)
    if pool.tagger.teachers:
        evidence, tagged = _tried(folds, examples, pool, errors, alone=True)
    return CorpusRecall(corpus, RecallEstimate(evidence, documents, _new(evidence.counts, tagged)))


def _new(labelled: WordCounts, pool: WordCounts) -> WordCounts:
    """The counts to expect in as many new texts as the corpus has."""
    mixed = WordCounts.total([labelled.times(_LABELLED_IN_NEW_TEXTS), pool])
    return mixed.times((sum(labelled.words) + sum(pool.words)) / sum(mixed.words))


def _tried(
    folds: CrossValidation,
    examples: Examples,
    pool: PoolToTag,
    errors: CorpusEstimate,
    *,
    alone: bool,
) -> tuple[RecallEvidence, WordCounts]:
    """The evidence, and the counts of all that the tagger labels. `alone` is without teachers."""
    tasks = folds.dataset.tasks
    checked = []
    tagged = []
    for tagger, held in folds.taggers(folds.dataset.labelled, by_document=True):
        tagger = tagger.alone if alone else tagger
        is_partial = np.array([examples[place].labels.is_partial for place in held.tolist()])
        if len(places := held[~is_partial]):
            truth = [examples[place] for place in places.tolist()]
            checked.append((Words.by(tagger, tasks.take(places)), truth))
        # Where people left something open, the whole item counts as the tagger's.
        if len(places := held[is_partial]):
            tagged.append(WordCounts.of(Words.by(tagger, tasks.take(places))))
    if len(pool.batch.words):
        tagger = pool.tagger.alone if alone else pool.tagger
        tagged.append(WordCounts.of(Words.by(tagger, pool.batch)).times(pool.scale))
    evidence = gather(checked, folds.dataset.labels, _noticed(errors.annotators))
    return replace(evidence, is_audited=errors.is_audited), WordCounts.total(tagged)


def _noticed(annotators: AnnotatorErrors) -> Array:
    """Samples of the share of the tagger's leaks that people noticed and marked."""
    tokens = np.array([len(item.example.document) for item in annotators.items])
    is_aided = np.array([item.is_aided for item in annotators.items])
    share = tokens @ (is_aided & ~annotators.is_read_twice) / max(tokens.sum(), 1)
    return np.maximum(1 - share * annotators.habits.accept, _LEAST_NOTICED)


def _peoples_part(
    examples: Sequence[Example], errors: CorpusEstimate, evidence: RecallEvidence
) -> PeoplesPart:
    spans = Counter(span.label for example in examples for span in trimmed(example))
    leaks = Counter[str]()
    other_errors = 0
    for item, place in errors.annotators.settled_against_the_first():
        for span in place.second:
            if is_covered(item.example.document.text, span, place.first):
                other_errors += 1
            else:
                leaks[span.label] += 1
    rng = np.random.default_rng(8)
    share = rng.beta(leaks.total() + _LEAKS, other_errors + _OTHER_ERRORS, SAMPLES)

    # People slip on any span, and overlook those that the pre-fill lacks.
    missed = dict.fromkeys(evidence.labels, 0.5)
    for count in evidence.true_spans:
        if count.last_bin and count.label in missed:
            missed[count.label] += count.spans
    by_label = {}
    for label, of_label in missed.items():
        usual_share = (spans[label] / spans.total() + of_label / sum(missed.values())) / 2
        by_label[label] = leaks[label] + _PRIOR_OF_THE_LABELS * usual_share
    return PeoplesPart(
        spans=dict(spans),
        other_words=sum(evidence.other_words),
        leaks=(errors.peoples.missed * share).round(1).tolist(),
        leaks_by_label=by_label,
    )
