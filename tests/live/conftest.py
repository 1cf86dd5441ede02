import contextlib
import fcntl
import json
import os
from pathlib import Path

import pytest

from nextspan.demo.studio import Studio, free_port, label_studio
from tests.support.backend import Backend
from tests.support.studio import Person, Project


@contextlib.contextmanager
def locked(path, how=fcntl.LOCK_EX):
    with path.open("w") as file:
        fcntl.flock(file, how)
        yield


@pytest.fixture(scope="session")
def common(tmp_path_factory, worker_id):
    """A folder that all of pytest's workers share."""
    own = tmp_path_factory.getbasetemp()
    return own if worker_id == "master" else own.parent


@pytest.fixture(scope="session")
def studio(common):
    """The one Label Studio. It blocks 127.0.0.2, as a stock one blocks every local address.

    The first worker to need it starts it, and stops it when the others are done with it.
    """
    chosen = {
        "USER_ADDITIONAL_BANNED_SUBNETS": "169.254.0.0/16,127.0.0.2/32",
        "EXPERIMENTAL_FEATURES": "true",  # the Data Manager's further actions
    }
    folder = Path(os.environ.get("TEST_STUDIO_FOLDER") or common / "studio")
    program, login = Path(os.environ["LABEL_STUDIO_PROGRAM"]), common / "studio.json"
    with contextlib.ExitStack() as stack:
        with locked(common / "starting"):
            if login.exists():
                stack.enter_context(locked(common / "guests", fcntl.LOCK_SH))
            else:
                running = stack.enter_context(
                    label_studio(program, folder, free_port(), settings=chosen)
                )
                login.write_text(json.dumps(running[:4]))
                stack.callback(_see_guests_out, common)
        yield Studio(*json.loads(login.read_text()))


def _see_guests_out(common):
    with locked(common / "starting"), locked(common / "guests"):
        (common / "studio.json").unlink()


@pytest.fixture(autouse=True)
def turn(request, common):
    """A test marked `alone` changes Label Studio for everyone, as deleting in bulk does."""
    alone = request.node.get_closest_marker("alone")
    with locked(common / "turn", fcntl.LOCK_EX if alone else fcntl.LOCK_SH):
        yield


@pytest.fixture(scope="session")
def backend(studio, tmp_path_factory):
    """One backend for many projects. It never polls, and draws no task at random."""
    settings = {"NEXTSPAN_POLL_SECONDS": 3600, "NEXTSPAN_AUDIT_SHARE": 0}
    with Backend(studio, tmp_path_factory.mktemp("backend"), **settings) as running:
        yield running


@pytest.fixture
def own_backend(studio, tmp_path):
    """Starts a backend that a test may break."""
    with contextlib.ExitStack() as stack:

        def start(**settings):
            settings = {"NEXTSPAN_AUDIT_SHARE": 0, **settings}
            return stack.enter_context(Backend(studio, tmp_path, **settings))

        yield start


@pytest.fixture
def importing(common):
    """A lock for imports: on SQLite, each numbers its own tasks."""
    return lambda: locked(common / "importing")


@pytest.fixture
def new_project(studio, importing):
    """Projects are left behind: deleting one turns off Label Studio's signals for everyone."""

    def create(*arguments, **settings):
        with importing():
            return Project(studio, *arguments, **settings)

    return create


@pytest.fixture(scope="session")
def ann(studio):
    return Person(studio)


@pytest.fixture(scope="session")
def bob(studio):
    return Person(studio)
