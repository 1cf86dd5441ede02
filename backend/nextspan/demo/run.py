"""`nextspan demo`: Label Studio and nextspan on this machine, with a project to label."""

import contextlib
import os
import shlex
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import requests
from filelock import FileLock, Timeout
from tqdm import tqdm

from nextspan.core import Document, files
from nextspan.core.network import proxies_for
from nextspan.core.passages.cutting import are_long
from nextspan.demo import browser, installing, studio
from nextspan.encoders.encoding import Encoding
from nextspan.errors import NextspanError
from nextspan.importing import content, projects
from nextspan.labelstudio.api.backends import add_backend
from nextspan.labelstudio.api.client import LabelStudio
from nextspan.service.commands.passages import passage_project_of
from nextspan.settings import Settings

_VARIABLES = "variables.sh"
_WAITING = "{desc} ({elapsed})"
_PASSAGES = "The texts are long, so you get their doubtful passages. The whole texts are at {}\n"


class Options(NamedTuple):
    folder: Path
    program: Path | None  # Label Studio's; none to install it
    ports: tuple[int | None, int | None]  # Label Studio's and the dashboard's; none for any
    opens_browser: bool


def demo(plan: content.DemoProject, options: Options) -> None:
    """Run the demo until it is stopped."""
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    try:
        _run(plan, options)
    except KeyboardInterrupt:
        _say("\nStopped.")
    except Timeout:
        raise NextspanError("The demo is running already.") from None


def _run(plan: content.DemoProject, options: Options) -> None:
    folder = options.folder
    settings = Settings.from_environment()
    with contextlib.ExitStack() as stack:
        stack.enter_context(FileLock(folder / "lock", timeout=0))
        for port in filter(None, options.ports):
            if studio.free_port(port) != port:
                raise NextspanError(f"Port {port} is taken. Choose another, or leave it to us.")
        program = options.program or installing.installed()
        if not program:
            with waiting("Installing Label Studio, about 1 GB, only this once") as tick:
                program = installing.install(tick)
        texts = [str(task["data"]["text"]) for task in plan.tasks]
        if encoding := (method := settings.for_texts(texts)).spec.encoding:
            _say(about_encoder(encoding, method.languages))
            encoding.load()
        with waiting("Starting Label Studio, a minute at first") as tick:
            port = options.ports[0] or studio.free_port(8080)
            data = folder / "label-studio"
            studio_settings = studio.demo_settings(data)
            started = studio.label_studio(
                program, data, port, settings=studio_settings, waiting=tick
            )
            login = stack.enter_context(started)
        client = LabelStudio(login.url, login.token)
        _write_variables(folder, login)
        _say(f"Opening the project, with {len(plan.tasks):,} texts")
        project = projects.open_project(client, plan, folder / projects.REGISTER)
        port = options.ports[1] or studio.free_port(9090)
        url = f"http://127.0.0.1:{port}"
        environment = {
            **os.environ,
            **dict.fromkeys(("REDIS_URL", "BASIC_AUTH_USER", "BASIC_AUTH_PASS"), ""),
            "LABEL_STUDIO_URL": login.url,
            "LABEL_STUDIO_API_KEY": login.token,
            "NEXTSPAN_DATA_DIR": str(folder / "nextspan"),
        }
        command = [sys.executable, "-m", "nextspan", "serve", "--port", str(port)]
        with waiting("Connecting nextspan, and ranking") as tick:
            log = folder / "nextspan.log"
            backend = stack.enter_context(studio.running(command, environment, log, url, tick))
            servers = {"Label Studio": login.server, "nextspan": backend}
            add_backend(client, project, url, None)
            served = project
            some = [Document.from_text(text) for text in texts[:: len(texts) // 50 + 1]]
            if settings.allows.orders and are_long(some):
                served = passage_project_of(_settings_of(settings, login, folder), project)
            while check_running(servers) and not has_started(f"{url}/api/projects/{project}"):
                tick()
                time.sleep(0.5)
        documents_url = f"{login.url}/projects/{project}/data"
        about_passages = _PASSAGES.format(documents_url) if served != project else ""
        _say(
            f'\nOpen {login.url}/projects/{served}/data and press "Label All Tasks".\n'
            f"  Email:     {login.user}\n  Password:  {login.password}\n"
            f"  Dashboard: {url}/projects/{project}\n\n{about_draws(settings)}"
            f"{about_llm(settings)}"
            f"{about_passages}"
            f"A second person on this machine signs up at {login.url}/user/signup, so that their "
            "work is told from yours.\n"
            f"{about_commands(folder, project)}"
            f"Ctrl-C stops the demo. Your labels are kept in {folder}."
        )
        if options.opens_browser:
            browser.open_logged_in(login, f"/projects/{served}/data?labeling=1#all")
        while check_running(servers):
            time.sleep(0.5)


def _settings_of(settings: Settings, login: studio.Studio, folder: Path) -> Settings:
    """The settings under which the demo's backend runs."""
    return settings.model_copy(
        update={
            "label_studio_url": login.url,
            "label_studio_api_key": login.token,
            "data_dir": folder / "nextspan",
            "basic_auth_user": None,
            "basic_auth_pass": None,
        }
    )


def _write_variables(folder: Path, login: studio.Studio) -> None:
    """Write the variables that nextspan's other commands need, for a shell to read."""
    variables = {
        "LABEL_STUDIO_URL": login.url,
        "LABEL_STUDIO_API_KEY": login.token,
        "NEXTSPAN_DATA_DIR": str(folder.absolute() / "nextspan"),
    }
    (path := folder / _VARIABLES).touch(mode=0o600)
    lines = (f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
    files.write_text(path, lines)


def about_commands(folder: Path, project: int) -> str:
    program = shlex.join([sys.executable, "-m", "nextspan"])
    return (
        "To run another command on this project, such as export, doctor or disconnect:\n"
        f"  . {shlex.quote(str(folder.absolute() / _VARIABLES))}\n"
        f"  {program} export --project {project} --out export --all\n"
    )


def about_encoder(encoding: Encoding, languages: str | None) -> str:
    named = f"{encoding.encoder}, for texts in {languages}"
    if encoding.is_downloaded:
        return f"Loading {named}"
    return f"Downloading {named}: {encoding.download_size() / 1e6:,.0f} MB, only this once"


def about_draws(settings: Settings) -> str:
    if not (settings.random_share and settings.allows.orders):
        return ""
    every = round(1 / settings.random_share)
    return (
        f"About one task in {'ten' if every == 10 else every} comes without spans. It is drawn at "
        "random to score the tagger, and people tend to accept what they are shown.\n"
    )


def about_llm(settings: Settings) -> str:
    if not settings.llm_url or not settings.llm_budget or not settings.allows.writes:
        return ""
    return f"Up to {settings.llm_budget:,} texts are sent to the LLM {settings.llm_model}.\n"


def check_running(servers: Mapping[str, studio.Server | None]) -> bool:
    for name, server in servers.items():
        if server and server.process.poll() is not None:
            raise NextspanError(
                f"{name} stopped; see {server.log}. Your labels are kept. Run the demo again."
            )
    return True


@contextlib.contextmanager
def waiting(what: str) -> Iterator[Callable[[], object]]:
    """Show that a step is under way: a running clock in a terminal, or one line in a log."""
    with tqdm(desc=what, bar_format=_WAITING, disable=None) as bar:
        if bar.disable:
            _say(what)
        yield bar.update


def _say(text: str) -> None:
    tqdm.write(text)
    sys.stdout.flush()


def has_started(route: str) -> bool:
    status = requests.get(route, timeout=10, proxies=proxies_for(route)).json()
    if status["state"] == "failed":
        raise NextspanError(status["error"])
    is_ranked = bool(status["round"]) and "labelled" in (status["passages"] or status)
    # A long document is read in the background, and has no passage until then.
    is_ranked &= not (status["passages"] and not status["queue"] and status["state"] == "working")
    return bool(is_ranked or status["state"] == "paused")
