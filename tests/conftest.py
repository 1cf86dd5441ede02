import os
from pathlib import Path

import pytest
from hypothesis import settings

from nextspan import runtime

runtime.set_environment()
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def studio(tmp_path_factory):
    """The one Label Studio. It blocks 127.0.0.2, as a stock one blocks every local address."""
    from nextspan.demo.studio import free_port, label_studio

    folder = Path(os.environ.get("TEST_STUDIO_FOLDER") or tmp_path_factory.mktemp("studio"))
    program = Path(os.environ["LABEL_STUDIO_PROGRAM"])
    chosen = {"USER_ADDITIONAL_BANNED_SUBNETS": "169.254.0.0/16,127.0.0.2/32"}
    chosen["EXPERIMENTAL_FEATURES"] = "true"  # the Data Manager's further actions
    with label_studio(program, folder, free_port(), settings=chosen) as running:
        yield running


@pytest.fixture(scope="session")
def browser():
    from tests.support.browser import chromium

    with chromium() as running:
        yield running


@pytest.fixture(scope="session")
def cache_dir(tmp_path_factory):
    """Shared, so that the sample is encoded once."""
    return tmp_path_factory.mktemp("data") / "cache"
