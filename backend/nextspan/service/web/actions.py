"""The routes behind the dashboard's buttons, forms and downloads."""

import base64
import re
import shutil
import tempfile
import time
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO

from flask import Flask, Response, send_file
from werkzeug.exceptions import BadRequest, NotFound

from nextspan.core import Json, NextspanError
from nextspan.inference.outlook import Outlook
from nextspan.inference.thresholds import Thresholds
from nextspan.models.export import TAGGER, save_tagger
from nextspan.service.commands.audit import audit
from nextspan.service.commands.concepts import replace_concepts
from nextspan.service.commands.connect import set_prefills
from nextspan.service.commands.passages import make_passage_project, stop_passages
from nextspan.service.commands.rename import rename
from nextspan.service.commands.terms import replace_terms
from nextspan.service.context import Context
from nextspan.service.data.annotations import tasks_in_words
from nextspan.service.store import (
    Project,
    ProjectRecord,
    Review,
    RoundState,
    Rulings,
    schedule,
)
from nextspan.service.store.records import Sources
from nextspan.service.store.rulings import Choice
from nextspan.service.store.sample import MOST_ASKED, AskedDraws
from nextspan.service.web.commands import UNDER_WAY, Commands, ListCommand, with_file
from nextspan.service.web.guards import body, require_json
from nextspan.settings import ProjectSettings, Settings

Action = Callable[[Project, Json, Settings], str]  # it returns what it did, in words
Command = Callable[[Project, Json, Settings], Callable[[], str]]  # it returns the work to do


_LONGEST_KEY = 40
_MOST_PHRASES = 10  # of a label
_LONGEST_PHRASE = 400
_BLANK = b" \t\r\n\0\xef\xbb\xbf\xfe\xff"  # white space and byte order marks, also in UTF-16


def add_actions(
    app: Flask, settings: Settings, known: Callable[[int], Project], commands: Commands
) -> None:
    @app.post(f"/projects/<int:id>/<any({','.join([*_ACTIONS, *_COMMANDS])}):name>")
    def act(id: int, name: str) -> tuple[Json, int]:
        require_json()
        project = known(id)
        if name in _COMMANDS:
            message = commands.run(project.id, _COMMANDS[name](project, body(), settings))
        else:
            message = _ACTIONS[name](project, body(), settings)
        is_later = name in ("draws", "corpus") or message == UNDER_WAY
        status = "accepted" if is_later else "dismissed" if name == "dismissed" else "ok"
        return {"status": status, "message": message}, 202 if is_later else 200

    @app.get("/projects/<int:id>/corpus.zip")
    def corpus(id: int) -> Response:
        return _attachment(_prepared(known(id)), f"corpus-{id}.zip")

    @app.get("/projects/<int:id>/corpus/<name>")
    def corpus_file(id: int, name: str) -> Response:
        with zipfile.ZipFile(_prepared(known(id))) as archive:
            if name not in archive.namelist():
                raise NotFound(f"The corpus has these files: {', '.join(archive.namelist())}.")
            return _attachment(archive.open(name), name)

    @app.get("/projects/<int:id>/tagger.zip")
    def tagger(id: int) -> Response:
        context = Context(known(id), settings)
        record = context.record
        try:
            best = context.best_tagger()
        except NextspanError as error:
            raise NotFound(str(error)) from None
        if not best:
            raise NotFound("There is no tagger yet. Label a task first.")
        if context.state.labels_version != record.labels_version:
            raise NotFound("The tagger is learning the new labels. Try again in a moment.")
        with tempfile.TemporaryDirectory() as folder:
            save_tagger(best, Path(folder), record.how_to_read)
            review = Review.latest(context.project, record, context.state)
            target = Rulings.of(context.project).targets(record).recall
            undecided = sorted(review.held.keys() & record.history.removed_labels(record.config))
            Thresholds(review.recall_in_new_texts, target, undecided).write(Path(folder, TAGGER))
            texts = [task.text for task in context.table.tasks.values()]
            Outlook.of(texts, review.error_rates).write(Path(folder, TAGGER))
            archive = shutil.make_archive(f"{folder}/zip", "zip", folder, TAGGER)
            return _attachment(Path(archive).open("rb"), f"tagger-{id}.zip")


def _attachment(file: Path | IO[bytes], name: str) -> Response:
    return send_file(file, as_attachment=True, download_name=name, max_age=0)


def _prepared(project: Project) -> Path:
    if not project.download.exists():
        raise NotFound("The corpus is not prepared yet. Ask for it on the project's dashboard.")
    return project.download


def _target(project: Project, request_body: Json, _: Settings) -> str:
    """Set the target F1, the target recall, or both. One that is not named stays."""
    changes = {}
    try:
        if "recall" in request_body:
            recall = request_body["recall"]
            changes["recall"] = ProjectSettings().overridden(target_recall=recall).target_recall
    except NextspanError:
        raise BadRequest("The target should be a recall below 100, such as 99.") from None
    try:
        if "f1" in request_body or not changes:
            changes["f1"] = ProjectSettings().overridden(target_f1=request_body.get("f1")).target_f1
    except NextspanError:
        raise BadRequest("The target should be an F1 up to 100, such as 95.") from None
    record = ProjectRecord.of(project)
    with Rulings.editing(project) as rulings:
        targets = rulings.targets(record)._replace(**changes)
        rulings.set_targets(targets, record)
    schedule.ask(project, "review")
    if "recall" in changes:  # which changes the queue
        schedule.ask(project)
    return (
        f"The target is {targets.in_words()}." if any(targets) else "The project has no target now."
    )


def _entry(project: Project, request_body: Json) -> Json:
    """The review list's entry for the task that a request names."""
    review = Review.of(project)
    for entry in review.items or ():
        if review.task_id(entry["task"]) == request_body.get("task"):
            return entry
    raise NotFound('"task" should be the id of a task in the review list.')


def _dismissed(project: Project, request_body: Json, _: Settings) -> str:
    entry = _entry(project, request_body)
    with Rulings.editing(project) as rulings:
        rulings.dismissed.pop(entry["task"], None)
        rulings.dismissed[entry["task"]] = str(request_body.get("key", entry["key"]))[:_LONGEST_KEY]
    schedule.ask(project, "review")  # which lists further items
    return f"Task #{request_body['task']} is dismissed."


def _settled(project: Project, request_body: Json, _: Settings) -> str:
    entry = _entry(project, request_body)
    annotator = str(request_body.get("annotator"))
    among = entry.get("among", {})
    if len(among) < 2 or annotator not in among:
        raise BadRequest('"annotator" should be one of several who labelled that task.')
    if request_body.get("key", entry["key"]) != entry["key"]:
        raise BadRequest("Someone has changed that task's labels meanwhile. Look at it again.")
    with Rulings.editing(project) as rulings:
        rulings.settled.pop(entry["task"], None)
        rulings.settled[entry["task"]] = Choice(annotator, among)
    schedule.ask(project)
    return f"Task #{request_body['task']} is settled."


def _ruled(project: Project, request_body: Json, _: Settings) -> str:
    """Settle one place at which an audit's second reading differs from the first."""
    review = Review.of(project)
    asked = request_body.get("task"), request_body.get("key")
    listed = (e for e in review.differences or () if (review.task_id(e["task"]), e["key"]) == asked)
    entry = next(listed, None)
    if not entry:
        raise NotFound('"task" and "key" should name a difference that Review lists.')
    side = request_body.get("right")
    if side not in ("first", "second"):
        raise BadRequest('"right" should be "first" or "second".')
    with Rulings.editing(project) as rulings:
        of_item = rulings.differences.pop(entry["task"], {})
        rulings.differences[entry["task"]] = of_item | {entry["key"]: side == "second"}
    for kind in ("round", "review"):
        schedule.ask(project, kind)
    return f"The {side} reading stands there."


def _reopened(project: Project, request_body: Json, _: Settings) -> str:
    task = request_body.get("task")
    if type(task) is not int:
        raise BadRequest('"task" should be the id of a task that was settled or dismissed.')
    review = Review.of(project)
    with Rulings.editing(project) as rulings:
        for item in {*rulings.settled, *rulings.dismissed, *rulings.differences}:
            if review.task_id(item) == task:
                rulings.differences.pop(item, None)
                rulings.settled.pop(item, None)
                rulings.dismissed.pop(item, None)
    for kind in ("round", "review"):
        schedule.ask(project, kind)
    return f"Task #{task} is open again."


def _read(project: Project, request_body: Json, _: Settings) -> str:
    """Record that the people who submitted some documents read all of them, or take that back."""
    documents = request_body.get("documents")
    if not isinstance(documents, list) or not all(type(id) is int for id in documents):
        raise BadRequest('"documents" should be a list of the ids of tasks.')
    visited = Review.of(project).visited
    is_whole = request_body.get("whole", True) is not False
    with Rulings.editing(project) as rulings:
        for id in documents:
            if not is_whole:
                rulings.read_whole.pop(id, None)
            elif id in visited:
                rulings.read_whole[id] = [*{*rulings.read_whole.get(id, ()), *visited[id]}]
            elif id not in rulings.read_whole:
                raise BadRequest(f"Task #{id} was not submitted while passages were served.")
    schedule.ask(project)
    counts = "as labelled whole" if is_whole else "only where people changed something"
    return f"From now on, {tasks_in_words(documents)} will count {counts}."


def _draws(project: Project, request_body: Json, _: Settings) -> str:
    count = request_body.get("tasks")
    if type(count) is not int or not 0 < count <= MOST_ASKED:
        raise BadRequest(f'"tasks" should be a number from 1 to {MOST_ASKED}.')
    if not ProjectRecord.of(project).connection.orders:
        raise BadRequest("nextspan does not set this project's order, so it cannot draw tasks.")
    AskedDraws(count, time.time()).save(project)
    schedule.ask(project, force=True)
    return f"Up to {count} tasks are drawn at random. They come next, and without spans."


def _phrases(project: Project, request_body: Json, _: Settings) -> str:
    """Replace the phrases by which a label is hunted. They come as a list, or with semicolons."""
    record = ProjectRecord.of(project)
    label = request_body.get("label")
    if not record.xml or not isinstance(label, str) or label not in record.config.labels:
        raise BadRequest('"label" should be one of the project\'s labels.')
    listed = request_body.get("phrases")
    listed = listed.split(";") if isinstance(listed, str) else listed
    if not isinstance(listed, list) or not all(isinstance(phrase, str) for phrase in listed):
        raise BadRequest('"phrases" should be a list of texts.')
    phrases = [*dict.fromkeys(filter(None, map(str.strip, listed)))]
    if len(phrases) > _MOST_PHRASES or any(len(phrase) > _LONGEST_PHRASE for phrase in phrases):
        raise BadRequest(f"Give up to {_MOST_PHRASES} phrases of {_LONGEST_PHRASE} characters.")
    with Sources.editing(project) as sources:
        sources.phrases = sources.phrases_under(record.config) | {label: phrases}
        sources.config_of_phrases = record.history.version
    schedule.ask(project)
    if not phrases:
        return f"{label} is hunted by its name and its hint."
    return "Texts like that come next, until one has an example."


def _corpus(project: Project, *_: object) -> str:
    if not RoundState.of(project).models:
        raise BadRequest("There is no tagger yet. Label a task first.")
    schedule.ask(project, "corpus")
    return "The corpus is being prepared."


def _renamed(project: Project, request_body: Json, settings: Settings) -> Callable[[], str]:
    new = [*map(str, request_body["new"])] if isinstance(request_body.get("new"), list) else []
    drop = bool(request_body.get("drop"))
    if drop == bool(new):
        raise BadRequest("Tick either what the label has become, or that it is dropped.")
    return partial(rename, settings, project.id, str(request_body.get("old")), new, drop=drop)


def _upload(
    replace_list: ListCommand, project: Project, request_body: Json, settings: Settings
) -> Callable[[], str]:
    """The work of replacing a list by an uploaded file. Only `remove` takes a list away."""
    if request_body.get("remove") is True:
        return partial(with_file, replace_list, settings, project.id, "none.csv", b"", "utf-8")
    file = request_body.get("file")
    encoding = str(request_body.get("encoding") or "utf-8")
    if not isinstance(file, dict) or not isinstance(file.get("content"), str):
        raise BadRequest('"file" should be an object with a "name", and its "content" in Base64.')
    try:
        content = base64.b64decode("".join(file["content"].split()), validate=True)
    except ValueError:
        raise BadRequest('The file\'s "content" should be in Base64.') from None
    if not content.strip(_BLANK):
        raise BadRequest("The file is empty, so the list stays as it was.")
    name = re.sub(r"[^\w .-]", "_", str(file.get("name", "")))[-60:].strip(" .") or "upload.csv"
    return partial(with_file, replace_list, settings, project.id, name, content, encoding)


def _passages(project: Project, request_body: Json, settings: Settings) -> Callable[[], str]:
    command = stop_passages if request_body.get("stop") is True else make_passage_project
    return partial(command, settings, project.id)


def _audit(project: Project, request_body: Json, settings: Settings) -> Callable[[], str]:
    count = request_body.get("items")
    if count is not None and not str(count).isdecimal():
        raise BadRequest('"items" should be a whole number.')
    likeliest = request_body.get("likeliest") is True
    return partial(audit, settings, project.id, count and int(count), likeliest=likeliest)


def _prefills(project: Project, request_body: Json, settings: Settings) -> Callable[[], str]:
    if not isinstance(request_body.get("shown"), bool):
        raise BadRequest('"shown" should be true or false.')
    return partial(set_prefills, settings, project.id, is_shown=request_body["shown"])


_ACTIONS: dict[str, Action] = {
    "ruled": _ruled,
    "target": _target,
    "dismissed": _dismissed,
    "settled": _settled,
    "reopened": _reopened,
    "read": _read,
    "draws": _draws,
    "corpus": _corpus,
    "phrases": _phrases,
}
_COMMANDS: dict[str, Command] = {
    "renamed": _renamed,
    "terms": partial(_upload, replace_terms),
    "concepts": partial(_upload, replace_concepts),
    "passages": _passages,
    "audit": _audit,
    "prefills": _prefills,
}
