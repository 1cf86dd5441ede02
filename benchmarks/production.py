"""`nextspan train` against the tagger: python -m benchmarks.production [PART]...

Choices were made on NCBI's development split.
"""

import json
from functools import partial

import numpy as np

from benchmarks.common import OUT, SPLITS, header, kept, read, row, run_parts, simulation, some_of
from benchmarks.speed import timed
from nextspan.active import learning
from nextspan.core import Example, Labels, files, trimmed
from nextspan.core.scores import counts_by_label, overall
from nextspan.formats.writing import as_record
from nextspan.models.export import save_tagger
from nextspan.service.commands.train import train
from nextspan.simulation.plan import Plan
from tests.support.plain import tagged_plainly

_SMALL = {
    "Korean": SPLITS["Korean"],
    "CoNLL04": ("conll04/train.jsonl", "conll04/test.jsonl"),
    "SemEval-2014": ("semeval14-restaurants/train.jsonl", "semeval14-restaurants/test.jsonl"),
    "NCBI": SPLITS["NCBI"],
    "CoNLL": SPLITS["CoNLL"],
    "BC5CDR": SPLITS["BC5CDR"],
}
_TESTED = 600  # sentences
_COLUMNS = ("The tagger", "The model", "By the usual pipeline", "Minutes")


def _export(runs, folder):
    """Write what `export --all` would, after a run. Returns the tagger."""
    dataset = runs.dataset(np.array(runs.run("coverage", 0).chosen))
    tagger = learning.run_round(dataset, runs.method, seed=0, batch=1).tagger
    save_tagger(tagger, folder)
    guesses = zip(dataset.pool, tagger.tag(runs.tasks.take(dataset.pool)), strict=True)
    lines = {
        "labelled": [{"random": False, **as_record(runs.pool[task])} for task in dataset.labelled],
        "corpus": [
            {
                "by": "model",
                "text": runs.pool[task].document.text,
                "spans": [span._asdict() for span in spans],
            }
            for task, spans in guesses
        ],
    }
    for name, records in lines.items():
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records))
    return tagger


def _measured(name, paths, pool_size, plan):
    parts = [
        [Example(e.document, Labels(e.spans)) for e in some_of(read(path), size)]
        for path, size in zip(paths, (pool_size, _TESTED), strict=True)
    ]
    folder = OUT / "production" / name
    runs = simulation(f"production/{name}/runs", parts, plan, tagger="deep")
    tagger = _export(runs, folder / "export")
    seconds, _ = timed(partial(train, folder / "export", folder / "model", runs.cache))
    texts = [example.document.text for example in runs.test]
    predictions = [tagger.tag(runs.scorer.batch)]
    predictions += (tagged_plainly(folder / "model", texts, task) for task in ("spans", "usual"))
    files.remove(folder / "model")
    truth = list(map(trimmed, runs.test))
    return [*(overall(counts_by_label(truth, spans)).f1 for spans in predictions), seconds / 60]


def _show(corpora, kind, pool_size, plan):
    header("Corpus", *_COLUMNS)
    rows = []
    for corpus, paths in corpora.items():
        name = f"{corpus}-{kind}"
        rows.append(kept(f"production/{name}", partial(_measured, name, paths, pool_size, plan)))
        row(corpus, *(f"{value:.1f}" for value in rows[-1]))
    row("Mean", *(f"{value:.1f}" for value in np.mean(rows, axis=0)))


def small():
    """Projects of 520 sentences, with 150 labelled."""
    _show(_SMALL, "small", 520, Plan(sentences=150))


def large():
    """A whole pool, with 16,000 tokens labelled."""
    _show({"NCBI": SPLITS["NCBI"]}, "large", None, Plan(tokens=(16_000,)))


if __name__ == "__main__":
    run_parts(small, large)
