"""Learning from 47 crowd workers' real answers: python -m benchmarks.crowd [PART]...

`baselines` needs crowd-kit, which nextspan does not install. `tuning` alone is for making choices.
"""

import json
from collections import Counter
from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy.stats import spearmanr

from benchmarks.common import OUT, corpus_path, header, kept, read, row, run_parts, simulation
from nextspan.core import Example, Labels, Span, files
from nextspan.core.scores import counts_by_label, overall
from nextspan.evaluation import team
from nextspan.formats import schemes
from nextspan.formats.corpus import read_corpus
from nextspan.labelstudio.files.export_files import examples_in
from nextspan.service.commands import merge
from nextspan.settings import Settings
from nextspan.simulation.curves import scores
from nextspan.simulation.plan import Plan
from nextspan.supervision.aggregation import AggregatedLabels
from tests.support.studio import region

HALF = 1096
PARTS = {"whole": slice(None), "second half": slice(HALF, None), "first half": slice(HALF)}
REPORTED = ("whole", "second half")


@cache
def _tags():
    """By sentence, each worker's tags."""
    blocks = corpus_path("crowd/answers.txt").read_text("utf-8").strip().split("\n\n")
    columns = ([*zip(*map(str.split, block.split("\n")), strict=True)][1:] for block in blocks)
    return [{w: tags for w, tags in enumerate(own, 1) if "?" not in tags} for own in columns]


def _spans(example, tags):
    return schemes.spans_of(example.document, tags, schemes.meanings({*tags}))


def worker_spans():
    """By sentence, each worker's spans."""
    both = zip(read("crowd/truth.txt"), _tags(), strict=True)
    return [{w: _spans(example, own) for w, own in tags.items()} for example, tags in both]


def _answers(kind, part):
    """The true examples, and for each the workers' spans. `one` and `gold` draw one worker."""
    rng, found = np.random.default_rng(0), []
    for example, tags in zip(read("crowd/truth.txt"), _tags(), strict=True):
        asked = [*tags] if kind == "all" else [int(rng.choice([*tags]))]
        spans = {w: example.spans if kind == "gold" else _spans(example, tags[w]) for w in asked}
        found.append((example, spans))
    return found[PARTS[part]]


def _export(kind, part):
    tasks = [
        {
            "id": id,
            "data": {"text": example.document.text},
            "annotations": [
                {"completed_by": worker, "result": [region(*span[:3]) for span in spans]}
                for worker, spans in answers.items()
            ],
        }
        for id, (example, answers) in enumerate(_answers(kind, part))
    ]
    path = OUT / "crowd" / f"{kind}, {part}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(tasks))
    return path


def _f1(truth, found):
    return overall(counts_by_label(truth, found)).f1


def _merged(kind, part):
    path = _export(kind, part)
    merge.merge(path, path.with_suffix(""), Settings.from_environment(), "utf-8", None)
    lines = [*map(json.loads, (path.with_suffix("") / "labelled.jsonl").read_text().splitlines())]
    truth = [example.spans for example, _ in _answers(kind, part)]
    shown = [[Span(**span) for span in line["spans"]] for line in lines]
    ours = [[Span(**span) for span in line.get("corrected", line["spans"])] for line in lines]

    examples = dict(enumerate(read_corpus(path, read_tasks=examples_in)))
    estimated, true = (
        {row["source"]: row for row in rows}
        for rows in (
            files.read_json(path.with_suffix("") / "merge.json")["annotators"],
            team.annotators(examples, dict(enumerate(map(AggregatedLabels, map(Labels, truth))))),
        )
    )
    busy = [
        who
        for who, row in true.items()
        if row["tasks"] >= 20 and "f1" in estimated[who] and "f1" in row
    ]
    held = [
        estimated[w][k][1] <= true[w][k][0] <= estimated[w][k][2]
        for w in busy
        for k in ("precision", "recall")
    ]

    errors = np.array([len({*a} ^ {*b}) for a, b in zip(truth, shown, strict=True)])
    listed = files.read_json(path.with_suffix("") / "merge.json")["review"]
    top = listed[: len(listed) // 10]
    return {
        "f1": _f1(truth, ours),
        "correlation": spearmanr(*([each[w]["f1"] for w in busy] for each in (estimated, true)))[0],
        "held": 100 * np.mean(held),
        "lift": errors[top].mean() / errors.mean(),
        "lift of a tenth": errors[listed[: len(errors) // 10]].sum() / errors.sum() * 10,
    }


def _show_merged(parts):
    header(
        "Answers",
        "Part",
        "F1",
        "Rank correlation",
        "Intervals that held, %",
        "Errors in the list's top tenth, against as many random tasks",
        "The same for a tenth of all tasks",
    )
    for kind in ("all", "one"):
        for part in parts:
            found = kept(f"crowd/merged {kind}, {part}", partial(_merged, kind, part))
            row(kind, part, *(f"{value:.2f}" for value in found.values()))


def merged():
    """`nextspan merge`. With one answer a task, the labels are those in `corrected`."""
    _show_merged(REPORTED)


def tuning():
    _show_merged(["first half"])


def _simulation(kind, part, plan, name):
    """In the corpus's own tokens: a pool that is cut otherwise than its test loses 1.5 F1."""
    answered = read_corpus(_export(kind, part), read_tasks=examples_in)
    pairs = zip(answered, read("crowd/truth.txt")[PARTS[part]], strict=True)
    pool = [replace(each, document=true.document) for each, true in pairs]
    test = read("conll2003/eng.testa")
    return simulation(f"crowd/{name} {kind}, {part}", (pool, test), plan)


def _on_everything(kind, part):
    return _simulation(kind, part, Plan(), "everything").full_f1


def _at_8000(kind, part):
    run = _simulation(kind, part, Plan(tokens=(8000,)), "8000").run("coverage", 0)
    return scores(run.rounds[-1]).f1


def taggers():
    """The simulator, scored on `eng.testa`."""
    header("Answers", "Labelled", *REPORTED)
    for kind, measure in (
        ("all", _on_everything),
        ("one", _on_everything),
        ("one", _at_8000),
        ("gold", _at_8000),
    ):
        name = measure.__name__.strip("_").replace("_", " ")
        found = (
            kept(f"crowd/tagger {kind} {name}, {p}", partial(measure, kind, p)) for p in REPORTED
        )
        row(kind, name, *(f"{f1:.1f}" for f1 in found))


def _by_token(aggregate, part):
    """The labels' F1, and that of a tagger that learns them."""
    truth, rows = read("crowd/truth.txt")[PARTS[part]], []
    for number, answers in enumerate(_tags()[PARTS[part]]):
        rows += [
            (f"{number} {n}", w, tag) for w, tags in answers.items() for n, tag in enumerate(tags)
        ]
    chosen = aggregate(rows)
    found = [
        Example(
            e.document, Labels(_spans(e, [chosen[f"{number} {n}"] for n in range(len(e.document))]))
        )
        for number, e in enumerate(truth)
    ]
    run = simulation(
        f"crowd/{aggregate.__name__}, {part}", (found, read("conll2003/eng.testa")), Plan()
    )
    return _f1([e.spans for e in truth], [e.spans for e in found]), run.full_f1


def vote(rows):
    votes = {}
    for token, _, tag in rows:
        votes.setdefault(token, Counter())[tag] += 1
    return {token: counts.most_common(1)[0][0] for token, counts in votes.items()}


def dawid_skene(rows):
    import pandas
    from crowdkit.aggregation import DawidSkene

    return (
        DawidSkene()
        .fit_predict(pandas.DataFrame(rows, columns=["task", "worker", "label"]))
        .to_dict()
    )


def baselines():
    """Token by token, on all answers."""
    header("Method", "Part", "Labels", "Tagger")
    for aggregate in (vote, dawid_skene):
        for part in REPORTED:
            found = kept(f"crowd/{aggregate.__name__} {part}", partial(_by_token, aggregate, part))
            row(aggregate.__name__, part, *(f"{f1:.1f}" for f1 in found))


if __name__ == "__main__":
    run_parts(merged, taggers, baselines, tuning)
