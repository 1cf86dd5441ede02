"""`nextspan connect`, `disconnect` and `forget`. Each returns what it did, in words."""

from contextlib import ExitStack
from datetime import datetime, timedelta
from functools import partial

from tqdm import tqdm

from nextspan.core import Document, Json
from nextspan.core.passages.cutting import are_long
from nextspan.errors import NextspanError
from nextspan.labelstudio import LabelStudio, LabelStudioError, TaskText, client_for, parse_config
from nextspan.labelstudio.api.backends import add_backend, remove_backend
from nextspan.labelstudio.api.connection import keep_version
from nextspan.labelstudio.api.prediction_index import retired_version
from nextspan.labelstudio.api.predictions import Predictions
from nextspan.runtime import pace
from nextspan.service.context import Context
from nextspan.service.jobs.table import JOBS
from nextspan.service.round.notices import PASSAGES_SAVE
from nextspan.service.serving import Audited
from nextspan.service.store import Mirror, Project, TaskTable, backlog, recovery, schedule, studios
from nextspan.service.store.predictions import open_index
from nextspan.service.store.project_record import Owner, ProjectRecord
from nextspan.service.store.records import QueuePreview
from nextspan.service.store.round_state import RoundState
from nextspan.service.sync import erase
from nextspan.settings import Settings

DEFAULT_URL = "http://127.0.0.1:9090"
# The sample that tells whether a project's texts are long.
_SAMPLED_TASKS = 20
_SAMPLED_CHARACTERS = 20_000
_LONGEST_OPEN = timedelta(days=1)  # for which a submitted task may stay on screen, to be updated


def connect(
    settings: Settings, project_id: int, url: str | None, llm_budget: int | None = None
) -> str:
    """Add the backend to a project, resume a paused one, or accept a collapsed tagger."""
    client = client_for(settings)
    project = studios.project_for(settings, project_id)
    remote = client.project(project_id)
    recovery.repair(project)
    url = (url or ProjectRecord.of(project).connection.url or DEFAULT_URL).strip().rstrip("/")
    params = {} if llm_budget is None else {"llm_budget": llm_budget}
    add_backend(client, project_id, url, settings.credentials, params)
    lines = [f"Project {project_id} is connected to {url}."]
    if RoundState.of(project).collapsed:
        with project.locked("round", wait=-1), RoundState.editing(project) as state:
            state.sound = None
            state.collapse = None
        lines[0] += " Its new tagger is accepted."
    _resume(project, project)
    context = Context(project, settings)
    if context.serving.served is not context:
        connect_own_project(context, context.serving.served.project, url)
    if project.exists():
        schedule.ask(project)
    if settings.llm_url and llm_budget is None:
        lines.append(
            f"Its texts go to the LLM {settings.llm_model}, unless its extra params forbid that. "
            f"To send none: nextspan connect --project {project_id} --llm-budget 0"
        )
    if not context.record.own_projects and _has_long_tasks(client, remote):
        lines.append(f"Its tasks are long. {PASSAGES_SAVE}")
        lines.append(f"To begin: nextspan passages --project {project_id}")
    return "\n".join(lines)


def set_prefills(settings: Settings, project_id: int, *, is_shown: bool) -> str:
    """Turn a project's pre-fills on or off, through `mode` in its model's extra params."""
    project = connected(settings, project_id, with_config=True)
    record = ProjectRecord.of(project)
    if record.paused:
        raise NextspanError(record.paused)
    mode = record.settings.allows._replace(prefills=is_shown).name
    url = record.connection.url
    add_backend(client_for(settings), project_id, url, settings.credentials, {"mode": mode})
    schedule.ask(project, force=True)
    shown = "pre-filled again" if is_shown else "no longer pre-filled, for anyone"
    return f'Spans are {shown}. The model\'s extra params now have the mode "{mode}".'


def connect_own_project(owner: Mirror, project: Project, url: str) -> None:
    """Add the backend to a project that we made, or resume it. One that was deleted is left."""
    try:
        owner.client.project(project.id)
    except LabelStudioError as error:
        if error.status != 404:
            raise
        return
    add_backend(owner.client, project.id, url, owner.settings.credentials)
    _resume(project, owner.project)
    schedule.ask(owner.project)


def _resume(project: Project, owner: Project) -> None:
    """Have a paused project's settings claimed again. The owner's rounds write its record."""
    if ProjectRecord.of(project).paused:
        with owner.locked("round", wait=-1), ProjectRecord.editing(project) as record:
            if record.paused:
                record.connection.held = {}


def _has_long_tasks(client: LabelStudio, project: Json) -> bool:
    """Judge a project by its first tasks."""
    config = parse_config(project["label_config"] or "")
    tasks = next(client.task_pages(project["id"], "id,data", size=_SAMPLED_TASKS), [])
    read = (
        client.contents(project["id"], config, config.values_in(t["data"]), _SAMPLED_CHARACTERS)
        for t in tasks
    )
    texts = (TaskText(config, contents).text for contents in read if contents)
    return are_long([Document.from_text(text[:_SAMPLED_CHARACTERS]) for text in texts])


def disconnect(settings: Settings, project_id: int) -> str:
    """Undo our changes to a project. Running it again finishes one that was cut short."""
    project = connected(settings, project_id)
    lines = []
    if not ProjectRecord.of(project).connection.titles:
        raise NextspanError(f"nextspan has no record of being connected to project {project_id}.")
    with project.locked("round", wait=-1):
        context = Context(project, settings)
        context.serving.attach({})
        if isinstance(context.serving, Audited):
            context.serving.remove_webhook()
        if context.serving.served is not context:
            lines += undo_our_changes(context.serving.served.project, context.client)
            lines.append("It keeps its passages and their annotations.")
        if not (lines and context.record.deleted):
            lines += undo_our_changes(project, context.client)
    reload = "Reload any open page of the project, or it looks for the model and says Not Found."
    return "\n".join([*lines, reload, still_stored(project_id)])


def undo_our_changes(project: Project, client: LabelStudio) -> list[str]:
    """Take our backend, settings and spans out of one project. Returns what it did, in words."""
    record = ProjectRecord.of(project)
    remote = client.project(project.id)
    if remote["created_at"] != record.created:
        raise NextspanError(f"Project {project.id} is not the one that nextspan served.")
    connection = record.connection
    remove_backend(client, project.id, connection.backend, connection.url)
    record.paused = "Paused, because it was disconnected."
    record.notices = {}
    record.save(project)
    with open_index(project) as index:
        finished = _finished_before(project, client.now - _LONGEST_OPEN)
        progress = partial(tqdm, desc="Emptying our predictions", **pace())
        predictions = Predictions(client, project.id, index)
        theirs = predictions.withdraw(connection.titles, finished, progress)
        emptied = len(index.rows)
    notes = connection.give_back(client, remote)
    record.save(project)
    backlog.discard(project)
    QueuePreview().save(project)
    with RoundState.editing(project) as state:
        state.queue = []
        state.open = []
        state.drawn = []
        state.signature = ""

    outcome = "is disconnected, and has" if notes else "has its earlier settings back, and"
    lines = [f"Project {project.id} {outcome} none of our spans.", *notes]
    for version, count in theirs.items():
        lines.append(f"{count} predictions of version {version!r} are not ours, and stay.")
    if emptied:
        lines.append(
            f"{emptied:,} of our predictions are emptied and not deleted, under the version "
            f"{retired_version(connection.title)!r}, so that Submit works on a task that is "
            "open. `nextspan forget` deletes them."
        )
    return lines


def forget(settings: Settings, project_id: int) -> str:
    project = connected(settings, project_id)
    if not ProjectRecord.of(project).has_ended:
        raise NextspanError(
            f"Project {project_id} is still connected, and its earlier settings would be lost. "
            f"First run: nextspan disconnect --project {project_id}"
        )
    with ExitStack() as stack:
        for kind in reversed(JOBS):  # a background job may itself be waiting for the round's lock
            stack.enter_context(project.locked(kind, wait=-1))
        for part in project.locks_of_parts("encode"):
            stack.enter_context(project.locked(part, wait=-1))
        remains = []
        for mirror in reversed(Context(project, settings).serving.mirrors):
            if mirror.project is project or Owner.of(mirror.project).project == project_id:
                remains += _delete_emptied(mirror.project, mirror.record, settings)
                erase.everything(mirror.project, settings)
    message = (
        f"{settings.data_dir} no longer holds project {project_id}'s texts, labels or taggers."
    )
    return "\n".join([message, *remains])


def _finished_before(project: Project, time: datetime) -> set[int]:
    return {
        task.id
        for task in TaskTable.of(project).tasks.values()
        if (saved := [annotation.updated for annotation in task.annotations if not annotation.skip])
        and datetime.fromisoformat(max(saved)) < time
    }


def _delete_emptied(project: Project, record: ProjectRecord, settings: Settings) -> list[str]:
    """Delete the predictions that `disconnect` left. Returns a sentence if that cannot be done."""
    titles = record.connection.titles
    with open_index(project) as index:
        versions = {row.version for row in index.rows.values()} & {*map(retired_version, titles)}
        if record.deleted or not versions:
            return []
        try:
            client = client_for(settings)
            remote = client.project(project.id)
            if remote["created_at"] == record.created:
                Predictions(client, project.id, index).delete(versions)
                keep_version(client, remote)
        except NextspanError as error:
            if not (isinstance(error, LabelStudioError) and error.status == 404):
                return [
                    f"Its emptied predictions stay in Label Studio. {error} You can delete the "
                    f"version {min(versions)!r} under Settings > Predictions."
                ]
    return []


def still_stored(project_id: int) -> str:
    return (
        "Its tagger and a copy of its texts are still stored, for `nextspan export`. To delete "
        f"them: nextspan forget --project {project_id}"
    )


def connected(settings: Settings, project_id: int, *, with_config: bool = False) -> Project:
    """A command's project, repaired if it was damaged. Raises if nothing is stored of it."""
    project = studios.project_for(settings, project_id)
    recovery.repair(project)
    if not project.exists() or (with_config and not ProjectRecord.of(project).xml):
        raise NextspanError(
            f"{settings.data_dir} has no record of project {project_id}. Connect it first, and "
            "run this with the NEXTSPAN_DATA_DIR of `nextspan serve`."
        )
    return project
