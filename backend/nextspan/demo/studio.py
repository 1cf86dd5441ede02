"""Starts Label Studio on this machine, for the demo, the tests and the benchmarks."""

import contextlib
import os
import re
import secrets
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from urllib.request import getproxies

import requests

from nextspan.core import NextspanError, files
from nextspan.core.network import proxies_for

USER = "demo@example.com"
_SETTINGS = {
    # Lets it call a local backend, and still keeps it from link-local addresses.
    "USE_DEFAULT_BANNED_SUBNETS": "false",
    "USER_ADDITIONAL_BANNED_SUBNETS": "169.254.0.0/16",
    "COLLECT_ANALYTICS": "false",
    "LATEST_VERSION_CHECK": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    "PYTHONUNBUFFERED": "1",
}
# Label Studio reads its database and its storage from variables of many names. The user's own
# server may be set up in this shell, so only these are passed on.
_PASSED_ON = re.compile(
    r"PATH|HOME|USER|LOGNAME|LANG|LC_\w+|TZ|TMPDIR|(DY)?LD_LIBRARY_PATH"
    r"|SSL_CERT_\w+|REQUESTS_CA_BUNDLE|(?i:(https?|all)_proxy)"
)
_SETTINGS_MODULE = Path(__file__).with_name("studio_settings.py.txt")


class Server(NamedTuple):
    process: subprocess.Popen[Any]
    log: Path


class Studio(NamedTuple):
    url: str
    user: str
    password: str
    token: str
    server: Server | None = None


@contextlib.contextmanager
def label_studio(
    program: Path,
    folder: Path,
    port: int,
    *,
    settings: Mapping[str, str] | None = None,
    waiting: Callable[[], object] = lambda: None,
) -> Iterator[Studio]:
    """Run Label Studio during the block. Its login is made once, and kept with its data."""
    folder = folder.absolute()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = folder / "login.json"
    if not path.exists():
        sizes = {"password": 6, "token": 20, "key": 32}
        files.write_json(path, {name: secrets.token_hex(size) for name, size in sizes.items()})
    login = files.read_json(path)
    studio = Studio(f"http://127.0.0.1:{port}", USER, login["password"], login["token"])
    environment = {
        **{name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name)},
        "no_proxy": ",".join(filter(None, [getproxies().get("no"), "127.0.0.1", "localhost"])),
        **_SETTINGS,
        **dict.fromkeys(("XDG_CONFIG_HOME", "XDG_DATA_HOME"), str(folder / "xdg")),
        "SECRET_KEY": login["key"],
        "LABEL_STUDIO_BASE_DATA_DIR": str(folder),
        "LABEL_STUDIO_USERNAME": studio.user,
        "LABEL_STUDIO_PASSWORD": studio.password,
        "LABEL_STUDIO_USER_TOKEN": studio.token,
        "LABEL_STUDIO_ENABLE_LEGACY_API_TOKEN": "true",
        **(settings or {}),
    }
    place = ["--internal-host", "127.0.0.1", "--port", str(port), "--host", studio.url]
    command = [str(program), "start", "--no-browser", *place]
    with running(command, environment, folder / "server.log", studio.url, waiting) as server:
        yield studio._replace(server=server)


def demo_settings(folder: Path) -> dict[str, str]:
    """Settings for `label_studio` under which imports lose nothing, and links give our order."""
    files.make_private(folder)
    (modules := folder.absolute() / "settings").mkdir(exist_ok=True)
    shutil.copyfile(_SETTINGS_MODULE, modules / "nextspan_demo.py")
    return {"DJANGO_SETTINGS_MODULE": "nextspan_demo", "PYTHONPATH": str(modules)}


@contextlib.contextmanager
def running(
    command: list[str],
    environment: Mapping[str, str],
    log: Path,
    url: str,
    waiting: Callable[[], object] = lambda: None,
) -> Iterator[Server]:
    """Start a server, wait for its `/health`, and kill it when the block ends."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        while not is_up(url):
            if process.poll() is not None:
                end = "\n".join(log.read_text("utf-8", "replace").splitlines()[-5:])
                raise NextspanError(f"The server stopped as it started. {log} ends:\n{end}")
            waiting()
            time.sleep(0.2)
        yield Server(process, log)
    finally:
        process.kill()
        process.wait()


def is_up(url: str) -> bool:
    try:
        return requests.get(f"{url}/health", timeout=2, proxies=proxies_for(url)).ok
    except requests.RequestException:
        return False


def free_port(wanted: int = 0) -> int:
    """The wanted port, or any free one if that is taken."""
    try:
        with socket.create_server(("127.0.0.1", wanted)) as probe:
            return int(probe.getsockname()[1])
    except OSError:
        return free_port()
