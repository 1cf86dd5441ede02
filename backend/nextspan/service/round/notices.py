"""The status's warnings about labels that have left the config, and about other models."""

import shlex
import time
from collections import Counter
from collections.abc import Mapping

from nextspan.core import CONCEPTS, spellings
from nextspan.errors import suggestion
from nextspan.labelstudio.config.fact_controls import type_in_history
from nextspan.labelstudio.config.parsing import Key
from nextspan.service.data.annotations import AnnotationSummary
from nextspan.service.data.project_data import ProjectData
from nextspan.service.store import ProjectRecord

_TOLD_SECONDS = 7 * 86_400  # for which a rename that we followed stays in the status
PASSAGES_SAVE = (
    "On three public corpora of long documents, labelling only the doubtful passages took under "
    "half the reading for the same F1. You get whole documents back."
)
_NAMED = 5
# A warning comes at this ratio of a model's misplaced spans to its usable ones.
_MANY_MISPLACED = 0.2


def followed(project: int, record: ProjectRecord) -> str | None:
    recent = [r for r in record.history.renames if r.followed > time.time() - _TOLD_SECONDS]
    if not recent:
        return None
    pairs = {_described(old, new): None for old, (new,), _ in recent}
    listed = "; ".join([*pairs][:_NAMED])
    if len(pairs) > _NAMED:
        listed += "; …"
    return (
        f"In the config, {listed}. Earlier spans are learned and exported under the new name, and "
        "no annotation is changed. If that is wrong, say what became of the label: "
        f"{_command(project, recent[0].old[1])}"
    )


def _described(old: Key, new: Key) -> str:
    if old[1] != new[1]:
        return f"{old[1]!r} is now {new[1]!r}"
    return "the tag {!r} is now {!r}".format(
        *(type_in_history(tag) or tag for tag, _ in (old, new))
    )


def question(project: int, answers: AnnotationSummary) -> str | None:
    held = answers.held
    if not held:
        return None
    listed = ", ".join(f"{label!r} ({count:,})" for label, count in held.most_common(_NAMED))
    return (
        f"Some spans have a label that the config lacks: {listed}{', …' * (len(held) > _NAMED)}. "
        "They are kept, but not learned until you say what became of it. Name its new label, or "
        f"several if it was split: {_command(project, held.most_common(1)[0][0])}"
    )


def strays_in(data: ProjectData) -> Counter[str]:
    """The uses of each value of an attribute or relation that its control no longer lists."""
    offered = {
        fact_type.name: fact_type.values
        for fact_type in data.fact_types
        if fact_type.name != CONCEPTS
    }
    facts = (
        (fact for example in data.given.values() for fact in example.labels.facts)
        if offered
        else ()
    )
    return Counter(
        f.value for f in facts if f.value and f.value not in offered.get(f.type, [f.value])
    )


def stray_values(project: int, data: ProjectData) -> str | None:
    """A question about the commonest of those values."""
    strays = strays_in(data)
    if not strays:
        return None
    (value, count), *_ = strays.most_common(1)
    return (
        f"{count:,} attributes or relations have the value {value!r}, which the config lacks. They "
        f"are kept, but not learned until you say what became of it: nextspan rename --project "
        f"{project} {shlex.quote(value)} NEW"
    )


def without_rename_command(warning: str) -> str | None:
    """A warning for a page that has a form for renames; `None` if it names no such command."""
    before, command, _ = warning.partition(": nextspan rename --project")
    return f"{before}." if command else None


def _command(project: int, label: str) -> str:
    return (
        f"nextspan rename --project {project} {shlex.quote(label)} NEW. If such spans are no "
        "longer wanted, give --drop in place of NEW."
    )


def addresses(count: int) -> str | None:
    if not count:
        return None
    return (
        f"{count:,} tasks hold only an address, which is shown and learned as their text. To label "
        'the files, give the text\'s tag valueType="url" in the config.'
    )


def hidden_predictions(record: ProjectRecord, versions: Mapping[str, int]) -> str | None:
    """A warning, if `teachers` hides other models' predictions. `versions` counts their tasks."""
    others = sum(count for name, count in versions.items() if not record.settings.learns_from(name))
    if not others or not record.settings.allows.writes:
        return None
    return (
        f"{others} predictions of other models are kept, but neither learned from nor shown, "
        f"because `teachers` is {record.settings.teachers!r}."
    )


def unknown_labels(record: ProjectRecord, data: ProjectData) -> str | None:
    meant = spellings(labels := record.config.labels)
    for (version, label), count in _teachers_spans(record, data).most_common():
        if label and not meant(label):
            return (
                f"The model {version!r} gives {label!r} to {count:,} spans. The config has no such "
                f"label, so they are neither shown nor learned.{suggestion(label, labels)}"
            )
    return None


def misquoting_teacher(record: ProjectRecord, data: ProjectData) -> str | None:
    """A warning, if many of a model's spans have offsets that are far from the words it quotes."""
    spans = _teachers_spans(record, data)
    for version in sorted(version for version, label in spans if not label):
        usable = sum(count for (name, label), count in spans.items() if name == version and label)
        if spans[version, ""] > _MANY_MISPLACED * usable:
            return (
                f"Many spans of the model {version!r} have no label, or offsets far from the text "
                "that they quote. They are not learned. Offsets count characters from 0, and the "
                "end is not included."
            )
    return None


def _teachers_spans(record: ProjectRecord, data: ProjectData) -> Counter[tuple[str, str]]:
    """The number of spans for each model version and label."""
    learns_from = record.settings.learns_from
    imported = (data.tasks[id].predicted for id in data.predicted)  # which leaves out our LLM
    by_teacher = (
        pair for by_version in imported for pair in by_version.items() if learns_from(pair[0])
    )
    return Counter((version, span.label) for version, labels in by_teacher for span in labels.spans)
