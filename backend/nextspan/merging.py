"""`nextspan merge`: one set of labels from a team's export, and a page on the team."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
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
from nextspan.outputs import Output
from nextspan.review import checklist, team
from nextspan.review.completion import decided
from nextspan.settings import Settings
from nextspan.text.layers import layers_in
from nextspan.text.reading import jsons
from nextspan.text.reading.source import reading
from nextspan.text.spans import Example, Span, labels_in
from nextspan.text.writing import as_record, left_open, names_in_tags, spans_as_json, tags_of

_OUTPUT = Output(
    "a merge", "merge.json", ("review", "annotators"), ("labelled.jsonl", "report.html")
)
_FIGURES = ("source", "tasks", "f1", "precision", "recall")
_LISTED = 500


def merge(path: Path, out: Path, settings: Settings, encoding: str, field: str | None) -> str:
    """Returns what was written, in words."""
    _OUTPUT.check(out, ())
    with reading(path, encoding) as source:
        if not (tasks := dumps.tasks_in(jsons.records_in(source))):
            raise NextspanError("this is no export of Label Studio. Export the project as JSON")
        if not (examples := dumps.labelled_in(tasks, source, field, settings.labels_tag)):
            raise NextspanError("it holds no labelled task")
    ids = {place: tasks[place][1].get("id", place + 1) for place in examples}
    verdicts = dict(zip(examples, weighed([*examples.values()], settings), strict=False))
    listed = checklist.of_a_team(examples, verdicts)
    agreement = team.agreement(examples)
    annotators = team.annotators(examples, verdicts)
    figures = [{name: row[name] for name in _FIGURES if name in row} for row in annotators]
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
    names = names_in_tags(labels_in(examples.values()))
    records = (
        {"id": ids[place], "random": False, **record_of(example, verdicts.get(place), names)}
        for place, example in examples.items()
    )
    with _OUTPUT.replacing(out) as new:
        about = {"review": [ids[n] for n in listed], "annotators": figures}
        files.write_json(new / _OUTPUT.manifest, about)
        files.write_text(new / "labelled.jsonl", (files.json_line(each) + "\n" for each in records))
        files.write_text(new / "report.html", [page])
    lines, report = (out / name for name in _OUTPUT.always)
    return f"{lines} has {len(examples):,} tasks. {said}\nReport: {report}"


def weighed(examples: list[Example], settings: Settings) -> list[Verdict]:
    """None for one source, or where nobody has marked a span."""
    if not consensus.is_team(examples) or not labels_in(examples):
        return []
    if len(examples) < consensus.FEWEST_TASKS:  # and no encoder is needed
        return consensus.weigh(examples, layers_in(examples))
    documents, recipe = [example.document for example in examples], settings.recipe
    batch = encoded_batch(documents, recipe.encoding, settings.cache_dir)
    return consensus.weigh(examples, layers_in(examples), batch, recipe)


def record_of(
    example: Example, verdict: Verdict | None, names: Mapping[str, str], filled: Sequence[Span] = ()
) -> Json:
    """A task's line of `labelled.jsonl`, but for its `id` and `random`.

    `filled` is what the tagger adds where the task's labels leave something open.
    """
    merged = consensus.exported(example, verdict)
    people = decided(merged)
    record = as_record(replace(merged, spans=people), names) | left_open(merged)
    if filled:
        record["tags"] = tags_of(replace(merged, spans=[*people, *filled]), names)
        record["filled"] = [span._asdict() for span in filled]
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
