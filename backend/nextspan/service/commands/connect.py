"""`nextspan connect`, `disconnect` and `forget`. Each returns what it did, in words."""

from contextlib import ExitStack
from datetime import datetime, timedelta
from functools import partial

from tqdm import tqdm

from nextspan.core import Document, Json
from nextspan.core.passages import are_long
from nextspan.errors import NextspanError
from nextspan.labelstudio import LabelStudio, LabelStudioError, TaskText, client_for, parse_config
from nextspan.labelstudio.api.backends import add_backend, remove_backend
from nextspan.labelstudio.api.connection import keep_version
from nextspan.labelstudio.api.prediction_index import retired_version
from nextspan.labelstudio.api.predictions import Predictions
from nextspan.runtime import pace
from nextspan.service.jobs import encode, erase, passage_project
from nextspan.service.jobs.notices import PASSAGES_SAVE
from nextspan.service.jobs.table import JOBS
from nextspan.service.store import Context, Project, TaskTable, recovery, schedule, studios
from nextspan.service.store.predictions import open_index
from nextspan.service.store.records import ProjectRecord, RoundState
from nextspan.settings import Settings

DEFAULT_URL = "http://127.0.0.1:9090"
_LOOKED_AT, _ENOUGH = 20, 20_000  # tasks, and characters of each
_LONGEST_OPEN = timedelta(days=1)  # for which a submitted task may stay on screen, to be updated


def connect(
    settings: Settings, project_id: int, url: str | None, llm_budget: int | None = None
) -> str:
    """Add the backend to a project, resume a paused one, or accept a collapsed tagger."""
    client, project = client_for(settings), studios.project_for(settings, project_id)
    remote = client.project(project_id)
    recovery.repair(project)
    url = (url or ProjectRecord.of(project).connection.url or DEFAULT_URL).strip().rstrip("/")
    params = {} if llm_budget is None else {"llm_budget": llm_budget}
    add_backend(client, project_id, url, settings.credentials, params)
    accepted = RoundState.of(project).collapsed
    if accepted or ProjectRecord.of(project).paused:
        with project.locked("round", wait=-1):
            record, state = ProjectRecord.of(project), RoundState.of(project)
            if record.paused:
                record.connection.held = {}
            if accepted:
                state.sound = {}
                state.notice("collapse", None)
            record.save(project)
            state.save(project)
    passages = Context(project, settings).passages
    if passages and not passages.record.deleted:
        connect_passages(project, passages.project, settings, url)
    if project.exists():
        schedule.ask(project)
    said = [
        f"Project {project_id} is connected to {url}." + " Its new tagger is accepted." * accepted
    ]
    if settings.llm_url and llm_budget is None:
        said.append(
            f"Its texts go to the LLM {settings.llm_model}, unless its extra params forbid that. "
            f"To send none: nextspan connect --project {project_id} --llm-budget 0"
        )
    if not passages and _has_long_tasks(client, remote):
        said.append(f"Its tasks are long. {PASSAGES_SAVE}")
        said.append(f"To begin: nextspan passages --project {project_id}")
    return "\n".join(said)


def connect_passages(documents: Project, passages: Project, settings: Settings, url: str) -> None:
    """Add the backend to a passage project, or resume it. One that was deleted is left."""
    try:
        client_for(settings).project(passages.id)
    except LabelStudioError as error:
        if error.status != 404:
            raise
        return
    add_backend(client_for(settings), passages.id, url, settings.credentials)
    with documents.locked("round", wait=-1):
        if (record := ProjectRecord.of(passages)).paused:
            record.connection.held = {}
            record.save(passages)
    schedule.ask(documents)


def _has_long_tasks(client: LabelStudio, project: Json) -> bool:
    """Judge a project by its first tasks."""
    config = parse_config(project["label_config"] or "")
    tasks = next(client.task_pages(project["id"], "id,data", size=_LOOKED_AT), [])
    read = (
        client.contents(project["id"], config, config.values_in(t["data"]), _ENOUGH) for t in tasks
    )
    texts = (TaskText(config, contents).text for contents in read if contents)
    return are_long([Document.from_text(text[:_ENOUGH]) for text in texts])


def disconnect(settings: Settings, project_id: int) -> str:
    """Undo our changes to a project. Running it again finishes one that was cut short."""
    project, said = connected(settings, project_id), []
    if not ProjectRecord.of(project).connection.titles:
        raise NextspanError(f"nextspan has no record of being connected to project {project_id}.")
    with project.locked("round", wait=-1):
        context = Context(project, settings)
        if context.passages and passage_project.attach_passages(context):
            said += _undo(context.passages.project, context.client)
            said.append("It keeps its passages and their annotations.")
        said += _undo(project, context.client) if not (said and context.record.deleted) else []
    reload = "Reload any open page of the project, or it looks for the model and says Not Found."
    return "\n".join([*said, reload, still_stored(project_id)])


def _undo(project: Project, client: LabelStudio) -> list[str]:
    record, state, project_id = ProjectRecord.of(project), RoundState.of(project), project.id
    remote = client.project(project_id)
    if remote["created_at"] != record.created:
        raise NextspanError(f"Project {project_id} is not the one that nextspan served.")
    connection = record.connection
    remove_backend(client, project_id, connection.backend, connection.url)
    record.paused, record.notices = "Paused, because it was disconnected.", {}
    record.save(project)
    with open_index(project) as index:
        finished = _finished_before(project, client.now - _LONGEST_OPEN)
        progress = partial(tqdm, desc="Emptying our predictions", **pace())
        predictions = Predictions(client, project_id, index)
        left = predictions.withdraw(connection.titles, finished, progress)
        emptied = len(index.rows)
    notes = connection.give_back(client, remote)
    record.save(project)
    encode.discard(project)
    project.db.write("queue_preview", {})
    state.queue, state.open, state.drawn, state.signature = [], [], [], ""
    state.save(project)
    outcome = "is disconnected, and has" if notes else "has its earlier settings back, and"
    return [
        f"Project {project_id} {outcome} none of our spans.",
        *notes,
        *(f"{n} predictions of version {v!r} are not ours, and stay." for v, n in left.items()),
        *[
            f"{emptied:,} of our predictions are emptied and not deleted, under the version "
            f"{retired_version(connection.title)!r}, so that Submit works on a task that is "
            "open. `nextspan forget` deletes them."
        ]
        * bool(emptied),
    ]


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
        for each in reversed(Context(project, settings).projects):
            if each.project is project or each.record.documents_project == project_id:
                remains += _delete_emptied(each.project, each.record, settings)
                erase.everything(each.project, settings)
    said = f"{settings.data_dir} no longer holds project {project_id}'s texts, labels or taggers."
    return "\n".join([said, *remains])


def _finished_before(project: Project, time: datetime) -> set[int]:
    return {
        task.id
        for task in TaskTable.of(project).tasks.values()
        if (saved := [each.updated for each in task.annotations if not each.skip])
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
            remote = (client := client_for(settings)).project(project.id)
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
    recovery.repair(project := studios.project_for(settings, project_id))
    if not project.exists() or (with_config and not ProjectRecord.of(project).xml):
        raise NextspanError(
            f"{settings.data_dir} has no record of project {project_id}. Connect it first, and "
            "run this with the NEXTSPAN_DATA_DIR of `nextspan serve`."
        )
    return project
