"""The two long-running commands: `serve` and `worker`."""

import contextlib
import logging
import os
import signal
import tempfile
import threading
from ipaddress import ip_address

from waitress.server import create_server

from nextspan.core import NextspanError, files
from nextspan.labelstudio import client_for
from nextspan.service.store import Project, Store, outcomes, schedule, studios
from nextspan.service.web.routes import create_app
from nextspan.service.workers import queues, supervisor
from nextspan.settings import Settings
from nextspan.supervision.llm.answers import Answers

log = logging.getLogger(__name__)


def serve(settings: Settings, host: str, port: int) -> None:
    if not settings.credentials and not _is_loopback(host):
        raise NextspanError(
            f"Anyone who can reach {host}:{port} could read your tasks. To listen beyond this "
            "machine, set BASIC_AUTH_USER and BASIC_AUTH_PASS, and connect with them."
        )
    store = _prepare(settings)
    dispatcher = queues.Dispatcher(settings) if settings.redis_url else None
    app = create_app(settings, lambda: dispatcher.trouble if dispatcher else None)
    try:
        # Waiting on `/predict` costs a thread, and `/health` must always find one free.
        server = create_server(
            app,
            host=host,
            port=port,
            threads=48,
            ident="nextspan",
            clear_untrusted_proxy_headers=False,  # X-Forwarded-Host tells our own pages' origin
        )
    except (OSError, ValueError) as error:
        raise NextspanError(
            f"Cannot listen on {host}:{port} ({error}). Choose another --host or --port."
        ) from None
    for project in store.projects():
        _start_anew(project)
    if dispatcher:
        dispatcher.start()
    else:
        supervisor.supervise(supervisor.work_from_store, settings)
    log.info("Listening on http://%s:%d", host, port)
    server.run()


def work(settings: Settings) -> None:
    if not settings.redis_url:
        raise NextspanError("A worker needs REDIS_URL. Without Redis, `serve` runs its own worker.")
    queues.open_redis(settings)
    with _prepare(settings).attended():
        supervisor.supervise(queues.work_from_redis, settings)
        threading.Event().wait()


def _prepare(settings: Settings) -> Store:
    client_for(settings)
    try:
        (store := studios.store_for(settings)).make_private()
        tempfile.TemporaryFile(dir=settings.data_dir).close()
        schedule.wake_workers(store)
        with contextlib.suppress(NextspanError):  # the first job asks again, and reports it
            store = studios.identify(settings, register=True)
    except OSError as error:
        raise NextspanError(
            f"Cannot write to {settings.data_dir} ({error.strerror}). Check NEXTSPAN_DATA_DIR."
        ) from None
    for stop in (signal.SIGINT, signal.SIGTERM):
        # Every write is atomic, so there is nothing to finish. Children follow.
        signal.signal(stop, lambda *_: os._exit(0))
    return store


def _start_anew(project: Project) -> None:
    """Clear a project's failures and ask for a round. A stop itself often makes a job fail."""
    with contextlib.suppress(NextspanError):  # the project's status names a file that is too new
        for kind in outcomes.of(project):
            with outcomes.editing(project, kind) as outcome:
                outcome.failures = 0
    with contextlib.suppress(NextspanError), project.locked("llm") as held:
        if held and (answers := Answers.load(project.llm_answers)).refused:
            answers.refused = {}  # the model or its context may be another now
            answers.save(project.llm_answers)
    files.remove_abandoned(project.folder)
    schedule.rest(project, "round", 0)
    schedule.ask(project)


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
