"""Another tool's labelled corpus as Label Studio's tasks, with a config for all its layers."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from nextspan.core import Example, Json, Labels
from nextspan.core.fact_types import types_in
from nextspan.core.labels import labels_in
from nextspan.formats.texts import merged
from nextspan.importing.configs import label_config
from nextspan.labelstudio.config.parsing import parse_config
from nextspan.labelstudio.results.task_text import TaskText

log = logging.getLogger(__name__)

_TAKEN_NAMES = ("label", "text", "concept")  # of the config's own tags
_CHANCE = 0.001


def tasks_and_config(examples: Sequence[Example], asked: Sequence[str]) -> tuple[list[Json], str]:
    """The tasks of a corpus, and their config. What a model labelled becomes a prediction."""
    examples = [*map(_with_free_names, examples)]
    types = types_in([example.labels for example in examples])
    xml = label_config([*dict.fromkeys([*asked, *labels_in(examples)])], types)
    config = parse_config(xml)
    reached = _labelled_so_far(examples)
    # A model's line that has no span has no score by which to tell it.
    is_of_a_model = all(e.record.get("by") == "model" for e in examples if e.spans)
    tasks = []
    for number, example in enumerate(examples):
        text = example.document.text
        spans = example.spans
        ids = {span: f"span-{place}" for place, span in enumerate(spans)}
        result = TaskText(config, [text]).regions_without_scores(example.labels, ids)
        by = example.record.get("by", "model" if is_of_a_model else "people")
        fields = {key: value for key, value in example.record.items() if key != "by"}
        task: Json = {"data": merged(fields, {"text": text}), "annotations": [], "predictions": []}
        is_labelled = number < reached and (spans or not example.labels.unknown)
        if is_labelled and by in ("model", "both"):
            task["predictions"].append({"model_version": "imported", "result": result})
        elif is_labelled:
            annotation = {"result": result, "completed_by": None, "ground_truth": False}
            task["annotations"].append(annotation)
        tasks.append(task)
    return tasks, xml


def _labelled_so_far(examples: Sequence[Example]) -> int:
    """How many texts people have reached. Some tools export the others with an empty list."""
    marked = [number for number, example in enumerate(examples) if example.spans]
    reached = marked[-1] + 1 if marked else 0
    rest = examples[reached:]
    share_empty = (reached - len(marked) + 1) / (reached + 2)
    is_answered = any("answer" in example.record or "by" in example.record for example in rest)
    if is_answered or share_empty ** len(rest) > _CHANCE:
        return len(examples)
    log.warning("The last %d texts have no span, and are taken as not labelled yet", len(rest))
    return reached


def _with_free_names(example: Example) -> Example:
    """An example none of whose attributes has the name of one of the config's own tags."""
    labels: Labels = example.labels
    facts = [
        fact._replace(type=f"input_{fact.type}") if fact.type in _TAKEN_NAMES else fact
        for fact in labels.facts
    ]
    return replace(example, labels=replace(labels, facts=facts))
