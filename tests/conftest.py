import pytest
from hypothesis import settings

from nextspan import runtime

runtime.set_environment()
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Each of two workers starts on one half of this order, and the first to end helps the other.

    So the tests that need Label Studio to themselves come first, while the other worker needs
    none. Those that compile UMAP follow each other, and share that minute.
    """

    def place(item):
        if "live" in item.path.parts:
            return 1 if item.get_closest_marker("alone") else 2
        return 0 if item.get_closest_marker("umap") else 3

    items.sort(key=place)


@pytest.fixture(scope="session")
def running_browser():
    from tests.support.browser import chromium

    with chromium() as running:
        yield running


@pytest.fixture
def browser(running_browser):
    """Its pages are closed after the test, or they would go on polling."""
    yield running_browser
    for context in running_browser.contexts:
        context.close()


@pytest.fixture(scope="session")
def cache_dir(tmp_path_factory):
    """Shared, so that the sample is encoded once."""
    return tmp_path_factory.mktemp("data") / "cache"


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """A BERT of random weights, for tests that assert no F1."""
    import torch
    import transformers

    name, folder = "google-bert/bert-base-cased", tmp_path_factory.mktemp("tiny-encoder")
    sizes = {"hidden_size": 24, "intermediate_size": 24, "num_hidden_layers": 4}
    torch.manual_seed(0)
    config = transformers.AutoConfig.from_pretrained(name, **sizes)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(name).save_pretrained(folder)
    return folder
