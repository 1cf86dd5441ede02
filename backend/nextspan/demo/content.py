"""What the demo's project should hold: the sample, or a user's own texts."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple
from xml.sax.saxutils import quoteattr

from nextspan.core import CONCEPTS, RELATIONS, Example, FactType, Json, Labels, NextspanError, files
from nextspan.core.fact_types import types_in
from nextspan.formats.corpus import read_corpus
from nextspan.formats.fields import value_of
from nextspan.formats.source import at
from nextspan.formats.texts import merged, read_texts
from nextspan.labelstudio import export_files, listed
from nextspan.labelstudio.config import parse_config
from nextspan.labelstudio.config_tags import label_of
from nextspan.labelstudio.inferred_config import regions_of
from nextspan.labelstudio.task_text import TaskText, paths_in

log = logging.getLogger(__name__)

SAMPLE = Path(__file__).with_name("sample.jsonl")
LABELS = ("Person", "Organisation", "Place")
MODEL = "model-labelled@example.com"  # to whom the sample's labels are credited
_LABELLED = 12
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#5b3a8e")


class DemoProject(NamedTuple):
    title: str
    description: str
    tasks: list[Json]  # each has its text under `text`
    config: str
    origin: str  # which file it is, and which of its fields
    asks_labels: bool = False  # whether the config is the user's wish, and not just a default


def sample() -> DemoProject:
    examples = read_corpus(SAMPLE)
    config = label_config(LABELS, types_in([each.labels for each in examples]))
    tasks = [task_of(each, config, labelled=n < _LABELLED) for n, each in enumerate(examples)]
    for task in tasks[:_LABELLED]:
        task["data"]["source"] = "model-labelled"
        task["annotations"][0] |= {"ground_truth": False, "completed_by": {"email": MODEL}}
    about = f"Sample sentences written by a model. The first {_LABELLED} are model-labelled."
    title = "People, organisations and places"
    return DemoProject(title, about, tasks, config, "sample")


def own_texts(path: Path, labels: str, encoding: str, field: str | None = None) -> DemoProject:
    items, field = read_texts(path, encoding, field, field_of=export_files.field_in)
    if exported := export_files.tasks_in(("", item.record) for item in items):
        tasks = [_imported(task, field) for _, task in exported]
        _say_what_is_lost([task for _, task in exported], tasks, path)
    else:
        tasks = [{"data": _data(item.record, field, item.text)} for item in items]
    asked = [*dict.fromkeys(filter(None, map(str.strip, labels.split(","))))]
    with at(str(path)):
        config = _config_for(tasks, asked)
    about = f"Your own texts ({files.digest(path.resolve())[:8]})."
    origin = f"{path.resolve()}:{field.lower()}"
    title = f"Texts of {path.resolve().name}"[:50]
    return DemoProject(title, about, tasks, config, origin, bool(asked))


def label_config(labels: Sequence[str], types: Sequence[FactType] = ()) -> str:
    return _config({"label": labels}, "text", types)


def result_of(example: Example, config: str | None = None) -> list[Json]:
    """An example as an annotation's result, for a `label_config`: by default, of spans alone."""
    parsed = parse_config(config or label_config([span.label for span in example.spans] or LABELS))
    labels = example.labels if config else Labels(example.spans)
    found = TaskText(parsed, [example.document.text]).regions(labels)
    return [{name: value for name, value in each.items() if name != "score"} for each in found]


def task_of(example: Example, config: str | None = None, *, labelled: bool) -> Json:
    annotations = [{"result": result_of(example, config)}] if labelled else []
    return {"data": {"text": example.document.text}, "annotations": annotations}


def _data(record: Json, field: str, text: str) -> Json:
    return merged({name: value for name, value in record.items() if name != field}, {"text": text})


def _imported(task: Json, field: str) -> Json:
    """An exported task, ready to import: without the ids of the Label Studio that it came from."""
    annotations = [
        {
            "result": listed(each.get("result")),
            "completed_by": _account(each.get("completed_by")),
            "lead_time": each.get("lead_time"),
            **{flag: bool(each.get(flag)) for flag in ("was_cancelled", "ground_truth")},
        }
        for each in task["annotations"]
    ]
    predictions = [
        {name: each[name] for name in ("model_version", "score") if each.get(name) is not None}
        | {"result": [*filter(_is_labels, listed(each.get("result")))]}
        for each in listed(task.get("predictions"))
    ]
    data = _data(task["data"], field, str(value_of(task["data"], field)))
    return {"data": data, "annotations": annotations, "predictions": predictions}


def _is_labels(region: Json) -> bool:
    return region.get("type") == "labels"


def _account(person: Any) -> Json | None:
    """The account for an exported annotator, distinct from the others' and the demo's user's."""
    person = (person.get("email") or person.get("id")) if isinstance(person, dict) else person
    if person in (None, ""):
        return None
    email = str(person).lower()
    made_up = f"annotator-{re.sub(r'[^a-z0-9]', '', email)}@example.com"
    return {"email": email if "@" in email else made_up}


def _say_what_is_lost(exported: list[Json], tasks: list[Json], path: Path) -> None:
    lists = [own for task in exported if isinstance(own := task.get("predictions"), list)]
    if lost := sum(map(len, lists)) - sum(len(task["predictions"]) for task in tasks):
        log.warning("%s: Left out: predictions of which the export has only the id: %d", path, lost)
    theirs = (region for own in lists for p in listed(own) for region in listed(p.get("result")))
    if dropped := sum(not _is_labels(region) for region in theirs):
        log.warning("%s: Left out: predictions' results that are no spans: %d", path, dropped)
    results = (each["result"] for task in tasks for each in task["annotations"])
    if others := sum(not _is_labels(region) for result in results for region in result):
        log.warning("%s: Results that are no spans, and are kept but not shown: %d", path, others)


def _config_for(tasks: Iterable[Json], asked: Sequence[str]) -> str:
    """A labelling config with the tags and labels that the tasks' own regions have."""
    both = (task.get("annotations", []) + task.get("predictions", []) for task in tasks)
    found = [region for own in both for region in regions_of(own) if _is_labels(region)]
    tags: dict[str, dict[str, None]] = {}
    for region in found:
        own = tags.setdefault(str(region.get("from_name")), {} if tags else dict.fromkeys(asked))
        own |= dict.fromkeys(filter(None, map(label_of, paths_in(region.get("value")) or ())))
    if len(targets := sorted({str(region.get("to_name")) for region in found})) > 1:
        raise NextspanError(
            f"it has spans on several texts ({', '.join(targets)}), and the demo shows one. "
            "Connect nextspan to your own Label Studio instead."
        )
    return _config(tags, targets[0]) if tags else label_config(asked or LABELS)


def _config(tags: Mapping[str, Iterable[str]], target: str, types: Sequence[FactType] = ()) -> str:
    lines = ["<View>"]
    for name, labels in tags.items():
        lines.append(f"  <Labels name={quoteattr(name)} toName={quoteattr(target)}>")
        lines += (
            f'    <Label value={quoteattr(label)} background="{colour}"/>'
            for label, colour in zip(labels, cycle(_COLOURS))
        )
        lines.append("  </Labels>")
    lines.append(f'  <Text name={quoteattr(target)} value="$text"/>')
    return "\n".join([*lines, *(f"  {_control(each, target)}" for each in types), "</View>"])


def _control(type: FactType, target: str) -> str:
    """The tag with which people give one type of fact."""
    if type.name == RELATIONS:
        labels = "".join(f"<Relation value={quoteattr(value)}/>" for value in type.values if value)
        return f"<Relations>{labels}</Relations>"
    name = "concept" if type.name == CONCEPTS else type.name
    shared = f'name={quoteattr(name)} toName={quoteattr(target)} perRegion="true"'
    if type.name == CONCEPTS:
        control = f'<TextArea {shared} rows="1" maxSubmissions="1" editable="true"/>'
    else:
        choices = "".join(f"<Choice value={quoteattr(value)}/>" for value in type.values)
        how = "multiple" if type.multiple else "single"
        control = f'<Choices {shared} choice="{how}" showInline="true">{choices}</Choices>'
    when = f" whenLabelValue={quoteattr(','.join(type.labels))}" * bool(type.labels)
    header = f'<Header value={quoteattr(name)} size="6"/>'
    return f'<View visibleWhen="region-selected"{when}>{header}{control}</View>'
