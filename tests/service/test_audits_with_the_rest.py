"""Audits beside passages, changes to the config, redactions and losses."""

import shutil
from unittest import mock

import pytest

from nextspan.labelstudio import LabelStudio
from nextspan.service.commands.connect import disconnect, forget
from nextspan.service.commands.passages import stop_passages
from nextspan.service.commands.rename import rename
from tests.support.audits import ServedWithAudits, few_features, true_result  # noqa: F401
from tests.support.datasets import EXAMPLES, paragraphs
from tests.support.passages import peoples_words
from tests.support.studio import CONFIG, region

TEXT = "Ann met Bob in Zqxville on a day that was long and wet"


@pytest.fixture
def served(tmp_path):
    """Its ninth task lacks Bob, whom the audit has found."""
    served = ServedWithAudits(tmp_path, EXAMPLES[1:9], 8)
    served.studio.annotate(served.studio.add({"text": TEXT}), [region(0, 3, "Person")])
    served.settle()
    served.draw_audit(9)
    reading = [region(0, 3, "Person"), region(8, 11, "Person")]
    served.read_audit(lambda copy: true_result(copy) or reading)
    served.settle_differences()
    return served


def words(served):
    return peoples_words(served.corpus()[9])


BOTH = [("Ann", "Person"), ("Bob", "Person")]


def test_passages_are_audited_and_their_readings_outlast_a_return_to_documents(tmp_path):
    served = ServedWithAudits(tmp_path, paragraphs(12, 10))
    served.start()
    served.label_next(40, keeps=lambda task: True)
    before = served.true_f1()
    served.draw_audit(30)
    assert all(
        task["data"]["context_before"] or task["data"]["context_after"] for task in served.unread()
    )
    assert served.read_audit()["labelled"] > 40
    corpus = served.settle_differences()["corpus"]
    assert before + 3 < served.true_f1() and corpus["low"] <= served.true_f1() <= corpus["high"]
    waiting = {
        served.passages.tasks[row["task"]]["data"]["text"] for row in served.passages.order()[:20]
    }
    assert not waiting & {task["data"]["text"] for task in served.audit.tasks.values()}

    labelled = list(map(peoples_words, served.corpus().values()))
    stop_passages(served.settings, 1)
    served.settle("review")
    assert list(map(peoples_words, served.corpus().values())) == labelled


def test_a_ruling_outlasts_a_rename(served):
    served.configure(CONFIG.replace("Person", "Human"))
    served.settle()
    rename(served.settings, 1, "Person", ["Human"], drop=False)
    served.settle("review")
    assert words(served) == [("Ann", "Human"), ("Bob", "Human")] and not served.buttons("ruled")
    assert "Human" in served.audit.project["label_config"]


def test_a_second_reading_gives_the_spans_of_a_later_label(tmp_path):
    served = ServedWithAudits(tmp_path)
    served.studio.annotate(served.studio.add({"text": TEXT}), [region(0, 3, "Person")])
    served.settle()
    served.configure(CONFIG.replace("</Labels>", '<Label value="Town"/></Labels>'))
    served.settle()
    served.draw_audit(1)
    served.read_audit(lambda copy: [region(0, 3, "Person"), region(15, 23, "Town")])
    line = served.corpus()[1]
    assert peoples_words(line) == [("Ann", "Person"), ("Zqxville", "Town")]
    assert line["by"] == "people" and "unknown_labels" not in line


def test_a_redacted_word_leaves_us_and_the_copy_that_holds_it_is_named(served):
    served.studio.edit(9, text=TEXT.replace("Zqxville", "XXXXXXXX"))
    status = served.settle("review")
    copy = next(id for id, task in served.audit.tasks.items() if task["data"]["source_task"] == 9)
    assert words(served) == BOTH
    assert f"In the audit project, task #{copy} may still hold words" in str(status["warnings"])
    exported = b"".join(path.read_bytes() for path in served.export()[1].glob("*.*"))
    assert b"Zqxville" not in served.stored() + exported


def test_an_unread_copy_of_a_deleted_task_is_deleted(tmp_path):
    served = ServedWithAudits(tmp_path, EXAMPLES[:4], 4)
    served.settle()
    served.draw_audit(4)
    del served.studio.tasks[2]
    served.settle()
    assert sorted(task["data"]["source_task"] for task in served.unread()) == [1, 3, 4]
    assert served.status()["audit"]["items"] == 3


def test_the_readings_of_a_deleted_audit_project_count_and_are_put_back(served):
    del served.studio.projects[2]
    assert "was deleted" in str(served.settle("review")["warnings"]) and words(served) == BOTH
    served.label(served.add(EXAMPLES[20]))
    served.draw_audit(1)
    assert served.status()["audit"] == {"project": 3, "items": 10, "read": 9}
    assert words(served) == BOTH and served.status()["warnings"] == []


def test_the_audit_is_found_again_when_the_data_folder_is_lost(served):
    shutil.rmtree(served.project.store.folder)
    served.restart()
    assert served.settle("review")["audit"] == {"project": 2, "items": 9, "read": 9}
    assert len(served.buttons("ruled")) == 2


def test_an_audit_that_is_cut_short_makes_one_project(tmp_path):
    served = ServedWithAudits(tmp_path, EXAMPLES[:6], 6)
    served.settle()
    create = LabelStudio.create_project

    def and_stop(*arguments):
        create(*arguments)
        raise KeyboardInterrupt

    with (
        mock.patch.object(LabelStudio, "create_project", and_stop),
        pytest.raises(KeyboardInterrupt),
    ):
        served.draw_audit(3)
    served.draw_audit(3)
    assert list(served.studio.projects) == [1, 2] and len(served.audit.tasks) == 3


def test_forgetting_a_project_forgets_its_audit(served):
    disconnect(served.settings, 1)
    assert any(method == "DELETE" and "webhooks" in path for method, path, _ in served.studio.calls)
    forget(served.settings, 1)
    assert b"Zqxville" not in served.stored() and len(served.audit.tasks) == 9
