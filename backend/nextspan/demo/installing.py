"""Installing Label Studio in an environment of its own, since its pins conflict with ours."""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import platformdirs
from filelock import FileLock

from nextspan.errors import NextspanError

VERSION = "1.23.2"


def installed() -> Path | None:
    """Label Studio's program, if an earlier demo has installed it and its Python is still there."""
    folder = _folder()
    is_whole = (folder / ".installed").exists() and (folder / "bin" / "python").exists()
    return folder / "bin" / "label-studio" if is_whole else None


def install(tick: Callable[[], object]) -> Path:
    folder = _folder()
    log = _folder().with_name("label-studio-install.log")
    # Debian's Python cannot put pip into a new environment, so ours installs there.
    pip = [sys.executable, "-m", "pip", "--python", str(folder / "bin" / "python")]
    commands = (
        [sys.executable, "-m", "venv", "--clear", "--without-pip", str(folder)],
        [*pip, "install", f"label-studio=={VERSION}"],
    )
    with FileLock(folder.with_name("label-studio.lock")):
        for command in () if installed() else commands:
            with log.open("wb") as output:
                process = subprocess.Popen(command, stdout=output, stderr=output)
            try:
                while process.poll() is None:
                    tick()
                    time.sleep(0.2)
            finally:
                process.kill()
            if process.returncode:
                end = "\n".join(log.read_text("utf-8", "replace").splitlines()[-8:])
                raise NextspanError(f"Label Studio could not be installed. {log} ends:\n{end}")
        (folder / ".installed").touch()
    return folder / "bin" / "label-studio"


def _folder() -> Path:
    return platformdirs.user_cache_path("nextspan") / f"label-studio-{VERSION}"
