"""What the demo's project should hold: the sample, or a user's own texts."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nextspan.core import Example, Json, Labels, NextspanError, files
from nextspan.core.fact_types import types_in
from nextspan.formats.corpus import read_corpus, read_if_labelled
from nextspan.formats.fields import value_of
from nextspan.formats.pages import TEXT_LENGTH, pages_in
from nextspan.formats.source import at
from nextspan.formats.texts import merged, read_texts
from nextspan.importing.configs import LABELS, config_for_tasks, has_a_tag, label_config
from nextspan.importing.labelled_texts import tasks_and_config
from nextspan.labelstudio import listed
from nextspan.labelstudio.config.parsing import parse_config
from nextspan.labelstudio.files import export_files
from nextspan.labelstudio.results.task_text import TaskText

log = logging.getLogger(__name__)

SAMPLE = Path(__file__).with_name("sample.jsonl")
MODEL = "model-labelled@example.com"  # to whom the sample's labels are credited
_LABELLED = 12


class DemoProject(NamedTuple):
    title: str
    description: str
    tasks: list[Json]  # each has its text under `text`
    config: str
    origin: str  # which file it is, and which of its fields
    asked_labels: Sequence[str] = ()  # with --labels


def sample() -> DemoProject:
    examples = read_corpus(SAMPLE)
    config = label_config(LABELS, types_in([example.labels for example in examples]))
    tasks = [task_of(example, config, labelled=n < _LABELLED) for n, example in enumerate(examples)]
    for task in tasks[:_LABELLED]:
        task["data"]["source"] = "model-labelled"
        task["annotations"][0] |= {"ground_truth": False, "completed_by": {"email": MODEL}}
    about = f"Sample sentences written by a model. The first {_LABELLED} are model-labelled."
    title = "People, organisations and places"
    return DemoProject(title, about, tasks, config, "sample")


def own_texts(
    path: Path, labels: str, encoding: str, field: str | None = None, tag_names: Sequence[str] = ()
) -> DemoProject:
    """A project for a file's texts, with any labels that Label Studio or another tool gave them."""
    asked = [*dict.fromkeys(filter(None, map(str.strip, labels.split(","))))]
    if corpus := read_if_labelled(path, encoding, field, tag_names):
        tasks, config = tasks_and_config(corpus, asked)
        field = field or "text"
    else:
        items, field = read_texts(path, encoding, field, field_of=export_files.field_in)
        if exported := export_files.tasks_in(("", item.record) for item in items):
            tasks = [_imported(task, field) for _, task in exported]
            _say_what_is_lost([task for _, task in exported], tasks, path)
            with at(str(path)):
                config = config_for_tasks(tasks, asked)
        else:
            tasks = [{"data": _data(item.record, field, item.text)} for item in items]
            config = label_config(asked or LABELS)
    for data in (task["data"] for task in tasks):
        if pages_in(data, data["text"]):
            data[TEXT_LENGTH] = len(data["text"])
    about = f"Your own texts ({files.digest(path.resolve())[:8]})."
    origin = f"{path.resolve()}:{field.lower()}"
    title = f"Texts of {path.resolve().name}"[:50]
    return DemoProject(title, about, tasks, config, origin, asked)


def result_of(example: Example, config: str | None = None) -> list[Json]:
    """An example as an annotation's result, for a `label_config`: by default, of spans alone."""
    parsed = parse_config(config or label_config([span.label for span in example.spans] or LABELS))
    labels = example.labels if config else Labels(example.spans)
    return TaskText(parsed, [example.document.text]).regions_without_scores(labels)


def task_of(example: Example, config: str | None = None, *, labelled: bool) -> Json:
    annotations = [{"result": result_of(example, config)}] if labelled else []
    return {"data": {"text": example.document.text}, "annotations": annotations}


def _data(record: Json, field: str, text: str) -> Json:
    return merged({name: value for name, value in record.items() if name != field}, {"text": text})


def _imported(task: Json, field: str) -> Json:
    """An exported task, ready to import: without the ids of the Label Studio that it came from."""
    annotations = [
        {
            "result": listed(annotation.get("result")),
            "completed_by": _account(annotation.get("completed_by")),
            "lead_time": annotation.get("lead_time"),
            **{flag: bool(annotation.get(flag)) for flag in ("was_cancelled", "ground_truth")},
        }
        for annotation in task["annotations"]
    ]
    predictions = [
        {
            name: prediction[name]
            for name in ("model_version", "score")
            if prediction.get(name) is not None
        }
        | {"result": [*filter(has_a_tag, listed(prediction.get("result")))]}
        for prediction in listed(task.get("predictions"))
    ]
    data = _data(task["data"], field, str(value_of(task["data"], field)))
    return {"data": data, "annotations": annotations, "predictions": predictions}


def _account(person: Any) -> Json | None:
    """The account for an exported annotator, distinct from the others' and the demo's user's."""
    person = (person.get("email") or person.get("id")) if isinstance(person, dict) else person
    if person in (None, ""):
        return None
    email = str(person).lower()
    made_up = f"annotator-{re.sub(r'[^a-z0-9]', '', email)}@example.com"
    return {"email": email if "@" in email else made_up}


def _say_what_is_lost(exported: list[Json], tasks: list[Json], path: Path) -> None:
    lists = [
        predictions for task in exported if isinstance(predictions := task.get("predictions"), list)
    ]
    if lost := sum(map(len, lists)) - sum(len(task["predictions"]) for task in tasks):
        log.warning("%s: Left out: predictions of which the export has only the id: %d", path, lost)
    theirs = (
        region
        for predictions in lists
        for p in listed(predictions)
        for region in listed(p.get("result"))
    )
    if dropped := sum(not has_a_tag(region) for region in theirs):
        log.warning("%s: Left out: predictions' results that are not on text: %d", path, dropped)
    results = (annotation["result"] for task in tasks for annotation in task["annotations"])
    if kinds := {str(r.get("type")) for result in results for r in result if not has_a_tag(r)}:
        raise NextspanError(
            f"{path}: its annotations have results of the type {', '.join(sorted(kinds))}, which a "
            "project of plain texts would lose at the first Update. Import it with Label Studio's "
            "own Import, into a project with its config, and connect nextspan to that."
        )
