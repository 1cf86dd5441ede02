"""What a user would run instead, on the same labels and cores: python -m benchmarks.rivals"""

import random
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common import SPLITS, header, kept, read, row, run_parts
from nextspan.active import learning
from nextspan.core import Document, first_chunk
from nextspan.core.labels import Example, Labels, Span, labels_in
from nextspan.core.layers import layers_in
from nextspan.core.scores import counts_by_label, overall
from nextspan.encoders.transformer import fastest
from nextspan.models.finetuning import data
from nextspan.models.finetuning.training import fine_tune, load_pretrained
from nextspan.models.finetuning.wordpiece import word_aware
from nextspan.service.commands import train
from nextspan.settings import Method, Settings
from tests.support.datasets import batch_of, dataset_of

_TESTED = 900  # sentences


def timed(work):
    """In processor seconds, so that the number of cores matters little."""
    started = time.process_time()
    result = work()
    return time.process_time() - started, result


def _nextspan(labelled, pool, test):
    cache, method = Settings.from_environment().cache_dir, Method()
    dataset = dataset_of(labelled, pool, method, cache, labels_in(pool))
    rounds = [
        timed(lambda: learning.run_round(dataset, method, seed=0, batch=10)) for _ in range(2)
    ]
    seconds, result = rounds[-1]
    return result.tagger.tag(batch_of(test, method.spec.encoding, cache)), seconds, 0


def _roberta(labelled, pool, test):
    """As `nextspan train` does without unlabelled texts: 16 passes over few labels, 6 over many."""
    import torch

    torch.manual_seed(0)
    (layer,), (device, precision) = layers_in(pool), fastest()
    model, tokenizer = load_pretrained("FacebookAI/roberta-base", None, layer.labels)
    tokenizer = word_aware(tokenizer, model, {sign for e in pool for sign in e.document.text})
    labelled = [Example(Document.from_text(e.document.text), Labels(e.spans)) for e in labelled]
    windows = data.windows(data.TrainingData(labelled, [], []), tokenizer, layer)
    training, _ = timed(lambda: fine_tune(model.to(device), windows, tokenizer, precision))
    by_length = sorted((each.document.text for each in test), key=len)
    model.to(precision).eval()

    @torch.inference_mode()
    def score():
        for start in range(0, len(by_length), 32):
            model(**tokenizer(by_length[start : start + 32], padding=True, return_tensors="pt"))

    tagging, _ = timed(score)
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder), tokenizer.save_pretrained(folder)
        return (
            train._spans_by(Path(folder), [e.document.text for e in test]),
            training,
            tagging,
        )


def _spacy(labelled, pool, test):
    """Its default `ner` from a blank pipeline, for 20 passes, on the corpus's own tokens."""
    import spacy
    from spacy.tokens import Doc
    from spacy.training import Example as Pair

    spacy.util.fix_random_seed(0)
    nlp = spacy.blank("en")
    ner = nlp.add_pipe("ner")

    def doc(each):
        return Doc(nlp.vocab, each.document.words)

    data = [Pair.from_dict(doc(e), {"entities": [s[:3] for s in e.spans]}) for e in labelled]

    def train():
        optimiser = nlp.initialize(lambda: data)
        for _ in range(20):
            random.shuffle(data)
            for some in spacy.util.minibatch(data, 8):
                nlp.update(some, drop=0.1, sgd=optimiser)

    training, _ = timed(train)
    tagging, docs = timed(lambda: [*ner.pipe(map(doc, test))])
    spans = [[Span(e.start_char, e.end_char, e.label_) for e in each.ents] for each in docs]
    return spans, training, tagging


def _measured(system, corpus, tokens):
    rng = np.random.default_rng(0)
    pool, test = (
        [part[n] for n in rng.permutation(len(part))] for part in map(read, SPLITS[corpus])
    )
    labelled, test = first_chunk(pool, tokens, lambda each: len(each.document)), test[:_TESTED]
    found, training, tagging = system(labelled, pool[len(labelled) :], test)
    scale = sum(len(e.document) for e in pool[len(labelled) :]) / sum(len(e.document) for e in test)
    f1 = overall(counts_by_label([each.spans for each in test], found)).f1
    return f1, training, training + scale * tagging


def rivals():
    """Random sentences are labelled. A rival's time for the pool is scaled from the test's."""
    header("Tokens", "System", "F1", "Seconds to train", "Seconds a round")
    for tokens in (2000, 16000):
        for system in (_nextspan, _spacy, _roberta):
            name = f"rivals/{tokens}{system.__name__}"
            figures = kept(name, lambda s=system, t=tokens: _measured(s, "CoNLL", t))
            row(tokens, system.__name__[1:], *np.round(figures, 1))


if __name__ == "__main__":
    run_parts(rivals)
