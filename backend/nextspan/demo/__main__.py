"""The demo's entry point, for the Makefile and for Compose. It is not a public command."""

import argparse
import contextlib
import logging
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import requests
from filelock import FileLock, Timeout
from tqdm import tqdm

from nextspan import runtime
from nextspan.core import Document
from nextspan.core.passages import are_long
from nextspan.demo import content, projects, studio
from nextspan.encoders.encoding import Encoding
from nextspan.errors import NextspanError
from nextspan.labelstudio.backends import add_backend
from nextspan.labelstudio.client import LabelStudio
from nextspan.settings import Settings

_WAITING = "{desc} ({elapsed})"
_PASSAGES = "The texts are long, so you get their doubtful passages. The whole texts are at {}\n"
_REGISTER = "projects.json"


def demo(program: Path, folder: Path, plan: content.DemoProject) -> None:
    settings = Settings.from_environment()
    with contextlib.ExitStack() as stack:
        stack.enter_context(FileLock(folder / "lock", timeout=0))
        texts = [str(task["data"]["text"]) for task in plan.tasks]
        if encoding := (method := settings.for_texts(texts)).spec.encoding:
            _say(about_encoder(encoding, method.languages))
            encoding.load()
        with waiting("Starting Label Studio, a minute at first") as tick:
            port, data = studio.free_port(8080), folder / "label-studio"
            safe = studio.safe_imports(data)
            started = studio.label_studio(program, data, port, settings=safe, waiting=tick)
            login = stack.enter_context(started)
        client = LabelStudio(login.url, login.token)
        _say(f"Opening the project, with {len(plan.tasks):,} texts")
        project = projects.open_project(client, plan, folder / _REGISTER)
        port = studio.free_port(9090)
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
            if are_long([Document.from_text(text) for text in texts[:: len(texts) // 50 + 1]]):
                served = (
                    passage_project(project, environment) if settings.allows.orders else project
                )
            while check_running(servers) and not has_started(f"{url}/api/projects/{project}"):
                tick()
                time.sleep(0.5)
        _say(
            f'\nOpen {login.url}/projects/{served}/data and press "Label All Tasks".\n'
            f"  Email:     {login.user}\n  Password:  {login.password}\n"
            f"  Dashboard: {url}/projects/{project}\n\n{about_draws(settings)}"
            f"{about_llm(settings)}"
            f"{_PASSAGES.format(f'{login.url}/projects/{project}/data') * (served != project)}"
            f"Ctrl-C stops the demo. Your labels are kept in {folder}."
        )
        while check_running(servers):
            time.sleep(0.5)


def passage_project(project: int, environment: Mapping[str, str]) -> int:
    """Run `nextspan passages`, and return the id that it prints."""
    command = [sys.executable, "-m", "nextspan", "passages", "--project", str(project)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode or not (found := re.search(r"project (\d+)", done.stdout)):
        raise NextspanError(done.stderr.strip().removeprefix("Error: "))
    return int(found[1])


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
    if not settings.llm_url:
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


def connect_sample(url: str) -> None:
    """Give a Label Studio that has no project yet the sample, connected to the backend there."""
    settings = Settings.from_environment()
    client = LabelStudio(settings.label_studio_url, settings.label_studio_api_key)
    if (done := settings.data_dir / "sample-connected").exists():
        return
    project = projects.open_project(client, content.sample(), settings.data_dir / _REGISTER)
    add_backend(client, project, url, settings.credentials)
    done.touch()
    _say(f"The sample is project {project}.")


def has_started(route: str) -> bool:
    status = requests.get(route, timeout=10).json()
    if status["state"] == "failed":
        raise NextspanError(status["error"])
    is_ranked = status["round"] and "labelled" in (status["passages"] or status)
    return bool(is_ranked or status["state"] == "paused")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--label-studio", type=Path, help="its program")
    parser.add_argument("--folder", type=Path, default=Path(".demo"))
    parser.add_argument("--texts", default="")
    parser.add_argument("--labels", default="")
    parser.add_argument("--field", default="")
    parser.add_argument("--encoding", default="")
    parser.add_argument("--connect-sample", metavar="URL")
    given = parser.parse_args()
    runtime.set_environment()
    logging.basicConfig(format="%(message)s")
    for stop in ("SIGINT", "SIGTERM", "SIGHUP"):
        signal.signal(getattr(signal, stop), signal.default_int_handler)
    try:
        if given.connect_sample:
            connect_sample(given.connect_sample)
        elif given.texts:
            path = Path(given.texts).expanduser()
            plan = content.own_texts(
                path, given.labels, given.encoding or "utf-8", given.field or None
            )
            demo(given.label_studio, given.folder, plan)
        elif given.labels or given.field:
            raise NextspanError("LABELS and FIELD go with TEXTS=file. The sample has its own.")
        else:
            demo(given.label_studio, given.folder, content.sample())
    except KeyboardInterrupt:
        _say("\nStopped.")
    except Timeout:
        sys.exit("Error: The demo is running already.")
    except NextspanError as error:
        sys.exit(re.sub(r"--(encoding|field)\b(?: (?=cp|utf))?", _as_variable, f"Error: {error}"))


def _as_variable(flag: re.Match[str]) -> str:
    return f"{flag[1].upper()}="


if __name__ == "__main__":
    main()
