"""The routes behind the dashboard's buttons, forms and downloads."""

import base64
import contextlib
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from flask import Flask, Response, send_file
from werkzeug.exceptions import BadRequest, NotFound

from nextspan.core import Json, NextspanError
from nextspan.models.export import TAGGER, save_tagger
from nextspan.service.commands.concepts import replace_concepts
from nextspan.service.commands.passages import make_passage_project
from nextspan.service.commands.rename import rename
from nextspan.service.commands.terms import replace_terms
from nextspan.service.jobs import corpus_export
from nextspan.service.store import Context, Project, ProjectRecord, RoundState, rulings, schedule
from nextspan.service.store.sample import MOST_ASKED, Sample
from nextspan.service.web.guards import body, require_json
from nextspan.settings import ProjectSettings, Settings

Action = Callable[[Project, Json, Settings], str]  # it returns what it did, in words


def add_actions(app: Flask, settings: Settings, known: Callable[[int], Project]) -> None:
    @app.post(f"/projects/<int:id>/<any({','.join(_ACTIONS)}):name>")
    def act(id: int, name: str) -> tuple[Json, int]:
        require_json()
        message = _ACTIONS[name](known(id), body(), settings)
        is_later = name in ("draws", "corpus")
        status = "accepted" if is_later else "dismissed" if name == "dismissed" else "ok"
        return {"status": status, "message": message}, 202 if is_later else 200

    @app.get("/projects/<int:id>/corpus.zip")
    def corpus(id: int) -> Response:
        return _attachment(_prepared(known(id)), f"corpus-{id}.zip")

    @app.get("/projects/<int:id>/corpus/<name>")
    def corpus_file(id: int, name: str) -> Response:
        if name not in corpus_export.FILES:
            raise NotFound(f"The corpus has these files: {', '.join(corpus_export.FILES)}.")
        with zipfile.ZipFile(_prepared(known(id))) as archive:
            if name not in archive.namelist():
                raise NotFound("That download is of an earlier version. Prepare it again.")
            return _attachment(archive.open(name), name)

    @app.get("/projects/<int:id>/tagger.zip")
    def tagger(id: int) -> Response:
        context = Context(known(id), settings)
        record = context.record
        if not (found := context.best_tagger()):
            raise NotFound("There is no tagger yet. Label a task first.")
        if context.state.labels_version != record.labels_version:
            raise NotFound("The tagger is learning the new labels. Try again in a moment.")
        with tempfile.TemporaryDirectory() as folder:
            save_tagger(found, Path(folder), record.how_to_read)
            archive = shutil.make_archive(f"{folder}/zip", "zip", folder, TAGGER)
            return _attachment(Path(archive).open("rb"), f"tagger-{id}.zip")


def _attachment(file: Path | IO[bytes], name: str) -> Response:
    return send_file(file, as_attachment=True, download_name=name, max_age=0)


def _prepared(project: Project) -> Path:
    if not project.download.exists():
        raise NotFound("The corpus is not prepared yet. Ask for it on the project's dashboard.")
    return project.download


def _target(project: Project, given: Json, _: Settings) -> str:
    try:
        f1 = ProjectSettings().overridden(target_f1=given.get("f1")).target_f1
    except NextspanError:
        raise BadRequest("The target should be an F1 up to 100, such as 95.") from None
    rulings.set_target(project, f1)
    schedule.ask(project, "review")
    return f"The target is F1 {f1:g}." if f1 else "The project has no target now."


def _item(project: Project, given: Json) -> Json:
    for item in project.db.read("review").get("items", []):
        if item["task"] == given.get("task"):
            return item
    raise NotFound('"task" should be the id of a task in the review list.')


def _dismissed(project: Project, given: Json, _: Settings) -> str:
    item = _item(project, given)
    rulings.dismiss(project, item["task"], str(given.get("key", item["key"]))[:40])
    schedule.ask(project, "review")  # which lists further items
    return f"Task #{item['task']} is dismissed."


def _settled(project: Project, given: Json, _: Settings) -> str:
    item, who = _item(project, given), str(given.get("annotator"))
    if who not in item.get("annotations", {}):
        raise BadRequest('"annotator" should be one of several who labelled that task.')
    if given.get("key", item["key"]) != item["key"]:
        raise BadRequest("Someone has changed that task's labels meanwhile. Look at it again.")
    rulings.settle(project, item["task"], (item["annotations"][who], who))
    schedule.ask(project)
    return f"Task #{item['task']} is settled."


def _reopened(project: Project, given: Json, _: Settings) -> str:
    if type(task := given.get("task")) is not int:
        raise BadRequest('"task" should be the id of a task that was settled or dismissed.')
    rulings.dismiss(project, task, None)
    rulings.settle(project, task, None)
    for kind in ("round", "review"):
        schedule.ask(project, kind)
    return f"Task #{task} is open again."


def _draws(project: Project, given: Json, _: Settings) -> str:
    if type(count := given.get("tasks")) is not int or not 0 < count <= MOST_ASKED:
        raise BadRequest(f'"tasks" should be a number from 1 to {MOST_ASKED}.')
    if not ProjectRecord.of(project).connection.orders:
        raise BadRequest("nextspan does not set this project's order, so it cannot draw tasks.")
    Sample.ask(project, count)
    schedule.ask(project, force=True)
    return f"The next {count} tasks are drawn at random, and come without spans."


def _corpus(project: Project, *_: object) -> str:
    if not RoundState.of(project).models:
        raise BadRequest("There is no tagger yet. Label a task first.")
    schedule.ask(project, "corpus")
    return "The corpus is being prepared."


def _renamed(project: Project, given: Json, settings: Settings) -> str:
    new = [*map(str, given["new"])] if isinstance(given.get("new"), list) else []
    if (drop := bool(given.get("drop"))) == bool(new):
        raise BadRequest("Tick either what the label has become, or that it is dropped.")
    return rename(settings, project.id, str(given.get("old")), new, drop=drop)


def _with_a_file(replace: Callable[[Settings, int, Path, str], str]) -> Action:
    def action(project: Project, given: Json, settings: Settings) -> str:
        with _uploaded(given.get("file")) as path:
            return replace(settings, project.id, path, str(given.get("encoding") or "utf-8"))

    return action


@contextlib.contextmanager
def _uploaded(file: object) -> Iterator[Path]:
    """A request's file on disk, under its own name. With none it is empty, which removes a list."""
    given = file if isinstance(file, dict) else {}
    name = re.sub(r"[^\w .-]", "_", str(given.get("name", "")))[-60:].strip(" .") or "upload.csv"
    with tempfile.TemporaryDirectory() as folder:
        try:
            (path := Path(folder, name)).write_bytes(base64.b64decode(given.get("content", "")))
        except (TypeError, ValueError):
            raise BadRequest('The file\'s "content" should be in Base64.') from None
        try:
            yield path
        except NextspanError as error:
            said = str(error).replace(f"{folder}/", "").replace("--encoding", "the encoding")
            raise BadRequest(said) from None


_ACTIONS: dict[str, Action] = {
    "target": _target,
    "dismissed": _dismissed,
    "settled": _settled,
    "reopened": _reopened,
    "draws": _draws,
    "corpus": _corpus,
    "renamed": _renamed,
    "terms": _with_a_file(replace_terms),
    "concepts": _with_a_file(replace_concepts),
    "passages": lambda project, _, settings: make_passage_project(settings, project.id),
}
