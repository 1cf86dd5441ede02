"""The long-running commands: `serve`, `serve --tagger` and `worker`."""

import contextlib
import logging
import os
import signal
import tempfile
import threading
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from flask import Flask
from waitress.server import create_server

from nextspan.core import NextspanError, files
from nextspan.inference.loaded import LoadedTagger
from nextspan.labelstudio import client_for
from nextspan.labelstudio.api.client import LabelStudioError
from nextspan.service.store import Project, Store, outcomes, schedule, studios
from nextspan.service.web import tagging
from nextspan.service.web.routes import create_app
from nextspan.service.workers import queues, supervisor
from nextspan.settings import Settings
from nextspan.supervision.llm.answers import Answers

log = logging.getLogger(__name__)


def serve(settings: Settings, host: str, port: int) -> None:
    _check_password(settings, host, port, "read your tasks")
    store = _prepare(settings)
    dispatcher = queues.Dispatcher(settings) if settings.redis_url else None
    app = create_app(settings, lambda: dispatcher.trouble if dispatcher else None)
    server = _listening(app, host, port)
    for project in store.projects():
        _start_anew(project, settings)
    if dispatcher:
        dispatcher.start()
    else:
        supervisor.supervise(supervisor.work_from_store, settings)
    log.info("Listening on http://%s:%d", host, port)
    server.run()


def serve_tagger(settings: Settings, folder: Path, host: str, port: int) -> None:
    _check_password(settings, host, port, "use your tagger")
    loaded = LoadedTagger(folder)
    # A body is kept until a thread is free, so one that is far too large is not even read.
    most_bytes = int(2e6 * settings.max_request_mb)
    app = tagging.create_app(settings, loaded)
    # Clients keep idle connections open, and those must not shut out `/health`.
    connections = {"connection_limit": 800, "channel_timeout": 30, "asyncore_use_poll": True}
    server = _listening(app, host, port, max_request_body_size=most_bytes, **connections)
    loaded.load_encoder()
    _exit_on_signals()
    log.info("Tagging at http://%s:%d/tag", host, port)
    server.run()


def work(settings: Settings) -> None:
    if not settings.redis_url:
        raise NextspanError("A worker needs REDIS_URL. Without Redis, `serve` runs its own worker.")
    queues.open_redis(settings)
    with _prepare(settings).attended():
        supervisor.supervise(queues.work_from_redis, settings)
        threading.Event().wait()


def _prepare(settings: Settings) -> Store:
    _check_token(settings)
    try:
        (store := studios.store_for(settings)).make_private()
        tempfile.TemporaryFile(dir=settings.data_dir).close()
        _check_owner(store)
        schedule.wake_workers(store)
        with contextlib.suppress(NextspanError):  # the first job asks again, and reports it
            store = studios.identify(settings, register=True)
    except OSError as error:
        raise NextspanError(
            f"Cannot write to {settings.data_dir} ({error.strerror}). Check NEXTSPAN_DATA_DIR."
        ) from None
    _exit_on_signals()
    return store


def _exit_on_signals() -> None:
    for stop in (signal.SIGINT, signal.SIGTERM):
        # Every write is atomic, so there is nothing to finish. Children follow.
        signal.signal(stop, lambda *_: os._exit(0))


def _check_password(settings: Settings, host: str, port: int, danger: str) -> None:
    if not settings.credentials and not _is_loopback(host):
        raise NextspanError(
            f"Anyone who can reach {host}:{port} could {danger}. To listen beyond this "
            "machine, set BASIC_AUTH_USER and BASIC_AUTH_PASS, and connect with them."
        )


def _listening(app: Flask, host: str, port: int, **limits: Any) -> Any:
    try:
        # Waiting for a tagger costs a thread, and `/health` must always find one free.
        return create_server(
            app,
            host=host,
            port=port,
            threads=48,
            ident="nextspan",
            clear_untrusted_proxy_headers=False,  # X-Forwarded-Host tells our own pages' origin
            **limits,
        )
    except (OSError, ValueError) as error:
        raise NextspanError(
            f"Cannot listen on {host}:{port} ({error}). Choose another --host or --port."
        ) from None


def _check_owner(store: Store) -> None:
    """Raise if the schedule is another user's. Only a file's owner may set its time."""
    if store.wake_up.exists() and os.geteuid() not in (0, owner := store.wake_up.stat().st_uid):
        raise NextspanError(
            f"{store.root} belongs to the user with id {owner}. Run `serve` and every worker under "
            "that id, on every machine."
        )


def _check_token(settings: Settings) -> None:
    """Raise if Label Studio refuses the token. If it does not answer yet, the jobs keep trying."""
    try:
        client_for(settings).get("/api/current-user/whoami")
    except LabelStudioError as error:
        if error.status == 401:
            raise


def _start_anew(project: Project, settings: Settings) -> None:
    """Clear a project's failures and ask for a round. A stop itself often makes a job fail."""
    with contextlib.suppress(NextspanError):  # the project's status names a file that is too new
        for kind in outcomes.of(project):
            with outcomes.editing(project, kind) as outcome:
                outcome.failures = 0
    with contextlib.suppress(NextspanError), project.locked("llm") as held:
        answers = Answers.load(project.llm_answers)
        if held and answers.reopen(settings.llm_version):  # the model or its context may be new
            answers.save(project.llm_answers)
    files.remove_abandoned(project.folder)
    schedule.rest(project, "round", 0)
    schedule.ask(project)


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
