import contextlib

import pytest

from nextspan.labelstudio.client import LabelStudioError
from tests.support.backend import Backend
from tests.support.studio import Person, Project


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
def new_project(studio):
    made = []

    def create(*arguments, **settings):
        made.append(Project(studio, *arguments, **settings))
        return made[-1]

    yield create
    for project in made:
        with contextlib.suppress(LabelStudioError):
            project.delete()


@pytest.fixture(scope="session")
def ann(studio):
    return Person(studio)


@pytest.fixture(scope="session")
def bob(studio):
    return Person(studio)
