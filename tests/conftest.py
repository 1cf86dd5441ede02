import pytest
from hypothesis import settings

from nextspan import runtime

runtime.set_environment()
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The longest test begins at once, so that it does not end the run alone."""
    items.sort(key=lambda item: "the_papers_system" not in item.name)


@pytest.fixture(scope="session")
def browser():
    from tests.support.browser import chromium

    with chromium() as running:
        yield running


@pytest.fixture(scope="session")
def cache_dir(tmp_path_factory):
    """Shared, so that the sample is encoded once."""
    return tmp_path_factory.mktemp("data") / "cache"
