"""A project that changes while it is served: python -m benchmarks.changes [PART]..."""

import json
from functools import partial

import numpy as np

import nextspan
from benchmarks.common import SPLITS, header, kept, read, row, run_parts, show
from benchmarks.live import fresh_studio
from nextspan.core.labels import Example, Labels, labels_in
from nextspan.core.scores import counts_by_label
from nextspan.importing.configs import label_config
from nextspan.importing.content import task_of
from nextspan.settings import Settings
from tests.support.backend import Backend
from tests.support.datasets import batch_of, round_of
from tests.support.scoring import f1_of
from tests.support.standin import lines_of
from tests.support.studio import Person, Project, region

# How the config names CoNLL's labels in each stage, and how many tasks are labelled in it.
_RENAMED = {"PER": "PER", "LOC": "Location", "MISC": "MISC"}
_STAGES = {
    "Three labels": ({"PER": "PER", "LOC": "LOC", "MISC": "MISC"}, 120),
    "One is renamed": (_RENAMED, 0),
    "A fourth is added": (_RENAMED | {"ORG": "ORG"}, 0),
    "30 tasks later": (_RENAMED | {"ORG": "ORG"}, 30),
    "120 tasks later": (_RENAMED | {"ORG": "ORG"}, 90),
}


def _sample(name, size, seed=0):
    corpus = read(name)
    return [corpus[n] for n in np.random.default_rng(seed).permutation(len(corpus))[:size]]


def _named(example, names):
    return [(start, end, names[label]) for start, end, label, _ in example.spans if label in names]


def _relabelled():
    sample, found = _sample(SPLITS["CoNLL"][1], 2500), {}
    pool, others = sample[:1500], sample[1500:]
    with fresh_studio() as (studio, folder), Backend(studio, folder) as backend:
        first = label_config([*next(iter(_STAGES.values()))[0].values()])
        project = Project(studio, [{"text": each.document.text} for each in pool], first)
        person, gold, done = Person(studio), dict(zip(project.ids, pool, strict=True)), 0
        backend.connect(project)
        for stage, (names, tasks) in _STAGES.items():
            project.change(label_config=label_config([*names.values()]))
            backend.fit(project)
            for _ in range(tasks):
                task = person.next_task(project)
                person.submit(task, [region(*span) for span in _named(gold[task["id"]], names)])
                backend.wait(project, state=None, labelled=(done := done + 1))
            status = backend.settle(project, reviewing=False)
            backend.run("export", "--project", project.id, "--out", folder / "out", "--all")
            truth = [_named(each, names) for each in pool]
            spans = [line["spans"] for line in lines_of(folder / "out/corpus.jsonl")]
            tagged = nextspan.load(folder / "out").tag([each.document.text for each in others])
            found[stage] = {
                "corpus": status["corpus"],
                "export": json.loads((folder / "out/export.json").read_text())["corpus"],
                "true": f1_of(truth, spans),
                "score": status["score"],
                "true score": f1_of([_named(each, names) for each in others], tagged),
            }
    return found


def _stated(figures):
    if not figures or figures["f1"] is None:
        return "cannot tell yet"
    return "{f1:.1f} ({low:.1f} to {high:.1f})".format(**figures)


def labels():
    """1,500 sentences in a live project. The true F1s come from a scorer that is not ours."""
    header(
        "Stage",
        "The corpus, stated",
        "By `export`",
        "True",
        "The tagger, stated",
        "True, on 1,000 other sentences",
    )
    for stage, found in kept("changes/labels", _relabelled).items():
        corpus, export, score = (_stated(found[name]) for name in ("corpus", "export", "score"))
        row(stage, corpus, export, f"{found['true']:.1f}", score, f"{found['true score']:.1f}")


def _added(corpus, label, new):
    pool, test = (_sample(name, 900) for name in SPLITS[corpus])
    cache, found = Settings.from_environment().cache_dir, []
    for seed in range(3):
        tasks = [pool[n] for n in np.random.default_rng(seed).permutation(500)]
        old = [
            Example(e.document, Labels([s for s in e.spans if s.label != label], {label}))
            for e in tasks[:200]
        ]
        tagger = round_of(old + tasks[200 : 200 + new], tasks[300:], cache, labels_in(pool)).tagger
        spans = tagger.tag(batch_of(test, tagger.spec.encoding, cache))
        counts = counts_by_label([each.spans for each in test], spans)[label]
        found.append((counts.precision, counts.recall))
    return np.mean(found, axis=0).tolist()


def added():
    """A label's precision and recall, when it is added after 200 random sentences."""
    sizes = (10, 30, 100)
    header("Label", *(f"{size} sentences later" for size in sizes))
    for corpus, label in (("CoNLL", "ORG"), ("BC5CDR", "Disease")):
        found = (kept(f"changes/{label}-{n}", partial(_added, corpus, label, n)) for n in sizes)
        row(f"{corpus}, {label}", *("{:.0f} and {:.0f}".format(*each) for each in found))


def _imports(as_file):
    pool = read(SPLITS["CoNLL"][0])
    with fresh_studio() as (studio, folder), Backend(studio, folder) as backend:
        first = [task_of(each, labelled=n < 50) for n, each in enumerate(pool[:1000])]
        project, kept_annotations = Project(studio, first, label_config(labels_in(pool))), []
        backend.connect(project)
        backend.wait(project, lambda status: status["round"], state=None)  # it is still at work
        for number in range(20):
            some = (pool[(2000 * number + n) % len(pool)] for n in range(2000))
            tasks = [task_of(each, labelled=True) for each in some]
            if as_file:
                answer = project.upload(f"{number}.json", tasks)
            else:
                answer = project.api.call("POST", f"/api/projects/{project.id}/import", tasks)
            kept_annotations.append(answer["annotation_count"])
        status = backend.wait(project, state=None, tasks=41_000)
    return {
        "Imports that kept all 2,000 annotations, of 20": kept_annotations.count(2000),
        "Labelled tasks that nextspan then counts": status["labelled"],
    }


def imports():
    """Twenty imports in a row into a stock Label Studio on SQLite, as files and as requests."""
    for name, as_file in (("files", True), ("requests", False)):
        show(kept(f"changes/imports-{name}", partial(_imports, as_file)))


if __name__ == "__main__":
    run_parts(labels, added, imports)
