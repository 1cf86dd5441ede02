"""A project with an LLM, on stand-ins for it and for Label Studio."""

import contextlib

import pytest

from nextspan.core import NextspanError
from nextspan.service.store import Sample, schedule
from nextspan.service.workers import runner
from nextspan.settings import Settings
from nextspan.supervision.llm.answers import key_of
from tests.support.datasets import EXAMPLES, paragraphs
from tests.support.llm import KEY, StandInLLM
from tests.support.passages import ServedInPassages
from tests.support.standin import Served, lines_of
from tests.support.studio import CONFIG, spans_in

GOLD = {each.document.text: each.spans for each in EXAMPLES}


@pytest.fixture
def llm():
    with StandInLLM(dict(GOLD)) as running:
        yield running


def settled(served):
    served.settle()
    while schedule.markers_of(served.project).is_pending("llm"):
        served.run("llm")
        served.settle()
    return served.status()


def label_next(served, count):
    for _ in range(count):
        served.label(served.studio.order()[0]["task"])
        status = settled(served)
    return status


def with_dense(tmp_path, cache_dir, llm, examples=EXAMPLES, **settings):
    served = Served(tmp_path, examples, tagger="dense", **llm.settings | settings)
    cache_dir.mkdir(exist_ok=True)
    served.settings.cache_dir.rmdir()
    served.settings.cache_dir.symlink_to(cache_dir)
    return served


@pytest.mark.slow
def test_with_no_label_the_tagger_learns_what_the_llm_was_not_asked(tmp_path, cache_dir, llm):
    served = with_dense(tmp_path, cache_dir, llm, llm_budget=100, audit_share=0.5)
    status = settled(served)
    held = served.project.db.read("llm_plan")["held_in_queue"]
    sent = 80 + len(held)  # four fifths of the budget teach, and then come the queue's first tasks
    assert status["llm"]["requests"] == len({*llm.answered}) == len(llm.answered) == sent
    assert status["llm"]["tokens"] == {"read": 100 * sent, "written": 10 * sent}
    assert held and not status["warnings"]
    assert {row["model_version"] for row in served.studio.rows()} == {"nextspan"}
    _, out = served.export()
    rest = [each for each in lines_of(out / "corpus.jsonl") if each["text"] not in llm.answered]
    given = {(e["text"], s["start"], s["end"], s["label"]) for e in rest for s in e["spans"]}
    wanted = {(e["text"], *span[:3]) for e in rest for span in GOLD[e["text"]]}
    assert 2 * len(given & wanted) / (len(given) + len(wanted)) > 0.8
    assert {each["by"] for each in lines_of(out / "corpus.jsonl")} == {"model"}

    first = served.studio.order()[: len(held)]
    assert {served.gold[row["task"]].document.text for row in first} == {*llm.answered[80:]}
    assert all(len(row["result"]) == len(served.gold[row["task"]].spans) for row in first)

    served.restart()
    status = label_next(served, 4)
    scoring = len(Sample.of(served.project).drawn)  # the most that were sent after their labels
    assert status["llm"]["requests"] == len({*llm.answered}) == len(llm.answered)
    assert sent < len(llm.answered) <= sent + 4 + scoring
    assert any(len(each["messages"]) > 2 for each in llm.requests)
    page, exported = served.routes.get("/projects/1?view=models").data, out.rglob("*.json*")
    assert KEY.encode() not in served.stored() + page + b"".join(p.read_bytes() for p in exported)


@pytest.mark.slow
def test_once_the_tagger_has_passed_it_the_llm_is_asked_no_more(tmp_path, cache_dir, llm):
    llm.spans = {text: spans[:1] for text, spans in GOLD.items()}
    served = with_dense(tmp_path, cache_dir, llm, EXAMPLES[:120], llm_budget=100)
    settled(served)
    for id in range(1, 80):
        served.label(id)
    assert served.settle("review")["llm"]["stopped"] == "passed"
    before = len(llm.requests)
    label_next(served, 2)
    assert (
        len(llm.requests) == before
        and b"has passed" in served.routes.get("/projects/1?view=models").data
    )


def test_the_prompt_is_the_projects_and_a_draw_comes_without_spans(tmp_path, llm):
    config = CONFIG.replace('value="Place"', 'value="Place" hint="A town"')
    served = Served(tmp_path, EXAMPLES[:12], config=config, audit_share=1, **llm.settings)
    served.studio.project["expert_instruction"] = "<p>Mind <b>the</b> gap &amp; go.</p>"
    settled(served)
    served.settle("refresh")
    system = llm.requests[0]["messages"][0]["content"]
    assert '"Place" A town' in system and "Mind the gap & go." in system
    drawn, *chosen = served.studio.order()
    assert not drawn["result"] and len(llm.answered) == 12
    assert all(spans_in(row["result"]) for row in chosen if served.gold[row["task"]].spans)


def test_a_wrong_key_holds_up_no_round_and_costs_nothing(tmp_path, llm):
    served, llm.fault = Served(tmp_path, EXAMPLES[:30], **llm.settings), lambda _: (401, KEY)
    served.settle()
    runner.run_job("llm", 1, served.settings)
    served.label(1)
    status = served.settle()
    assert (status["state"], status["learned"], status["llm"]["requests"]) == ("idle", 1, 0)
    assert "refuses the key" in status["warnings"][0] and KEY not in str(status)
    llm.fault = lambda _: None
    assert not settled(served)["warnings"] and llm.answered


def test_a_text_that_was_edited_or_deleted_meanwhile_is_not_sent(tmp_path, llm):
    served = Served(tmp_path, EXAMPLES[:5], **llm.settings)
    served.settle()
    served.studio.edit(1, text="Redacted.")
    del served.studio.tasks[2]
    settled(served)
    assert {*llm.answered} - {"Redacted."} == {each.document.text for each in EXAMPLES[2:5]}


@pytest.mark.parametrize("params", [{"teachers": "none"}, {"llm_budget": 0}, {"mode": "observe"}])
def test_a_project_may_keep_its_texts_from_the_llm(tmp_path, llm, params):
    served = Served(tmp_path, EXAMPLES[:5], **llm.settings)
    served.studio.params = params
    settled(served)
    assert not llm.requests


def test_a_project_can_only_lower_the_budget(llm):
    settings = Settings(**llm.settings, llm_budget=50)
    assert [settings.for_project({"llm_budget": n}).llm_budget for n in (9, 99)] == [9, 50]
    with pytest.raises(NextspanError, match="llm_url"):
        settings.for_project({"llm_url": llm.url})
    assert KEY not in repr(settings)


def test_in_a_passage_project_passages_are_sent_and_pre_filled(tmp_path, llm):
    documents = paragraphs(4)
    llm.spans = {}
    (served := ServedInPassages(tmp_path, documents, **llm.settings)).start()
    for listed in served.project.db.read("llm_plan")["to_ask"]:
        text = documents[listed["task"] - 1].document.text[listed["start"] : listed["end"]]
        llm.spans[text] = [(0, text.index(" "), "Person")]
    settled(served)
    assert llm.spans and {*llm.answered} == {*llm.spans}
    _, out = served.export()
    marked = {
        e["text"][s["start"] : s["end"]] for e in lines_of(out / "corpus.jsonl") for s in e["spans"]
    }
    assert marked >= {text.split()[0] for text in llm.spans if text.split()[0].isalpha()}


@pytest.mark.parametrize(
    ("server", "params"),
    [
        ({"llm_budget": 0}, {}),
        ({"mode": "observe"}, {}),
        ({}, {"llm_budget": 0}),
        ({}, {"mode": "observe"}),
        ({}, {"llm_budget": 0, "stratgy": "RS"}),
    ],
)
@pytest.mark.parametrize("after_a_round", [False, True])
def test_texts_that_were_pending_are_not_sent_once_that_is_forbidden(
    tmp_path, llm, server, params, after_a_round
):
    served = Served(tmp_path, EXAMPLES[:30], **llm.settings)
    served.settle()
    assert served.project.db.read("llm_plan")["to_ask"]
    served.settings, served.studio.params = served.settings.model_copy(update=server), params
    if after_a_round:
        with contextlib.suppress(AssertionError):  # the mistyped setting fails it
            served.run("round")
    served.run("llm")
    assert not llm.requests


def test_a_budget_of_0_stops_a_batch_that_is_under_way(tmp_path, llm):
    served = Served(tmp_path, EXAMPLES[:30], **llm.settings)
    served.settle()
    llm.fault = lambda _: served.studio.params.update(llm_budget=0)
    served.run("llm")
    assert len(llm.requests) == 1


def test_the_answer_on_a_deleted_text_is_erased_and_stays_paid_for(tmp_path, llm):
    served = Served(tmp_path, EXAMPLES[:5], **llm.settings)
    settled(served)
    key = key_of(served.studio.tasks.pop(2)["data"]["text"]).encode()
    assert key in served.stored()
    assert settled(served)["llm"]["requests"] == 5 and key not in served.stored()
