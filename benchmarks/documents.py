"""CoNLL-2003 as whole documents of running text: python -m benchmarks.documents [PART]..."""

import re
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np

from benchmarks.common import (
    SPLITS,
    corpus_path,
    curves,
    header,
    kept,
    row,
    run_parts,
    show,
    simulation,
    spread,
)
from nextspan.core import Document
from nextspan.core.labels import Example, Labels, Span, labels_in
from nextspan.core.scores import counts_by_label, overall
from nextspan.formats import conll
from nextspan.formats.source import Source
from nextspan.models.batch import encoded_batch
from nextspan.settings import Settings
from nextspan.simulation.plan import Plan
from tests.support.datasets import round_of

_CLOSES = re.compile(r"[.,;:!?)%]+|'|n't|'(s|re|ve|ll|d|m)", re.IGNORECASE)
TOKENS = (2000, 4000, 8000, 16000)


def running_text(sentences):
    """Punctuation is attached. Only a sentence with no full stop ends its line."""
    text, spans = "", []
    for sentence in sentences:
        document, place, quoting, opens = sentence.document, {}, False, True
        for word, start, end in zip(document.words, document.starts, document.ends, strict=True):
            quoting ^= word == '"'
            text += "" if opens or _CLOSES.fullmatch(word) or (word == '"' and not quoting) else " "
            place[start], place[end] = len(text), len(text) + len(word)
            text += word
            opens = word in ("(", "$") or (word == '"' and quoting)
        spans += [Span(place[span.start], place[span.end], span.label) for span in sentence.spans]
        text += " " if text.rstrip('"')[-1:] in ".?!" else "\n"
    return Example(Document.from_text(text), Labels(spans))


def articles():
    """The pool and the test split, each as lists of an article's sentences."""
    texts = (corpus_path(name).read_text("utf-8") for name in SPLITS["CoNLL"])
    return [[*filter(None, map(_sentences, re.split("(?m)^-DOCSTART-.*", t)))] for t in texts]


def _sentences(article):
    source = Source(Path())
    source.content = article
    return conll.read(source)


def _f1(labelled, test):
    cache = Settings.from_environment().cache_dir
    tagger = round_of(labelled, [], cache, labels_in(labelled)).tagger
    batch = encoded_batch([each.document for each in test], tagger.spec.encoding, cache)
    return overall(counts_by_label([each.spans for each in test], tagger.tag(batch))).f1


def _both_forms():
    pool, test = articles()
    return {
        "F1 from running text": _f1([*map(running_text, pool)], [*map(running_text, test)]),
        "F1 from tokenised sentences": _f1(sum(pool, []), sum(test, [])),
    }


def forms():
    """Trained on everything, and scored on exact characters."""
    show(kept("documents/forms", _both_forms))


class _FromTwo(Plan):
    def initial(self, pool):
        return 2  # the usual 16 tasks would be 4,000 tokens


def strategies():
    """With a document as the task."""
    parts = [[*map(running_text, part)] for part in articles()]
    header("Strategy", *TOKENS)
    runs = simulation("documents/strategies", parts, _FromTwo(tokens=TOKENS))
    for name, each in curves(runs, ("coverage", "RS"), 3).items():
        row(name, *map(spread, each.f1_at("tokens", TOKENS).T))


def _length():
    pool = [*map(running_text, articles()[0][:200])]
    tagger = round_of(pool[:20], [], Settings.from_environment().cache_dir, labels_in(pool)).tagger
    whole, costs = "\n\n".join(each.document.text for each in pool), []
    for text in (whole[:2000], whole[:15_000], whole[:150_000]):  # a warm-up, 5 pages and 50
        with tempfile.TemporaryDirectory() as cold:
            tracemalloc.start()
            started = time.process_time()
            tagger.tag(encoded_batch([Document.from_text(text)], tagger.spec.encoding, Path(cold)))
            costs.append([time.process_time() - started, tracemalloc.get_traced_memory()[1]])
            tracemalloc.stop()
    ratios = np.divide(costs[2], costs[1])
    return {"Time for ten times the length": ratios[0], "Memory, the encoder's aside": ratios[1]}


def length():
    show(kept("documents/length", _length))


if __name__ == "__main__":
    run_parts(forms, strategies, length)
