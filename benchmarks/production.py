"""`nextspan train` against the tagger: python -m benchmarks.production [PART]..."""

import json
from functools import partial

import numpy as np

from benchmarks.common import OUT, SPLITS, header, kept, read, row, run_parts, show, simulation
from benchmarks.speed import timed
from nextspan.active import learning
from nextspan.core.scores import counts_by_label, overall
from nextspan.formats.writing import as_record
from nextspan.models.export import read_tagger, save_tagger
from nextspan.models.finetuning.ensemble import Ensemble
from nextspan.service.commands.train import train
from nextspan.simulation.plan import Plan
from tests.support.plain import tagged_plainly


def _export(corpus, tokens, folder, parts=None):
    """As `export --all` leaves it."""
    runs = simulation(f"production/{corpus}-{tokens}/runs", parts or corpus, Plan(tokens=(tokens,)))
    dataset = runs.dataset(np.array(runs.run("coverage", 0).chosen))
    tagger = learning.run_round(dataset, runs.method, seed=0, batch=1).tagger
    save_tagger(tagger, folder)
    guesses = zip(dataset.pool, tagger.tag(runs.tasks.take(dataset.pool)), strict=True)
    files = {
        "labelled": [{"random": False, **as_record(runs.pool[task])} for task in dataset.labelled],
        "corpus": [
            {
                "by": "model",
                "text": runs.pool[task].document.text,
                "spans": [s._asdict() for s in spans],
            }
            for task, spans in guesses
        ],
    }
    for name, records in files.items():
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records))


def _measured(corpus, tokens):
    """A development split is scored with the model that its corpus has."""
    pool = corpus.removesuffix("-dev")
    folder = OUT / "production" / f"{pool}-{tokens}"
    kept(f"production/{pool}-{tokens}/exported", partial(_export, pool, tokens, folder / "export"))
    work = partial(train, folder / "export", folder / "model")
    seconds = kept(f"production/{pool}-{tokens}/trained", lambda: timed(work)[0])
    runs = simulation(f"production/scored-{corpus}", corpus, Plan())
    found = tagged_plainly(folder / "model", [each.document.text for each in runs.test])
    model = overall(counts_by_label([each.spans for each in runs.test], found))
    return overall(runs.score(read_tagger(folder / "export"))).f1, model.f1, seconds / 60


def _together(corpus, tokens):
    folder = OUT / "production" / f"{corpus.removesuffix('-dev')}-{tokens}"
    runs = simulation(f"production/scored-{corpus}", corpus, Plan())
    return overall(runs.score(Ensemble(read_tagger(folder / "export"), folder / "model"))).f1


def _show(corpora):
    header("Corpus", "Labelled tokens", "The tagger", "The trained model", "Both", "Minutes")
    for corpus in corpora:
        for tokens in (2000, 16_000):
            found = kept(f"production/{corpus}-{tokens}", partial(_measured, corpus, tokens))
            both = kept(f"production/{corpus}-{tokens}-both", partial(_together, corpus, tokens))
            row(corpus, f"{tokens:,}", *(f"{x:.1f}" for x in (*found[:2], both, found[2])))


def models():
    _show(("CoNLL", "NCBI"))


def _small():
    pool, test = map(read, SPLITS["NCBI"])
    parts = [pool[n] for n in np.random.default_rng(0).permutation(len(pool))[:520]], test
    folder = OUT / "production" / "small-4000"
    _export("small", 4000, folder / "export", parts)
    train(folder / "export", folder / "model")
    runs, tagger = (
        simulation("production/scored-small", parts, Plan()),
        read_tagger(folder / "export"),
    )
    found = tagged_plainly(folder / "model", [each.document.text for each in test])
    return {
        "The tagger": overall(runs.score(tagger)).f1,
        "The trained model": overall(counts_by_label([each.spans for each in test], found)).f1,
        "Both": overall(runs.score(Ensemble(tagger, folder / "model"))).f1,
    }


def small():
    """A project of 520 of NCBI's sentences, with 4,000 tokens labelled."""
    show(kept("production/small", _small))


def tuning():
    _show(("NCBI-dev",))


if __name__ == "__main__":
    run_parts(models, small, tuning)
