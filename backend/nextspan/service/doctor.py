"""`nextspan doctor`: each part of the set-up in turn, with the remedy for what is wrong.

Label Studio is asked whether it reaches the backend, since only it can tell.
"""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from typing import NamedTuple

from redis import RedisError

from nextspan.active.llm_selection import llm_of
from nextspan.core import Json, NextspanError
from nextspan.labelstudio import parse_config
from nextspan.labelstudio.api import backends, connection
from nextspan.labelstudio.api.client import LabelStudio, LabelStudioError, client_for
from nextspan.service.commands.connect import DEFAULT_URL, still_stored
from nextspan.service.store import (
    Project,
    ProjectRecord,
    Store,
    main_project,
    outcomes,
    schedule,
    studios,
)
from nextspan.service.sync.attach import not_connected
from nextspan.service.web.status import status
from nextspan.service.workers import queues
from nextspan.service.workers.queues import NO_WORKER
from nextspan.settings import Method, Settings
from nextspan.supervision.llm.client import LLMError
from nextspan.supervision.llm.prompt import Prompt
from nextspan.supervision.llm.replies import read_reply

OK = "ok"
WARNING = "warning"
FAULT = "FAULT"
VERSIONS_TRIED = ("1.21", "1.23")
_LOW_DISK = 2e9
_NO_DISK = 5e7
_TRIAL = "Anna flew to Lima."


class Finding(NamedTuple):
    level: str
    subject: str
    message: str


def examine(project_id: int | None, read_settings: Callable[[], Settings]) -> Iterator[Finding]:
    try:
        settings = read_settings()
    except NextspanError as error:
        yield Finding(FAULT, "Settings", str(error))
        return
    yield (disk := _disk(settings))
    if settings.redis_url and disk.level != FAULT:
        yield from _guarded("Redis", lambda: _redis(settings))
    yield from _guarded("Encoder", lambda: _encoder(settings))
    yield from _guarded("LLM", lambda: _llm(settings))
    yield from _guarded("Label Studio", lambda: _label_studio(settings, project_id))


def _guarded(subject: str, check: Callable[[], Iterator[Finding]]) -> Iterator[Finding]:
    try:
        yield from check()
    except NextspanError as error:
        yield Finding(FAULT, subject, str(error))


def _disk(settings: Settings) -> Finding:
    folder = settings.data_dir
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        return Finding(FAULT, "Disk", f"Cannot write to {folder}. Check NEXTSPAN_DATA_DIR.")
    free = shutil.disk_usage(nearest).free
    level = FAULT if free < _NO_DISK else WARNING if free < _LOW_DISK else OK
    remedy = "" if level == OK else " Make room; its cache folder is safe to delete."
    return Finding(level, "Disk", f"{free / 1e9:.1f} GB are free for {folder}.{remedy}")


def _redis(settings: Settings) -> Iterator[Finding]:
    try:
        queues.open_redis(settings).ping()
    except RedisError as error:
        raise NextspanError(queues.unreachable(settings, error)) from None
    yield Finding(OK, "Redis", "It answers.")
    workers = Store(settings.data_dir).workers()
    yield Finding(OK if workers else FAULT, "Workers", f"{workers}." if workers else NO_WORKER)


def _encoder(method: Method) -> Iterator[Finding]:
    if encoding := method.spec.encoding:
        device = encoding.load().device
        yield Finding(OK, "Encoder", f"{encoding.encoder} loads, on the {device}.")


def _llm(settings: Settings) -> Iterator[Finding]:
    """Send one made-up sentence, which no budget counts."""
    llm = llm_of(settings)
    if not llm:
        if settings.llm_model or settings.llm_api_key:
            yield Finding(WARNING, "LLM", "None is called, because NEXTSPAN_LLM_URL is unset.")
        return
    prompt = Prompt({"Person": "", "Place": ""}, "", ())
    try:
        reply = llm.complete(prompt.messages(_TRIAL), prompt.schema)
    except LLMError as error:
        detail = error.detail and f" It says: {error.detail[:400]}"
        raise NextspanError(f"{error}{detail}") from None
    named = f"{llm.model} at {llm.host}"
    if read_reply(reply.content, _TRIAL, prompt.labels).spans:
        yield Finding(OK, "LLM", f"{named} finds the names in a sentence.")
    else:
        message = f"{named} answers, but finds no name in {_TRIAL!r}. Try a stronger model."
        yield Finding(WARNING, "LLM", message)


def _label_studio(settings: Settings, project_id: int | None) -> Iterator[Finding]:
    client = client_for(settings)
    client.get("/api/current-user/whoami")
    yield Finding(OK, "Label Studio", f"{client.url} accepts the token.")
    release = str(client.get("/api/version/").get("release"))
    running, oldest, newest = (
        [*map(int, re.findall(r"\d+", v)[:2])] for v in (release, *VERSIONS_TRIED)
    )
    tried = oldest <= running <= newest
    note = "" if tried else " nextspan was tried with {} to {}.".format(*VERSIONS_TRIED)
    yield Finding(OK if tried else WARNING, "Version", f"{release}.{note}")
    store = studios.identify(settings)
    projects = [store.project(project_id)] if project_id else store.projects()
    if not projects:
        any_project = next(client.projects("id"), None)
        if any_project and backends.is_blocked(client, any_project["id"], DEFAULT_URL):
            yield Finding(FAULT, "Label Studio", backends.BLOCKED)
        yield Finding(WARNING, "Projects", "None is connected. Run: nextspan connect --project ID")
    for project in dict(map(_to_examine, projects)).values():
        name = f"Project {project.id}"
        try:
            if not project_id and ProjectRecord.of(project).has_ended:
                if project.holds_texts():
                    yield Finding(OK, name, f"It is no longer served. {still_stored(project.id)}")
                continue
            for level, subject, message in _project(
                client, project, settings, named=bool(project_id)
            ):
                yield Finding(level, f"{name}, {subject}", message)
        except NextspanError as error:
            gone = isinstance(error, LabelStudioError) and error.status == 404 and not project_id
            yield Finding(WARNING if gone else FAULT, name, str(error))


def _to_examine(project: Project) -> tuple[int, Project]:
    """A project with its id. An audit project has no model, so its owner is examined instead."""
    owner = main_project(project)
    audit = ProjectRecord.of(owner).audit if owner is not project else None
    return (owner.id, owner) if audit and audit.project == project.id else (project.id, project)


def _project(
    client: LabelStudio, project: Project, settings: Settings, *, named: bool
) -> Iterator[Finding]:
    # The first round sets the project up, and so does the one after `connect` has resumed it.
    is_due = schedule.markers_of(project).is_pending("round")
    record = ProjectRecord.of(project)
    has_failed = outcomes.of(project).get("round", outcomes.Outcome()).failures
    is_new = is_due and not record.connection.held and not has_failed
    remote = client.project(project.id)
    again = f"Run: nextspan connect --project {project.id}"
    rows = client.get("/api/ml/", project=project.id)
    row = record.connection.find(rows, record.version) if record.version else None
    likely = (r for r in rows if backends.TITLE in f"{r['title']}{r['model_version']}".lower())
    row = row or next(likely, rows[0] if len(rows) == 1 and not record.version else None)
    if not row and record.connection.titles and not record.has_ended:
        yield Finding(FAULT if named else WARNING, "connection", not_connected(project.id, record))
        return
    chosen = settings.for_project(row and row["extra_params"])
    config = parse_config(remote["label_config"] or "", chosen.labels_tag)
    texts = " and ".join(f"${field.key}" for field in config.fields)
    yield Finding(OK, "config", f"{len(config.labels)} labels on {texts}.")
    if not row:
        is_blocked = backends.is_blocked(client, project.id, record.connection.url or DEFAULT_URL)
        remedy = backends.BLOCKED if is_blocked else again
        yield Finding(FAULT, "connection", f"nextspan is not connected. {remedy}")
        return
    url = row["url"].rstrip("/")
    if row["state"] == "CO":
        yield Finding(OK, "connection", f"Label Studio reaches {url}.")
    else:
        is_blocked = backends.is_blocked(client, project.id, url)
        yield Finding(FAULT, "connection", backends.BLOCKED if is_blocked else _unreached(row, url))
    yield _webhook(backends.webhooks(client, project.id, url), url, settings, again)
    chosen = chosen.overridden(
        languages=chosen.languages or record.next_languages or record.languages
    )
    if chosen.spec != settings.spec:
        yield from _encoder(chosen)
    if is_new:
        yield Finding(OK, "settings", "The next round sets the sampling and the model version.")
    if not is_new and chosen.allows.orders and remote["sampling"] != connection.UNCERTAINTY:
        cause = record.notices.get("refused") or f"{remote['sampling']} ignores our order. {again}"
        yield Finding(FAULT, "sampling", cause)
    if not is_new and chosen.allows.writes and remote["model_version"] != row["title"]:
        cause = (
            f"It is {remote['model_version']!r}, and only {row['title']!r} has our order and spans."
        )
        yield Finding(FAULT, "model version", f"{cause} {again}")
    if chosen.allows.prefills and not remote["show_collab_predictions"]:
        yield Finding(FAULT, "pre-labelling", f"It is off. {connection.NO_PRELABELLING}")
    if chosen.allows.prefills and (other := backends.overshadowed(row, rows)):
        yield Finding(FAULT, "other model", other)
    if project.exists():
        now = status(project, settings)
        if now["state"] == "failed":
            yield Finding(FAULT, "rounds", now["error"])
        else:
            yield Finding(OK, "rounds", f"{now['round']} published; {now['state']}.")
        yield from (Finding(WARNING, "rounds", warning) for warning in now["warnings"])


def _unreached(row: Json, url: str) -> str:
    detail = row["error_message"] or ""
    if "401" in detail:
        return "Label Studio lacks our BASIC_AUTH_USER and BASIC_AUTH_PASS. Run `nextspan connect`."
    if row["state"] == "ER":
        return f"{url} refuses the set-up call, or takes over 3 s: {detail[:400]}"
    return (
        f"Label Studio gets no answer from {url} within 1 s. Is `nextspan serve` running, and is "
        "that its address as Label Studio sees it? From a container, localhost is the container."
    )


def _webhook(hooks: list[Json], url: str, settings: Settings, again: str) -> Finding:
    late = f"so labels are noticed only every {settings.poll_seconds:g} s. {again}"
    active = [hook for hook in hooks if hook["is_active"]]
    if not active and (unfit := backends.unfit_for_webhooks(url)):
        return Finding(FAULT, "webhook", unfit)
    if not active:
        why = (
            "Changing a backend's URL leaves its webhook behind, and ML_BLOCK_LOCAL_IP=false alone"
        )
        cause = f"No active one points at the backend, {late}. {why} lets none be made."
        return Finding(FAULT, "webhook", f"{cause} If that is refused: {backends.BLOCKED}")
    signed = backends.basic_header(settings.credentials)
    if signed and all(hook["headers"].get("Authorization") != signed for hook in active):
        return Finding(FAULT, "webhook", f"It does not send our basic auth, {late}")
    return Finding(OK, "webhook", "Events are sent to the backend.")
