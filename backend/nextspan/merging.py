"""`nextspan merge`: one set of labels from a team's export, and a page on the team."""

import json
from collections.abc import Mapping
from itertools import islice
from pathlib import Path

import jinja2

from nextspan import files
from nextspan.errors import NextspanError
from nextspan.evidence import consensus
from nextspan.evidence.consensus import Verdict
from nextspan.files import Json
from nextspan.labelstudio import dumps
from nextspan.model.cache import encoded_batch
from nextspan.review import checklist, team
from nextspan.settings import Settings
from nextspan.text.layers import layers_in
from nextspan.text.reading import jsons
from nextspan.text.reading.source import reading
from nextspan.text.spans import Example, labels_in
from nextspan.text.writing import as_record, spans_as_json

_MANIFEST = "merge.json"
_FIGURES = ("source", "tasks", "f1", "precision", "recall")
_LISTED = 500


def merge(path: Path, out: Path, settings: Settings, encoding: str, field: str | None) -> str:
    """Returns what was written, in words."""
    ours = out / "labelled.jsonl", out / "report.html"
    if not (out / _MANIFEST).exists() and (taken := [each for each in ours if each.exists()]):
        raise NextspanError(f"{taken[0]} exists, and is not from a merge. Choose another --out.")
    with reading(path, encoding) as source:
        if not (tasks := dumps.tasks_in(jsons.records(source.text()))):
            raise NextspanError("this is no export of Label Studio. Export the project as JSON")
        if not (examples := dumps.labelled_in(tasks, source, field, settings.labels_tag)):
            raise NextspanError("it holds no labelled task")
    ids = {place: tasks[place][1].get("id", place + 1) for place in examples}
    verdicts = dict(zip(examples, weighed([*examples.values()], settings), strict=False))
    listed = checklist.of_a_team(examples, verdicts)
    agreement = team.agreement(examples)
    annotators = team.annotators(examples, verdicts)
    figures = [{name: row[name] for name in _FIGURES if name in row} for row in annotators]
    files.write_json(out / _MANIFEST, {"review": [ids[n] for n in listed], "annotators": figures})
    with (
        files.publishing(ours[0]) as scratch,
        scratch.open("w", encoding="utf-8", errors="replace") as file,
    ):
        for place, example in examples.items():
            record = {"id": ids[place], "random": False, **record_of(example, verdicts.get(place))}
            file.write(json.dumps(record, ensure_ascii=False) + "\n")
    pages = jinja2.Environment(loader=jinja2.PackageLoader("nextspan"), autoescape=True)
    page = pages.get_template("merged.html").render(
        source=path.name,
        summary=(said := summary(examples, verdicts)),
        ids=ids,
        names=dumps.names_in(task for _, task in tasks),
        annotators=annotators,
        agreement=agreement,
        items=[*islice(checklist.team_items(listed, examples, verdicts), _LISTED)],
        listed=len(listed),
        weighed=bool(verdicts),
    )
    with files.publishing(ours[1]) as scratch:
        scratch.write_text(page, "utf-8", "replace")
    return f"{ours[0]} has {len(examples):,} tasks. {said}\nReport: {ours[1]}"


def weighed(examples: list[Example], settings: Settings) -> list[Verdict]:
    """None for one source, or where nobody has marked a span."""
    if not consensus.is_team(examples) or not labels_in(examples):
        return []
    if len(examples) < consensus.FEWEST_TASKS:  # and no encoder is needed
        return consensus.weigh(examples, layers_in(examples))
    documents, recipe = [example.document for example in examples], settings.recipe
    batch = encoded_batch(documents, recipe.encoding, settings.cache_dir)
    return consensus.weigh(examples, layers_in(examples), batch, recipe)


def record_of(example: Example, verdict: Verdict | None) -> Json:
    """A task's line of `labelled.jsonl`, but for its `id` and `random`."""
    record = as_record(consensus.exported(example, verdict))
    if len(example.answers) > 1:
        record["annotations"] = [
            {"annotator": answer.source, "spans": spans_as_json(answer.spans)}
            for answer in example.answers
        ]
    elif verdict and {*verdict.spans} != {*example.spans}:
        record["corrected"] = spans_as_json(verdict.spans)
    return record


def summary(examples: Mapping[int, Example], verdicts: Mapping[int, Verdict]) -> str:
    several = sum(len(example.answers) > 1 for example in examples.values())
    corrected = sum(
        len(examples[task].answers) == 1 and {*verdict.spans} != {*examples[task].spans}
        for task, verdict in verdicts.items()
    )
    merged = (
        f"{several:,} were labelled by several people, who disagreed on "
        f"{sum(map(team.disagree, examples.values())):,}; each one's spans are in `annotations`."
    )
    doubted = f"{corrected:,} that one person labelled have our suggestion in `corrected`."
    return " ".join(
        [
            merged if several else "None was labelled by several people.",
            *[doubted] * bool(corrected),
        ]
    )
