"""The corpus's stated F1 beside the true one, in Korean projects: python -m benchmarks.korean"""

import tempfile
from functools import partial
from pathlib import Path

from benchmarks.common import header, kept, read, row, run_parts
from nextspan.core.labels import labels_in
from nextspan.demo.content import label_config
from tests.support.scoring import f1_of
from tests.support.standin import Served, lines_of

_TASKS, _LABELLED, _BATCH = 400, 120, 5


def _project(number):
    corpus = read("klue-ko/train.jsonl")
    pool, config = corpus[_TASKS * number :][:_TASKS], label_config(labels_in(corpus))
    with tempfile.TemporaryDirectory() as folder:
        served = Served(Path(folder), pool, config=config, tagger="dense", audit_share=0.1)
        for _ in range(_LABELLED // _BATCH):
            for task in served.settle()["queue"][:_BATCH]:
                served.label(task)
        stated = served.settle("review")["corpus"]
        spans = [line["spans"] for line in lines_of(served.export()[1] / "corpus.jsonl")]
    return stated | {"true": f1_of([each.spans for each in pool], spans)}


def projects():
    """Four projects with gold answers, against a stand-in for Label Studio's API."""
    header("Project", "Stated", "Low", "High", "True")
    for number in range(4):
        found = kept(f"korean/{number}", partial(_project, number))
        row(number, *(f"{found[name]:.1f}" for name in ("f1", "low", "high", "true")))


if __name__ == "__main__":
    run_parts(projects)
