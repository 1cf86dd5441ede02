"""Nested spans, markup and many labels: python -m benchmarks.layers [PART]..."""

import html
import json
import zlib
from dataclasses import replace
from itertools import pairwise

import numpy as np

from benchmarks.common import SPLITS, Memory, header, kept, read, row, run_parts, show
from benchmarks.documents import articles, running_text
from benchmarks.speed import timed
from nextspan.active import learning
from nextspan.core import Document
from nextspan.core.labels import Example, Labels, labels_in
from nextspan.core.layers import outermost
from nextspan.core.scores import counts_by_label, overall
from nextspan.labelstudio.config.parsing import parse_config
from nextspan.labelstudio.results.annotations import annotation_of, example_of
from nextspan.labelstudio.results.task_text import TaskText
from nextspan.settings import Method, Settings
from tests.support.datasets import batch_of, dataset_of, round_of
from tests.support.pages import dialogue_config, html_config

CACHE = Settings.from_environment().cache_dir


def _tagged(labelled, test, change=lambda tagger: tagger):
    tagger = change(round_of(labelled, [], CACHE, labels_in(labelled)).tagger)
    return tagger.tag(batch_of(test, tagger.spec.encoding, CACHE))


def _nested():
    pool, test = read("genia-nested/dev.iob2"), read("genia-nested/test.iob2")
    gold = [each.spans for each in test]
    inner = [[s for s in each.spans if s not in outermost(each).spans] for each in test]

    def scores(found):
        return overall(counts_by_label(gold, found)).f1, overall(
            counts_by_label(inner, found)
        ).recall

    return {
        "Flat, on the outermost spans": scores(_tagged([*map(outermost, pool)], test)),
        "Layers": scores(_tagged(pool, test)),
        "Their first alone": scores(_tagged(pool, test, lambda t: replace(t, crfs=t.crfs[:1]))),
    }


def nested():
    """Trained on GENIA's development split, and scored on all spans of its test split."""
    header("Tagger", "F1", "Recall of inner spans")
    for name, figures in kept("layers/nested", _nested).items():
        row(name, *np.round(figures, 1))


def _as_html(example):
    """A line is a paragraph, and every seventh word is bold, in a name or not."""
    words = enumerate(html.escape(example.document.text).split(" "))
    text = " ".join(f"<b>{w}</b>" if n % 7 == 0 and "\n" not in w else w for n, w in words)
    body = "".join(f"  <p>{line}</p>\n" for line in text.split("\n"))
    return f"<html><head><title>News</title></head><body>{body}<script>go()</script></body></html>"


def _as_turns(example):
    """Every three sentences, and at each line's end."""
    document = example.document
    cuts = [0, *document.starts[document.sentences[3:-1:3]], len(document.text)]
    turns = (line for a, b in pairwise(cuts) for line in document.text[a:b].split("\n") if line)
    return json.dumps([{"who": "AB"[n % 2], "said": turn.strip()} for n, turn in enumerate(turns)])


def _through(example, config, content):
    """As the live loop reads it. A span is found again by the signs before it, spaces aside."""
    page = TaskText(config, [content])
    old, new = (
        np.flatnonzero([not c.isspace() for c in t]) for t in (example.document.text, page.text)
    )
    place = dict(zip(old.tolist(), new.tolist(), strict=True))
    spans = [s._replace(start=place[s.start], end=place[s.end - 1] + 1) for s in example.spans]
    read = annotation_of({"result": page.regions(Labels(spans))}, page)
    assert read.labels.spans == spans
    return example_of([read], Document.from_text(page.text), layers=config.layers)


def _markup():
    plain = [[*map(running_text, part)] for part in articles()]
    forms, labels = {"F1 from plain articles": plain}, labels_in(plain[0])
    for name, xml, wrap in (
        ("F1 from HTML", html_config(labels), _as_html),
        ("F1 from turns", dialogue_config(labels), _as_turns),
    ):
        forms[name] = [[_through(e, parse_config(xml), wrap(e)) for e in part] for part in plain]
    return {
        name: overall(counts_by_label([each.spans for each in test], _tagged(pool, test))).f1
        for name, (pool, test) in forms.items()
    }


def markup():
    """CoNLL's articles, trained on everything."""
    show(kept("layers/markup", _markup))


def _split_into(example, count):
    """Each of CoNLL's labels is cut into several, by the name's spelling."""
    text = example.document.text
    kinds = (zlib.crc32(text[s.start : s.end].encode()) // 4 * 4 for s in example.spans)
    spans = [
        span._replace(label=str((kind + ["LOC", "MISC", "ORG", "PER"].index(span.label)) % count))
        for span, kind in zip(example.spans, kinds, strict=True)
    ]
    return Example(example.document, Labels(spans))


def _labels():
    pool, figures = read(SPLITS["CoNLL"][0]), {}
    pool = [pool[n] for n in np.random.default_rng(0).permutation(len(pool))[:2200]]
    for count in (10, 40, 400):
        labelled, names = [_split_into(e, count) for e in pool[:500]], map(str, range(count))
        dataset = dataset_of(labelled, pool[500:], Method(), CACHE, [*names])

        def a_round(dataset=dataset):
            return timed(lambda: learning.run_round(dataset, Method(), seed=0, batch=10))[0]

        with Memory() as memory:
            figures[count] = (
                np.median([a_round() for _ in range(3 if count < 400 else 1)]),
                memory.peak,
            )
    return figures


def labels():
    """A round from nothing, with 500 of CoNLL's sentences labelled and 1,700 in the pool."""
    header("Labels", "Seconds", "Against 10", "GB")
    for count, (seconds, peak) in (found := kept("layers/labels", _labels)).items():
        row(count, f"{seconds:.1f}", f"{seconds / found['10'][0]:.1f}", f"{peak / 1e9:.1f}")


if __name__ == "__main__":
    run_parts(nested, markup, labels)
