"""What 6db513a stored opens whole.

It wrote `format-5/data` from 30 of the sample's sentences, with the `lexical` tagger, a renamed
label, a team, a ruling, a term list and an LLM's answers. `expected.json` is what it then answered
and exported, and what Label Studio held.
"""

import json
import shutil
from pathlib import Path

import pytest

from nextspan import migrations
from nextspan.service.context import Context
from nextspan.service.store import rulings
from tests.support.standin import lines_of
from tests.support.upgrading import upgraded

STORED = Path(__file__).with_name("format-5")
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.fixture
def data(tmp_path):
    return shutil.copytree(STORED / "data", tmp_path / "data")


def test_a_data_folder_goes_on_with_all_that_the_lead_said(data):
    served = upgraded(data, EXPECTED)
    assert served.status().items() >= EXPECTED["status"].items()
    served.settle("aggregate")
    assert lines_of(served.export()[1] / "labelled.jsonl") == EXPECTED["labelled"]
    context = Context(served.project, served.settings)
    assert context.method().terms == {"Town": ["Lima"]} and context.llm_answers.spent == 23


def test_a_ruling_holds_until_its_task_changes(data):
    served = upgraded(data, EXPECTED)
    (task,) = rulings.settled(served.project)

    def lapsed():
        served.settle()
        return Context(served.project, served.settings).load_data().answers.lapsed

    assert lapsed() == []
    served.studio.annotate(task, [], completed_by=3)
    assert lapsed() == [task]


def test_an_upgrade_that_is_cut_short_is_made_again(data, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(migrations, "states_of", killed)
        migrations.upgrade_data_folder(data)
    (ruling,) = rulings.settled(upgraded(data, EXPECTED).project).values()
    assert len(ruling.among) == 2
