"""The dashboard's first figures, and its speed: python -m benchmarks.dashboard [PART]..."""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.common import header, kept, read, row, run_parts, served_on, show
from nextspan.core import labels_in
from nextspan.importing.configs import label_config
from nextspan.runtime import SPAWN
from nextspan.service.store import schedule
from nextspan.service.web.dashboard import VIEWS
from nextspan.service.web.routes import create_app
from nextspan.settings import LIVE_AUDIT_SHARE
from tests.support.scoring import f1_of
from tests.support.standin import Served, lines_of

LOOKS = (7, 10, 15, 20, 27, 36, 46, 60)  # labelled abstracts
SEEDS = 6


def _looks(seed):
    """The live code with default settings, checked by a scorer that shares no code with it."""
    pool, found = read("ncbi-abstracts/train.jsonl"), []
    pool = [pool[n] for n in np.random.default_rng(seed).permutation(len(pool))]
    chosen = {"config": label_config(labels_in(pool)), "audit_share": LIVE_AUDIT_SHARE}
    with tempfile.TemporaryDirectory() as folder:
        (served := served_on(folder, pool, tagger="dense", **chosen)).settle()
        for labelled in range(1, LOOKS[-1] + 1):
            served.label(served.studio.order()[0]["task"])
            served.settle()
            if labelled > LOOKS[1] and schedule.markers_of(served.project).is_pending("strengthen"):
                served.run("strengthen")  # about when a live project has encoded its pool again
            if labelled in LOOKS:
                status, lines = (
                    served.settle("review"),
                    lines_of(served.export()[1] / "corpus.jsonl"),
                )
                pairs = [
                    (e.spans, line["spans"], line["by"])
                    for e, line in zip(pool, lines, strict=True)
                ]
                rest = [each for each in pairs if each[2] == "model"]
                true = [f1_of(*[*zip(*own, strict=True)][:2]) for own in (pairs, rest)]
                found.append([status["tagger"], status["corpus"], status["score"], *true])
    return found


def early():
    """The stated F1 of the corpus, and of the tagger against its F1 on the unlabelled abstracts."""
    runs = [kept(f"dashboard/early-{seed}", partial(_looks, seed)) for seed in range(SEEDS)]
    columns = ("shown", "held", "width", "error")
    header("Abstracts", "`deep`", *(f"{of} {c}" for of in ("Corpus", "Tagger") for c in columns))
    groups = dict(zip(LOOKS, zip(*runs, strict=True), strict=True)) | {"All": sum(runs, [])}
    for labelled, looks in groups.items():
        cells = [sum(each[0] == "deep" for each in looks)]
        for column in (1, 2):
            own = [(s["low"], s["f1"], s["high"], e[column + 2]) for e in looks if (s := e[column])]
            low, f1, high, true = np.reshape(own, (-1, 4)).T
            cells += len(own), np.sum((low <= true) & (true <= high))
            cells += (f"{np.mean(each):.1f}" if own else "" for each in (high - low, f1 - true))
        row(labelled, *cells)


def _milliseconds(settings):
    routes, found = create_app(settings).test_client(), []
    for view in [*VIEWS] * 40:
        started = time.perf_counter()
        assert routes.get(f"/projects/1?view={view}").status_code == 200
        found.append(1000 * (time.perf_counter() - started))
        time.sleep(0.05)
    return found


def _page():
    pool = read("conll2003/eng.train")
    examples = [pool[n % len(pool)] for n in range(100_000)]
    with tempfile.TemporaryDirectory() as folder, SPAWN.Pool(1) as other:
        served = Served(Path(folder), examples, 300, label_config(labels_in(pool)))
        served.settle("review")
        timing = other.apply_async(_milliseconds, [served.settings])
        while not timing.ready():
            served.label(served.studio.order()[0]["task"])
            served.run("round")
        return {"Median, ms": np.median(timing.get()), "Slowest, ms": max(timing.get())}


def page():
    """Every view with 100,000 tasks, in a process of its own, while rounds follow each other."""
    show(kept("dashboard/page", _page))


if __name__ == "__main__":
    run_parts(early, page)
