"""Rounds on the sample, with no server."""

import numpy as np

from nextspan.active import learning
from nextspan.core import Document, Example, Labels, Layer, Span
from nextspan.core.layers import known_tags, with_depths
from nextspan.formats.corpus import read_corpus
from nextspan.importing.configs import LABELS
from nextspan.importing.content import SAMPLE
from nextspan.models.batch import encoded_batch
from nextspan.settings import Method

EXAMPLES = read_corpus(SAMPLE)


def example(text, *pieces):
    """`pieces` are pairs of a piece of the text and its label."""
    spans = [Span(text.index(p), text.index(p) + len(p), label) for p, label in pieces]
    return Example(Document.from_text(text), Labels(spans))


TOWNS = ["Lima", "Oslo", "Riga", "Cairo", "Quito", "Perth", "Turin", "Dakar"]
BANKS = [
    example(
        f"She left the Bank of {town} today.", (f"Bank of {town}", "Organisation"), (town, "Place")
    )
    for town in TOWNS
]


def flat(labels=LABELS):
    return [Layer(tuple(labels))]


def batch_of(examples, encoding, cache):
    batch = encoded_batch([each.document for each in examples], encoding, cache)
    return batch.with_predictions(each.predicted for each in examples)


def dataset_of(labelled, pool, method, cache, labels=LABELS):
    tasks = batch_of([*labelled, *pool], method.spec.encoding, cache)
    places = np.arange(len(tasks))
    layers = with_depths(
        labelled[0].layers if labelled and labelled[0].layers else flat(labels), labelled
    )
    allowed, _ = known_tags(labelled, layers)
    spans = dict(enumerate(each.spans for each in labelled))
    return learning.Dataset(
        tasks, layers, places[: len(labelled)], allowed, places[len(labelled) :], spans=spans
    )


def round_of(labelled, pool, cache, labels=LABELS, **settings):
    method = Method(**settings)
    dataset = dataset_of(labelled, pool, method, cache, labels)
    return learning.run_round(dataset, method, seed=0, batch=5)


def tagged(tagger, cache, *texts):
    """Each text's spans, as pairs of their text and label."""
    batch = encoded_batch([Document.from_text(text) for text in texts], tagger.spec.encoding, cache)
    found = zip(texts, tagger.tag(batch), strict=True)
    return [[(text[s.start : s.end], s.label) for s in spans] for text, spans in found]


def paragraphs(count, sentences=9):
    """Documents of the sample's sentences, three to a paragraph."""
    documents = []
    for first in range(0, count * sentences, sentences):
        text, spans = "", []
        for place, each in enumerate(EXAMPLES[first : first + sentences], 1):
            spans += [Span(s.start + len(text), s.end + len(text), s.label) for s in each.spans]
            text += each.document.text + (" " if place % 3 else "\n\n")
        documents.append(Example(Document.from_text(text.rstrip()), Labels(spans)))
    return documents
