"""Idle time makes the tagger stronger, and no project's work holds up another's."""

import pytest

from nextspan.core import Counts, Example, Labels
from nextspan.service.context import Context
from nextspan.service.jobs import encode, strengthen
from nextspan.service.store import schedule
from nextspan.service.workers import meanwhile
from nextspan.settings import Method
from tests.support.audits import ServedWithAudits
from tests.support.datasets import EXAMPLES, paragraphs
from tests.support.scoring import f1_of
from tests.support.standin import Served, lines_of
from tests.support.waiting import until


def idle(served):
    while schedule.markers_of(served.project).is_pending("strengthen"):
        served.run("strengthen")
    return served.settle("review")


@pytest.mark.slow
def test_the_stronger_tagger_takes_over_only_if_it_is_no_worse(tmp_path, monkeypatch):
    served = ServedWithAudits(tmp_path, EXAMPLES[:100], 3, tagger="dense")
    served.settle("review", "refresh")
    assert idle(served)["tagger"] == "dense", "three tasks cannot tell"
    scores, measured, real = iter([9, 8, 9, 9]), [], strengthen._cross_validated

    def scored(*given):
        measured.append(real(*given).f1)
        return Counts(next(scores), 10, 10)

    monkeypatch.setattr(strengthen, "_cross_validated", scored)
    for last, tagger in ((40, "dense"), (41, "dense"), (60, "deep")):
        for id in (id for id in range(1, last + 1) if not served.studio.tasks[id]["annotations"]):
            served.label(id)
        served.settle()
        assert (status := idle(served))["tagger"] == tagger
    assert len(measured) == 4 and min(measured) > 70
    tagger = Context(served.project, served.settings).best_tagger()
    assert tagger.spec.encoding.layers == "deep" and status["corpus"]["round"] == status["round"]
    status = served.audit_without_a_slip(30)
    lines = lines_of(served.export()[1] / "corpus.jsonl")
    true = f1_of([each.spans for each in EXAMPLES[:100]], [line["spans"] for line in lines])
    assert abs(status["corpus"]["f1"] - true) < 3


@pytest.mark.parametrize("settings", [{"tagger": "quick"}, {"languages": "de"}, {"encoder": "x"}])
def test_only_the_default_english_tagger_has_a_stronger_one(settings):
    assert Method().stronger.tagger == "deep" and Method(**settings).stronger is None


@pytest.mark.slow
def test_a_long_text_is_encoded_in_turns_and_its_progress_shows(tmp_path, monkeypatch):
    monkeypatch.setattr(encode, "_TURN_SECONDS", 0)
    (long,) = paragraphs(1, 200)
    served = Served(tmp_path, [Example(long.document, Labels())], tagger="quick")
    served.run("round")
    progress = [served.status()["encoded"]["tokens"]]
    while schedule.backlog(served.project):
        served.run("encode")
        progress.append(served.status()["encoded"]["tokens"])
    assert progress[0] == 0 and len(progress) > 3 and progress == sorted(progress)
    assert served.settle()["queue"] == [1]
    cache = Context(served.project, served.settings).cache()
    whole = cache.encoding.vectors([long.document]).matrix()
    assert abs(cache.vectors([long.document]).matrix() - whole).mean() < 0.02


def test_other_rounds_run_while_label_studio_is_slow_to_answer(tmp_path, monkeypatch):
    monkeypatch.setattr(meanwhile, "_PATIENCE_SECONDS", 0)
    served = Served(tmp_path, EXAMPLES[:5])
    schedule.ask(served.project)
    with meanwhile.other_rounds(served.settings):
        until(lambda: served.status()["round"])
    assert served.studio.order()
