"""`nextspan rename`: mapping a label that has left the config to today's labels."""

from collections.abc import Iterable, Iterator, Sequence

from nextspan.core import CONCEPTS, Fact
from nextspan.errors import NextspanError, one_of, suggestion
from nextspan.labelstudio.config.fact_controls import history_tag, type_in_history
from nextspan.labelstudio.config.parsing import Config, Key
from nextspan.labelstudio.config.tags import label_of
from nextspan.labelstudio.results.annotations import is_span
from nextspan.labelstudio.results.task_text import paths_in
from nextspan.service.commands.connect import connected
from nextspan.service.context import Context
from nextspan.service.round.reading import catch_up
from nextspan.service.store import ProjectRecord, schedule
from nextspan.settings import Settings


def rename(settings: Settings, project_id: int, old: str, new: Sequence[str], *, drop: bool) -> str:
    """Record what became of a label that the config no longer has. No annotation is changed."""
    if drop == bool(new):
        raise NextspanError(f"Give either the labels that {old!r} has become, or --drop.")
    project = connected(settings, project_id, with_config=True)
    if settings.label_studio_url:  # the config may be newer than the last round
        catch_up(Context(project, settings))
    with project.locked("round", wait=-1):
        record = ProjectRecord.of(project)
        config = record.config
        gone = _gone(Context(project, settings))
        keys = _named(old, gone)
        reused = _named(old, {rename.old for rename in record.history.ended})
        if is_reused := bool(reused) and (not keys or old in config.labels):
            keys = reused
        if not keys:
            names = sorted({label for _, label in gone})
            raise NextspanError(
                f"{old!r} is still in the config. Rename or remove it there first."
                if old in config.labels
                else f"Project {project_id} has never had a label {old!r}.{suggestion(old, names)}"
            )
        key_of = _heirs(config, keys)
        heirs = [name if name in key_of else one_of(name, key_of, what="label") for name in new]
        if len({*heirs}) > 1 and type_in_history(keys[0][0]):
            raise NextspanError(
                f"{old!r} is not a label of spans, so it can become only one value."
            )
        rule = record.history.rule_earlier_use if is_reused else record.history.rule
        rule(keys, [key_of[name] for name in dict.fromkeys(heirs)])
        record.save(project)
    schedule.ask(project)
    if all(type_in_history(tag) for tag, _ in keys):
        now = "are left out" if drop else f"are learned and exported as {heirs[0]!r}"
        return f"Earlier answers of {old!r} {now}. No annotation is changed."
    outcome = (
        "count as no entity, and only label-studio.json exports them"
        if drop
        else f"are learned and exported as {heirs[0]!r}"
        if len({*heirs}) == 1
        else f"each count as {' or '.join(map(repr, heirs))}, and the tagger chooses in exports"
    )
    return f"Earlier spans of {old!r} {outcome}. No annotation is changed."


def _named(name: str, keys: Iterable[Key]) -> list[Key]:
    return [(tag, label) for tag, label in keys if name in (label, f"{tag}:{label}")]


def _heirs(config: Config, old: Sequence[Key]) -> dict[str, Key]:
    """What labels may have become, by name. A value of an attribute or relation stays one."""
    tags = {tag for tag, _ in old}
    if all(map(type_in_history, tags)):
        matching = [
            option for option in config.fact_options if option.tag in tags
        ] or config.fact_options
        return {option.label: option.key for option in matching}
    named = ((config.name_of(*option.key), option.key) for option in reversed(config.options))
    return {name: key for name, key in named if name}


def _gone(context: Context) -> set[Key]:
    """The labels that an earlier config or an annotation has, and today's config lacks."""
    record = context.record
    keys = {key for version in record.history.versions for key in version.labels}
    tasks = (
        (task, mirror.record.config)
        for mirror in context.serving.mirrors
        for task in mirror.table.tasks.values()
    )
    for task, config in tasks:
        for annotation in (
            annotation
            for annotation in task.annotations
            if annotation.labels.unknown or annotation.elsewhere
        ):
            for region in filter(is_span, annotation.results(task.page(config))):
                tag = str(region.get("from_name"))
                if tag in config.paths or tag not in config.names:
                    keys.update((tag, label_of(p)) for p in paths_in(region.get("value")) or ())
    keys.update((history_tag(f.type), f.value) for f in _facts_of(context) if f.type != CONCEPTS)
    keys.update(rename.old for rename in record.history.renames)
    return keys - {option.key for option in (*record.config.options, *record.config.fact_options)}


def _facts_of(context: Context) -> Iterator[Fact]:
    tasks = (task for mirror in context.serving.mirrors for task in mirror.table.tasks.values())
    return (
        fact
        for task in tasks
        for annotation in task.annotations
        for fact in annotation.labels.facts
    )
