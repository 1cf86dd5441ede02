"""`nextspan import`: a file's texts, into a project of the user's own Label Studio."""

from collections.abc import Sequence
from functools import reduce
from pathlib import Path

import platformdirs
from filelock import FileLock

from nextspan.core import CONCEPTS, RELATIONS, Json, NextspanError, files
from nextspan.formats.texts import merged
from nextspan.importing import content, projects
from nextspan.labelstudio import Config, client_for, parse_config
from nextspan.labelstudio.config.fact_controls import type_of
from nextspan.labelstudio.config.tags import label_of
from nextspan.labelstudio.results.task_text import paths_in
from nextspan.settings import Settings


def import_file(
    settings: Settings,
    path: Path,
    project: int | None,
    labels: str,
    encoding: str,
    field: str | None,
    tag_names: Sequence[str] = (),
) -> str:
    """Add the texts that a project lacks. Returns what it did, in words."""
    if project and labels:
        raise NextspanError("--labels is for a new project. Leave it out, or leave out --project.")
    client = client_for(settings)
    plan = content.own_texts(path, labels, encoding, field, tag_names)
    # Two imports at once would both find a text missing.
    lock = platformdirs.user_cache_path("nextspan") / f"import-{files.digest(client.url)}.lock"
    with FileLock(lock):
        return _add_missing(settings, plan, project)


def _add_missing(settings: Settings, plan: content.DemoProject, project: int | None) -> str:
    client = client_for(settings)
    labels = plan.asked_labels
    is_labelled = any(task.get("annotations") or task.get("predictions") for task in plan.tasks)
    id = project or projects.described_as(client, plan.description)
    if not id:
        if not labels and not is_labelled:
            raise NextspanError("Give --labels A,B for a new project, or --project ID.")
        id = int(projects.create(client, plan))
    elif labels:
        projects.add_labels(client, id, labels)
    config = parse_config(client.project(id)["label_config"] or "")
    if len(config.fields) > 1 or config.is_url or config.fields[0].kind == "paragraphs":
        raise NextspanError(
            f"A task of project {id} is not one text. Use Label Studio's own Import for it."
        )
    (shown,) = config.fields
    there = (task["data"] for page in client.task_pages(id, "id,data") for task in page)
    had = {*projects.keys_of(map(shown.value_in, there))}
    keys = projects.keys_of(task["data"]["text"] for task in plan.tasks)
    new = [_fitted(t, config) for t, key in zip(plan.tasks, keys, strict=True) if key not in had]
    projects.import_tasks(client, str(id), new)
    address = settings.label_studio_public_url or settings.label_studio_url
    messages = [f"Added {len(new):,} texts to project {id}: {address}/projects/{id}/data"]
    if old := len(plan.tasks) - len(new):
        messages.append(
            f"It had {old:,} of the file's texts already, and those tasks are unchanged."
        )
    if any(
        annotation["completed_by"] for task in new for annotation in task.get("annotations", ())
    ):
        messages.append("Annotators who had no account there were given one, without a password.")
    if not project:
        messages.append(f"To label it with nextspan: nextspan connect --project {id}")
    return "\n".join(messages)


def _fitted(task: Json, config: Config) -> Json:
    """A task with its text and its spans under the names that the project's config has."""
    (shown,) = config.fields
    data = {**task["data"]}
    first, *inner = shown.key.split(".")
    text = reduce(lambda value, key: {key: value}, reversed(inner), data.pop("text"))
    for record in (*task.get("annotations", ()), *task.get("predictions", ())):
        for region in (entry for entry in record["result"] if entry.get("type") == "labels"):
            labels = {*map(label_of, paths_in(region.get("value")) or ())}
            tags = [c.name for c in config.controls if labels <= {*map(label_of, c.paths)}]
            if not tags or not config.is_plain:
                raise NextspanError(
                    f"The file has spans of {', '.join(sorted(labels))}, which the project does "
                    "not offer on plain text. Add them to its config, or leave out --project."
                )
            tag = region.get("from_name") if region.get("from_name") in tags else tags[0]
            region |= {"from_name": tag, "to_name": shown.name}
        for result in (entry for entry in record["result"] if entry.get("type") != "labels"):
            result |= _place_in(config, result)
    return task | {"data": merged(data, {first: text})}


def _place_in(config: Config, result: Json) -> Json:
    """The names under which a config shows a result that is no span. Raises if it has none."""
    name = str(result.get("from_name"))
    kind = str(result.get("type"))
    if kind == "relation":
        types = (type for type in config.fact_types if type.name == RELATIONS)
        lacking = {*map(str, result.get("labels") or ())} - {v for t in types for v in t.values}
        if not lacking:
            return {}
        what = f"relations of {', '.join(sorted(lacking))}"
    else:
        if name not in config.names and type_of(name, kind) == CONCEPTS:
            of_concepts = (control for control in config.fact_controls if control.type == CONCEPTS)
            name = next((control.name for control in of_concepts if control.kind == kind), name)
        if name in config.names:
            return {"from_name": name, "to_name": config.fields[0].name}
        what = f"answers of the tag {name!r}"
    raise NextspanError(
        f"The file has {what}, which the project lacks, so the first Update would erase them. "
        "Add them to its config, or leave out --project."
    )
