"""Speed, as ratios measured side by side: python -m benchmarks.speed [PART]..."""

import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.common import SPLITS, Memory, kept, read, run_parts, simulation, spread
from nextspan.active import incremental, learning
from nextspan.core import Document
from nextspan.core.labels import Layer, labels_in
from nextspan.core.layers import known_tags
from nextspan.core.scores import counts_by_label, overall
from nextspan.encoders.vectors import Vectors
from nextspan.models import Batch
from nextspan.models.crf import crfsuite, features
from nextspan.settings import Method
from nextspan.simulation.plan import Plan

BERT = "google-bert/bert-base-cased"


def timed(work):
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def _dataset(**method):
    run = simulation(f"speed-{method.get('tagger')}", "CoNLL", Plan(), **method)
    return run.dataset(np.random.default_rng(0).permutation(len(run.pool))[:500])


def _round_seconds(dataset):
    """The median of five, after one that compiles."""
    times = [
        timed(lambda: learning.run_round(dataset, Method(), seed=0, batch=10))[0] for _ in range(6)
    ]
    return float(np.median(times[1:]))


def _against_crfsuite():
    dataset = _dataset(tagger="paper")
    projection = Method(tagger="paper").spec.fit_projection(dataset.tasks, 0)
    tasks = dataset.tasks.take(np.concatenate([dataset.labelled, dataset.pool]))
    items = crfsuite.Items(tasks, features.paper, projection, edges=False)

    def train_and_score():
        model = crfsuite.fit(items, tasks.sentences[:501], dataset.allowed)
        for start, stop in zip(tasks.sentences[500:], tasks.sentences[501:], strict=False):
            model.predict_marginals_single(items.sentence(start, stop))

    return _round_seconds(_dataset()), timed(train_and_score)[0]


def a_round():
    """500 labelled sentences, and all of CoNLL's pool."""
    ours, theirs = kept("speed/round", _against_crfsuite)
    print(
        f"A round: {ours:.2f} s, against {theirs:.0f} s on sklearn-crfsuite: {theirs / ours:.0f}x"
    )


def _ten_times():
    dataset = _dataset()
    one, (documents, vectors) = (
        _round_seconds(dataset),
        (dataset.tasks.documents, dataset.tasks.vectors),
    )
    # Each copy has files of its own, and a changed first word so that it is no duplicate.
    copies = [
        Document.from_words([f"{d.words[0]}{n}", *d.words[1:]]) for n in range(9) for d in documents
    ]
    with tempfile.TemporaryDirectory() as folder:
        shards = [
            shutil.copy(each, Path(folder) / f"{n}.npy")
            for n, each in enumerate(10 * vectors.shards)
        ]
        numbers = np.concatenate([vectors.shard + n * len(vectors.shards) for n in range(10)])
        tasks = Batch.of(
            [*documents, *copies], Vectors([*map(Path, shards)], numbers, np.tile(vectors.row, 10))
        )
        pool = np.setdiff1d(np.arange(len(tasks)), dataset.labelled)
        with Memory() as memory:
            return _round_seconds(dataset._replace(tasks=tasks, pool=pool)) / one, memory.peak


def a_large_pool():
    ratio, peak = kept("speed/large", _ten_times)
    print(f"A round on ten times the pool: {ratio:.1f}x the time, in {peak / 1e9:.1f} GB")


def _updates(labelled):
    run, method = simulation("speed-None", "CoNLL", Plan()), Method()
    chosen, times = np.random.default_rng(0).permutation(len(run.pool))[:labelled], []
    learning.run_round(run.dataset(chosen[:20]), method, seed=0, batch=5)  # compiles
    next_round = partial(incremental.next_round, method=method, seed=0, batch=5)
    fit_seconds, step = timed(partial(next_round, run.dataset(chosen), fit=None))
    for _ in range(40):
        dataset = run.dataset(chosen := np.append(chosen, step.result.ranking[:5]))
        seconds, step = timed(partial(next_round, dataset, fit=step.fit))
        times.append(seconds)
        step = next_round(dataset, fit=None) if step.wants_fit else step
    return float(np.median(times)), fit_seconds


def updates():
    """The median of 40 rounds with five more labels each, beside one from scratch."""
    for labelled in (500, 10_000):
        update, fit = kept(f"speed/updates-{labelled}", partial(_updates, labelled))
        print(f"{labelled} labelled: an update takes {update:.3f} s, and a fit {fit:.2f} s")


def _plain_encoder():
    """bert-base in full precision, on sorted batches: four layers, and the mean of pieces."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    model, tokenizer = AutoModel.from_pretrained(BERT).eval(), AutoTokenizer.from_pretrained(BERT)

    @torch.inference_mode()
    def encode(documents):
        found, order = {}, sorted(range(len(documents)), key=lambda n: len(documents[n]))
        for start in range(0, len(order), 32):
            some = order[start : start + 32]
            words = [documents[n].words for n in some]
            inputs = tokenizer(words, is_split_into_words=True, padding=True, return_tensors="pt")
            states = torch.cat(model(**inputs, output_hidden_states=True).hidden_states[-4:], -1)
            for place, n in enumerate(some):
                own = np.arange(len(documents[n]))[:, None] == np.array(inputs.word_ids(place))
                found[n] = own.astype("f") @ states[place].numpy() / own.sum(axis=1, keepdims=True)
        return np.concatenate([found[n] for n in range(len(documents))])

    return encode


def _f1_by_halving(examples, tasks, seed):
    order, layers = (
        np.random.default_rng(seed).permutation(len(examples)),
        [Layer(tuple(labels_in(examples)))],
    )
    labelled, test = np.split(order, 2)
    allowed = known_tags([examples[n] for n in labelled], layers)[0]
    tagger = learning.train(
        learning.Dataset(tasks, layers, labelled, allowed, test), Method(), seed=0
    )
    return overall(
        counts_by_label([examples[n].spans for n in test], tagger.tag(tasks.take(test)))
    ).f1


def _against_transformers(corpus):
    rng, parts = np.random.default_rng(0), map(read, SPLITS[corpus])
    examples = [part[n] for part in parts for n in rng.permutation(len(part))[:500]]
    documents, figures = [each.document for each in examples], []
    for encode in (Method().spec.encoding.load().encode, _plain_encoder()):
        encode(documents[:20])
        seconds, matrix = timed(lambda encode=encode: encode(documents))
        tasks = Batch.of(documents, Vectors.of(matrix))
        f1 = [_f1_by_halving(examples, tasks, seed) for seed in range(6)]
        figures.append([len(matrix) / seconds, f1])
    return figures


def encoding():
    """On 1,000 random sentences, halved six times: half to train `dense`, half to score it."""
    for corpus in ("CoNLL", "NCBI"):
        ours, plain = kept(f"speed/encoding-{corpus}", lambda c=corpus: _against_transformers(c))
        print(
            f"Encoding {corpus}: {ours[0]:.0f} words a second, {ours[0] / plain[0]:.1f}x plain "
            f"transformers; F1 {spread(ours[1])} against {spread(plain[1])}"
        )


def _crfsuite_memory():
    run = simulation("speed-paper", "CoNLL", Plan(), tagger="paper")
    dataset = run.dataset(np.flatnonzero(run.tasks.offsets[:-1] < 50_000))
    with Memory() as memory:
        learning.run_round(dataset, run.method, seed=0, batch=10)
    return memory.peak


def paper_memory():
    peak = kept("speed/paper-memory", _crfsuite_memory)
    print(f"A `paper` round on 50,000 labelled tokens: {peak / 1e9:.1f} GB")


if __name__ == "__main__":
    run_parts(a_round, a_large_pool, updates, encoding, paper_memory)
