"""The routes. None of them trusts a body for more than a project's id, and `/predict` its texts."""

import contextlib
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from typing import Any

from flask import Flask, Response, redirect, request
from prometheus_client import CONTENT_TYPE_LATEST
from werkzeug import Response as BaseResponse
from werkzeug.exceptions import BadRequest, NotFound, RequestEntityTooLarge

from nextspan import __version__
from nextspan.core import Json, NextspanError, files
from nextspan.labelstudio import parse_config
from nextspan.labelstudio.api.ordering import LAST_PLACE
from nextspan.labelstudio.api.prediction_index import live_version, off_version
from nextspan.labelstudio.results.annotations import is_our_region, least_score, listed
from nextspan.labelstudio.results.signature import signed
from nextspan.service.store import Project, ProjectRecord, RoundState, main_project, schedule
from nextspan.service.store.database import BusyDatabaseError, DamagedDatabaseError
from nextspan.service.store.studios import store_for
from nextspan.service.web import dashboard, metrics
from nextspan.service.web.actions import add_actions
from nextspan.service.web.commands import Commands, new_process
from nextspan.service.web.guards import body, guard, project_id, refusal
from nextspan.service.web.import_pause import Imports
from nextspan.service.web.interactive import Screens
from nextspan.service.web.predictor import Predictor, passed_on
from nextspan.service.web.status import status
from nextspan.settings import Settings


def create_app(
    settings: Settings,
    trouble: Callable[[], str | None] = lambda: None,
    new_executor: Callable[[], Executor] = new_process,
) -> Flask:
    app = Flask(__name__, static_folder=None)
    commands = Commands(new_executor)
    guard(app, settings)
    store = partial(store_for, settings)
    predictor = Predictor(settings)
    imports = Imports()
    placeholder = store().placeholder
    screens = Screens(settings, predictor)
    last_setup = dict[int, str]()
    last_version = dict[int, str]()

    def known(id: int) -> Project:
        project = store().project(project_id(id))
        if not project.exists():
            raise NotFound(f"Project {id} is not connected. Run: nextspan connect --project {id}")
        return main_project(project)

    def status_of(project: Project) -> Json:
        return status(project, settings, trouble()) | {"predicting": predictor.progress(project.id)}

    def wake(project: Project, *, force: bool = False) -> None:
        with contextlib.suppress(OSError):  # on a full disk, the next poll does it
            schedule.ask(project, force=force)

    @app.get("/health")
    def health() -> Json:
        return {"status": "UP", "model_class": "nextspan"}

    @app.get("/versions")
    def versions() -> Json:
        return {"versions": [], "nextspan": __version__}

    @app.post("/setup")
    def setup() -> Json:
        # Label Studio calls this before every next task.
        payload = body()
        project = store().project(project_id(payload.get("project")))
        seen = files.digest(
            payload.get("project"), payload.get("schema"), payload.get("extra_params")
        )
        if last_setup.get(project.id) != seen:
            last_setup[project.id] = seen
            wake(project)
        chosen = settings.for_project(payload.get("extra_params"))
        if "schema" in payload:
            parse_config(_xml(payload["schema"]), chosen.labels_tag)
        try:
            # Label Studio gives up after 3 s, and the vacuum of a large database takes longer.
            record = ProjectRecord.of(project, wait=1 if project.id in last_version else 120)
            last_version[project.id] = record.version or placeholder
            if record.connection.backend is None:
                wake(project)
        except (BusyDatabaseError, DamagedDatabaseError):
            wake(project)
        return {"model_version": last_version.get(project.id, placeholder)}

    @app.post("/webhook")
    def webhook() -> Json:
        event = body()
        if event.get("action") == "TASKS_CREATED":
            with contextlib.suppress(OSError):
                imports.note(store(), event.get("tasks"))
        if event.get("project") is not None:
            project = store().project(project_id(event["project"]))
            wake(project, force=event.get("action") == "START_TRAINING")
        else:
            for project in store().projects():  # an event with no payload names none
                wake(project)
        return {"status": "ok"}

    @app.post("/fit")
    def fit() -> tuple[Json, int]:
        wake(store().project(project_id(body().get("project"))), force=True)
        return {"status": "accepted"}, 202

    @app.post("/predict")
    def predict() -> Json:
        payload = body()
        project = store().project(project_id(payload.get("project")))
        tasks = payload.get("tasks")
        if not isinstance(tasks, list) or not all(isinstance(task, dict) for task in tasks):
            raise BadRequest('"tasks" should be a list of objects.')
        record = ProjectRecord.of(project)
        main = main_project(project)
        # The config of a project that we made may have hidden tags, which are not to be filled.
        xml = (main.id == project.id and _xml(payload.get("label_config"))) or record.xml
        config = record.history.config(xml, record.chosen.get("labels_tag")) if xml else None
        values = [config.values_in(task.get("data")) for task in tasks] if config else []
        if values and min(sum(map(len, value)) for value in values) > settings.max_task_characters:
            limit = f"{settings.max_task_characters} characters (NEXTSPAN_MAX_TASK_CHARACTERS)"
            raise RequestEntityTooLarge(f"The task is longer than {limit}.")
        state = RoundState.of(main)
        prefills = record.settings.allows.prefills
        drawn = _drawn(payload.get("params"))
        if drawn is not None:
            is_random = any(task.get("id") in state.drawn for task in tasks)  # and so gets no help
            # Repeats would land in text that the person does not read.
            is_visit = any(period.until is None for period in record.served_elsewhere)
            if not config or not prefills or is_random or is_visit:
                return {"results": [{"result": []} for _ in tasks]}
            marked = partial(
                screens.answer, project.id, config, context=drawn, has_tagger=bool(state.models)
            )
            return {"results": [{"result": marked(*e)} for e in zip(tasks, values, strict=True)]}
        if not config or not record.connection.titles:
            return {"results": [[] for _ in tasks]}
        version = (live_version if prefills else off_version)(record.connection.title)
        # Label Studio stores every answer. One task may be about to be shown, and then needs one.
        asked = [n for n, task in enumerate(tasks) if len(tasks) == 1 or not _has(task, version)]
        by_task = dict.fromkeys(asked)
        if prefills and state.models:
            texts = [(values[n], tasks[n].get("predictions"), _id_of(tasks[n])) for n in asked]
            by_task = dict(zip(asked, predictor.predict(project.id, config, texts), strict=True))
        for n in (n for n in asked if by_task[n] is None and tasks[n].get("id") not in state.drawn):
            by_task[n] = passed_on(tasks[n], config, record, state)
        results = [_prediction(by_task.get(n), version) for n in range(len(tasks))]
        is_asked_again = len(tasks) == 1 and _has(tasks[0], version)
        if is_asked_again and state.queue and record.version == record.connection.title:
            # Label Studio asks at every reload until it finds the queue's version, and stores each
            # answer as another tab.
            results = [_behind_the_queue(results[0], record.version)]
        return {"results": results}

    @app.get("/api/projects/<int:id>")
    def project_status(id: int) -> Json:
        return status_of(known(id))

    @app.get("/")
    def index() -> Response:
        return dashboard.index_page(store(), status_of)

    @app.get("/projects/<int:id>")
    def project_page(id: int) -> Response:
        view = request.args.get("view", "overview")
        if view not in dashboard.VIEWS:
            raise NotFound(f"The views are: {', '.join(dashboard.VIEWS)}.")
        project = known(id)
        last_change = commands.outcome(project.id)
        return dashboard.project_page(project, status_of(project), settings, view, last_change)

    add_actions(app, settings, known, commands)

    @app.get("/projects")
    @app.get("/projects/")
    @app.get("/projects/<int:id>/")
    def nearby(id: int | None = None) -> BaseResponse:
        # Relative, since a proxy may serve us under a path.
        return redirect(f"../{id}" if id else "../" if request.path.endswith("/") else "./")

    @app.errorhandler(NotFound)
    def missing(error: NotFound) -> Response:
        if "text/html" in request.headers.get("Accept", "") and "/api/" not in request.path:
            return dashboard.missing_page(error.description, request.path)
        return refusal(404, error.description)

    @app.get("/metrics")
    def project_metrics() -> Response:
        return Response(metrics.exposition(store()), content_type=CONTENT_TYPE_LATEST)

    return app


def _xml(value: Any) -> str:
    if not isinstance(value, str | None):
        raise NextspanError("The labelling config should be text.")
    return value or ""


def _drawn(params: Any) -> Json | None:
    """The context of an interactive call. Whatever we answer to one is saved as a person's work."""
    context = params.get("context") if isinstance(params, dict) else None
    return (context if isinstance(context, dict) else {}) if context else None


def _id_of(task: Json) -> int | None:
    return task["id"] if type(task.get("id")) is int else None


def _has(task: Json, version: str) -> bool:
    return any(
        prediction.get("model_version") == version for prediction in listed(task.get("predictions"))
    )


def _prediction(result: list[Json] | None, version: str) -> Json | list[Json]:
    if result is None:
        return []
    is_unmarked = result and not any(map(is_our_region, result))
    score = signed(0.5) if is_unmarked else least_score(result)
    return {"result": result, "score": score, "model_version": version}


def _behind_the_queue(prediction: Json | list[Json], version: str) -> Json | list[Json]:
    if not isinstance(prediction, dict):
        return prediction
    return prediction | {"model_version": version, "score": signed(LAST_PLACE)}
