"""Made-up teams that label the sample."""

import random
from dataclasses import replace

from nextspan.core import Answer, Labels, Span
from tests.support.datasets import LABELS


def careless(example, seed):
    """Misses half of the spans, mislabels some, and now and then marks a word that is none."""
    rng = random.Random(f"{seed} {example.document.text}")
    spans = [span for span in example.spans if rng.random() < 0.5]
    spans = [s._replace(label=rng.choice(LABELS)) if rng.random() < 0.2 else s for s in spans]
    start, end = int(example.document.starts[-2]), int(example.document.ends[-2])
    if rng.random() < 0.15 and all(span.end <= start for span in example.spans):
        spans.append(Span(start, end, rng.choice(LABELS)))
    return spans


def answered(example, **by_source):
    answers = [Answer(source, Labels(spans)) for source, spans in by_source.items()]
    return replace(example, labels=answers[-1].labels, answers=answers)


def two_careful_and_cy(examples):
    return [answered(e, ann=e.spans, bob=e.spans, cy=careless(e, 0)) for e in examples]
