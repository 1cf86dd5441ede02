"""Run by the Makefile, and by Compose for its sample project. It is not a public command."""

import argparse
import contextlib
import os
import signal
import sys
import time
from pathlib import Path

import requests
from filelock import FileLock, Timeout
from tqdm import tqdm

from nextspan import runtime
from nextspan.demo import projects, studio
from nextspan.errors import NextspanError
from nextspan.labelstudio.backends import add_backend
from nextspan.labelstudio.client import LabelStudio
from nextspan.settings import Settings

_WAITING = "{desc} ({elapsed})"


def demo(program: Path, folder: Path, outline: projects.Outline) -> None:
    settings = Settings.from_environment()
    with contextlib.ExitStack() as stack:
        stack.enter_context(FileLock(folder / "lock", timeout=0))
        if encoding := settings.recipe.encoding:
            tqdm.write(f"Loading {encoding.encoder}, which is downloaded the first time")
            encoding.load()
        with tqdm(desc="Starting Label Studio, a minute at first", bar_format=_WAITING) as bar:
            port, data = studio.free_port(8080), folder / "label-studio"
            login = stack.enter_context(
                studio.label_studio(program, data, port, waiting=bar.update)
            )
        client = LabelStudio(login.url, login.token)
        project = projects.open_project(client, outline)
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
        with tqdm(desc="Connecting nextspan, and ranking", bar_format=_WAITING) as bar:
            log = folder / "nextspan.log"
            server = stack.enter_context(studio.running(command, environment, log, url, bar.update))
            add_backend(client, project, url, None)
            while not has_started(f"{url}/api/projects/{project}"):
                bar.update()
                time.sleep(0.5)
        tqdm.write(
            f'\nOpen {login.url}/projects/{project}/data and press "Label All Tasks".\n'
            f"  Email:     {login.user}\n  Password:  {login.password}\n"
            f"  Dashboard: {url}/projects/{project}\n\n"
            f"Ctrl-C stops the demo. Your labels are kept in {folder}."
        )
        sys.stdout.flush()
        server.wait()
        raise NextspanError(f"nextspan stopped; see {log}.")


def connect_sample(url: str) -> None:
    """Give a Label Studio that has no project yet the sample, connected to the backend there."""
    settings = Settings.from_environment()
    client = LabelStudio(settings.label_studio_url, settings.label_studio_api_key)
    if (done := settings.data_dir / "sample-connected").exists():
        return
    project = projects.open_project(client, projects.sample())
    add_backend(client, project, url, settings.credentials)
    done.touch()
    tqdm.write(f"The sample is project {project}.")


def has_started(route: str) -> bool:
    status = requests.get(route, timeout=10).json()
    if status["state"] == "failed":
        raise NextspanError(status["error"])
    return bool(status["round"] or status["state"] == "paused")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--label-studio", type=Path, help="its program")
    parser.add_argument("--folder", type=Path, default=Path(".demo"))
    parser.add_argument("--texts", default="")
    parser.add_argument("--labels", default="")
    parser.add_argument("--encoding", default="")
    parser.add_argument("--connect-sample", metavar="URL")
    given = parser.parse_args()
    runtime.set_environment()
    for stop in ("SIGINT", "SIGTERM", "SIGHUP"):
        signal.signal(getattr(signal, stop), signal.default_int_handler)
    try:
        if given.connect_sample:
            connect_sample(given.connect_sample)
        elif given.texts:
            path = Path(given.texts).expanduser()
            outline = projects.own_texts(path, given.labels, given.encoding or "utf-8")
            demo(given.label_studio, given.folder, outline)
        elif given.labels:
            raise NextspanError("LABELS goes with TEXTS=file. The sample has its own labels.")
        else:
            demo(given.label_studio, given.folder, projects.sample())
    except KeyboardInterrupt:
        tqdm.write("\nStopped.")
    except Timeout:
        sys.exit("Error: The demo is running already.")
    except NextspanError as error:
        sys.exit(f"Error: {error}".replace("--encoding", "ENCODING"))


if __name__ == "__main__":
    main()
