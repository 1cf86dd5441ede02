"""`nextspan merge`: one set of labels from a team's export, and a page on the team."""

from itertools import islice
from pathlib import Path

import jinja2

from nextspan.core import Example, NextspanError, files, labels_in
from nextspan.core.fact_types import types_in
from nextspan.core.layers import layers_in
from nextspan.evaluation import review_list, team
from nextspan.formats import json_files
from nextspan.formats.output_folder import Output
from nextspan.formats.source import reading
from nextspan.formats.writing import names_in_tags
from nextspan.labelstudio.files import export_files
from nextspan.models.batch import encoded_batch
from nextspan.service.export.labelled_lines import record_of, summary
from nextspan.settings import Settings
from nextspan.supervision import aggregation
from nextspan.supervision.aggregation import AggregatedLabels

_OUTPUT = Output(
    "a merge", "merge.json", ("review", "annotators"), ("labelled.jsonl", "report.html")
)
_FIGURES = ("source", "tasks", "f1", "precision", "recall")
_LISTED = 500


def merge(path: Path, out: Path, settings: Settings, encoding: str, field: str | None) -> str:
    """Merge a team's export into a folder. Returns what was written, in words."""
    _OUTPUT.check(out, ())
    with reading(path, encoding) as source:
        tasks = export_files.tasks_in(json_files.records_in(source))
        if not tasks:
            raise NextspanError("this is no export of Label Studio. Export the project as JSON")
        examples = export_files.labelled_in(tasks, source, field, settings.labels_tag)
        if not examples:
            raise NextspanError("it holds no labelled task")
    ids = {place: tasks[place][1].get("id", place + 1) for place in examples}
    aggregated = dict(zip(examples, weighed([*examples.values()], settings), strict=False))
    listed = review_list.of_a_team(examples, aggregated)
    agreement = team.agreement(examples)
    annotators = team.annotators(examples, aggregated)
    figures = [{name: row[name] for name in _FIGURES if name in row} for row in annotators]
    pages = jinja2.Environment(loader=jinja2.PackageLoader("nextspan"), autoescape=True)
    page = pages.get_template("merged.html").render(
        source=path.name,
        summary=(overview := summary(examples, aggregated)),
        ids=ids,
        names=export_files.names_in(task for _, task in tasks),
        annotators=annotators,
        agreement=agreement,
        items=[*islice(review_list.team_items(listed, examples, aggregated), _LISTED)],
        listed=len(listed),
        weighed=bool(aggregated),
    )
    names = names_in_tags(labels_in(examples.values()))
    types = types_in([example.labels for example in examples.values()])
    records = (
        {
            "id": ids[place],
            "random": False,
            **record_of(example, aggregated.get(place), names, types),
        }
        for place, example in examples.items()
    )
    with _OUTPUT.replacing(out) as new:
        about = {"review": [ids[n] for n in listed], "annotators": figures}
        files.write_json(new / _OUTPUT.manifest, about)
        files.write_text(
            new / "labelled.jsonl", (files.json_line(record) + "\n" for record in records)
        )
        files.write_text(new / "report.html", [page])
    lines, report = (out / name for name in _OUTPUT.always)
    return f"{lines} has {len(examples):,} tasks. {overview}\nReport: {report}"


def weighed(examples: list[Example], settings: Settings) -> list[AggregatedLabels]:
    """Aggregate each example's answers; nothing for one annotator, or if no span is marked."""
    if not aggregation.is_team(examples) or not labels_in(examples):
        return []
    if len(examples) < aggregation.FEWEST_TASKS:  # and no encoder is needed
        return aggregation.aggregate_all(examples, layers_in(examples))
    spec = settings.for_texts([example.document.text for example in examples]).spec
    examples = [example.segmented(spec.segmenter) for example in examples]
    documents = [example.document for example in examples]
    batch = encoded_batch(documents, spec.encoding, settings.cache_dir)
    return aggregation.aggregate_all(examples, layers_in(examples), batch, spec)
