"""An LLM's prompt, replies and errors, through the official client."""

import json
import threading

import numpy as np
import pytest

from nextspan.core import Document, Example, Labels, Layer, NextspanError, Span
from nextspan.models import Batch
from nextspan.models.crf.teacher_votes import Teacher, vote
from nextspan.supervision.llm.answers import Answers
from nextspan.supervision.llm.asking import ask
from nextspan.supervision.llm.client import LLM, LLMError
from nextspan.supervision.llm.prompt import Prompt
from nextspan.supervision.llm.replies import read_reply
from tests.support.llm import KEY, StandInLLM, reply_of
from tests.support.waiting import until

TEXT, LABELS = "Anna flew to Lima, and Annabel met Anna.", ["Person", "Place"]
ANNA, LIMA, AGAIN = Span(0, 4, "Person"), Span(13, 17, "Place"), Span(35, 39, "Person")
WHOLE = reply_of(TEXT, [ANNA, LIMA])
PROMPT = Prompt(dict.fromkeys(LABELS, ""), "", ())


@pytest.mark.parametrize(
    "reply",
    [
        WHOLE,
        f"```json\n{WHOLE}\n```",
        f"Sure! Here they are: {WHOLE} Anything [else]?",
        f'<think>{{"entities": [{{"text": "met", "label": "Place"}}]}}</think>{WHOLE}',
        json.dumps(json.loads(WHOLE)["entities"]),
        WHOLE.replace("Person", "person").replace("Lima", "lima"),
    ],
    ids=["plain", "fenced", "in prose", "after thinking", "a bare list", "in another case"],
)
def test_a_reply_is_read_however_it_is_wrapped(reply):
    assert read_reply(reply, TEXT, LABELS) == ([ANNA, LIMA, AGAIN], 0)


@pytest.mark.parametrize("reply", ["", "I cannot help.", '{"entities": [{"te', "null", "[" * 9999])
def test_an_empty_or_useless_reply_is_no_claim_that_there_is_nothing(reply):
    assert read_reply(reply, TEXT, LABELS).spans is None
    assert read_reply('{"entities": []}', TEXT, LABELS).spans == []


def test_a_reply_that_is_cut_off_says_nothing_of_the_rest():
    assert {*read_reply(WHOLE[:-20], TEXT, LABELS).spans} == {ANNA, Span(4, len(TEXT), ""), AGAIN}


def test_what_is_not_in_the_text_or_no_label_is_dropped_and_counted():
    listed = [("Oslo", "Place"), ("flew", "Verb"), ("", "Place"), (7, "Place"), ("Lima", "Place")]
    reply = json.dumps({"entities": [*({"text": t, "label": n} for t, n in listed), "Anna"]})
    assert read_reply(reply, TEXT, LABELS) == ([LIMA], 5)


def test_the_prompt_has_hints_instructions_and_similar_examples_and_then_the_text_alone():
    texts = [*(f"Prices rose by {n}%." for n in range(9)), "Anna flew to Oslo.", TEXT]
    labelled = [Example(Document.from_text(t), Labels([ANNA] * ("Anna" in t))) for t in texts]
    prompt = Prompt({"Person": "not a title", "Place": ""}, "Skip nicknames.", labelled)
    system, *turns, last = prompt.messages(TEXT)
    assert '"Person" not a title' in system["content"] and "Skip nicknames." in system["content"]
    assert [each["content"] for each in turns[-2:]] == [texts[-2], reply_of(TEXT, [ANNA])]
    assert last == {"role": "user", "content": TEXT} and TEXT not in str([system, turns])


@pytest.fixture
def server():
    with StandInLLM({TEXT: [ANNA, LIMA]}) as running:
        yield running


def asked(server, *texts, answers=None, prompt=PROMPT, key=KEY, url=None, **more):
    answers = Answers() if answers is None else answers
    requests = [each for text in texts for each in answers.requests_for(text, 0, len(text))]
    ask(LLM(url or server.url, "replay", "v", key, **more), prompt, requests, answers, lambda: None)
    return answers


def test_no_text_is_paid_for_twice_and_none_is_stored(server, tmp_path):
    asked(server, TEXT, TEXT).save(path := tmp_path / "llm.json")
    answers = asked(server, TEXT, answers=Answers.load(path))
    assert server.answered == [TEXT] and "Anna" not in path.read_text()
    assert answers.predicted(TEXT)["v"].spans == [ANNA, LIMA, AGAIN]
    assert (answers.spent, tuple(answers.tokens)) == (1, (100, 10))
    assert server.requests[0]["response_format"]["json_schema"]["schema"] == PROMPT.schema
    path.write_text(path.read_text()[:-9])
    with pytest.raises(NextspanError, match="damaged"):
        Answers.load(path)


def test_a_long_text_is_sent_in_pieces_and_what_is_not_sent_is_unknown(server):
    text = " ".join(f"On day {n}, Anna flew." for n in range(2000))
    pieces = Answers().requests_for(text, 0, len(text))
    server.spans = {each.text: [(n := each.text.index("Anna"), n + 4, "Person")] for each in pieces}
    *named, rest = asked(server, text).predicted(text)["v"].spans
    assert len(server.answered) == 5 and all(each.endswith("flew.") for each in server.answered)
    assert {text[s.start : s.end] for s in named} == {"Anna"}
    assert len(named) == text.count("Anna", 0, rest.start) and rest[1:3] == (len(text), "")


@pytest.mark.parametrize(
    ("status", "cause", "tries"),
    [(401, "refuses the key", 1), (404, "no such model", 1), (429, "limits", 3), (503, "fails", 3)],
)
def test_an_error_names_its_cause_but_not_the_key_and_costs_nothing(server, status, cause, tries):
    server.fault, answers = lambda _: (status, f"Wrong: {KEY}"), Answers()
    with pytest.raises(LLMError, match=cause) as raised:
        asked(server, TEXT, "Another.", answers=answers)
    assert KEY not in f"{raised.value} {raised.value.detail}"
    assert (answers.spent, len(server.requests)) == (0, tries)


def test_a_time_out_is_sent_once_and_counts_against_the_budget(server):
    release, answers = threading.Event(), Answers()
    server.fault, server.handle_error = lambda _: release.wait() and None, lambda *_: None
    with pytest.raises(LLMError, match="no answer within 0.5 s.*NEXTSPAN_LLM_SECONDS"):
        asked(server, TEXT, "Another.", answers=answers, seconds=0.5)
    release.set()
    until(lambda: server.requests)
    assert (answers.spent, len(server.requests)) == (1, 1)
    assert not answers.requests_for(TEXT, 0, len(TEXT)) and not answers.predicted(TEXT)


def test_an_option_that_a_server_refuses_is_left_out_from_then_on(server):
    server.fault = lambda body: "response_format" in body and (400, "Unknown type json_schema")
    assert asked(server, TEXT, "Two.", "Three.").spent == 3
    assert ["response_format" in each for each in server.requests] == [True, False, False, False]


def test_a_full_context_is_tried_without_examples_and_then_costs_nothing(server):
    def fault(body):
        is_long = len(body["messages"]) > 2 or body["messages"][-1]["content"] != TEXT
        return is_long and (400, "This model's maximum context length is 8 tokens")

    server.fault = fault
    prompt = Prompt({"Person": ""}, "", [Example(Document.from_text("Anna ran."), Labels([ANNA]))])
    answers = asked(server, "Too long.", TEXT, prompt=prompt)
    assert server.answered == [TEXT] and answers.spent == 1
    assert [*answers.refused.values()] == ["The text overflows the model's context."]


def test_a_key_for_openai_is_not_sent_to_another_address(server, monkeypatch):
    for name in ("API_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "not-for-you")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: not-for-you\nX-Key: not-for-you")
    asked(server, TEXT, key=None)
    assert "not-for-you" not in str(server.requests)


def test_a_model_that_refuses_max_tokens_still_gets_a_cap(server):
    server.fault = lambda body: (
        "max_tokens" in body and (400, "Use max_completion_tokens, not max_tokens")
    )
    asked(server, TEXT)
    assert server.requests[-1]["max_completion_tokens"] == server.requests[0]["max_tokens"]


def test_a_cap_that_overflows_the_context_is_made_smaller(server):
    said = "This model's maximum context length is 2048. However, you requested {} output tokens"
    server.fault = lambda body: body["max_tokens"] > 1000 and (400, said.format(body["max_tokens"]))
    assert asked(server, TEXT).predicted(TEXT)["v"].spans == [ANNA, LIMA, AGAIN]


def test_a_model_that_thinks_gets_room_for_it(server):
    thought = {"choices": [{"message": {"content": ""}, "finish_reason": "length"}]}
    server.fault = lambda body: body["max_tokens"] < 5000 and (200, thought)
    answers = asked(server, TEXT, "Two.", "Three.")
    assert (answers.spent, answers.unreadable, len(server.requests)) == (3, 0, 4)


def test_what_one_model_could_not_answer_is_asked_of_the_next(server):
    server.fault = lambda _: (200, {"choices": [{"message": {"content": "No."}}]})
    answers = asked(server, TEXT)
    assert not answers.reopen("v") and answers.reopen("another")
    assert answers.requests_for(TEXT, 0, len(TEXT)) and answers.spent == 1


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ({"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}, "content filter"),
        (
            {"choices": [{"message": {"content": WHOLE}}], "usage": {"prompt_tokens": 4096}},
            "overflows",  # as Ollama counts a prompt that it has cut
        ),
    ],
)
def test_a_text_that_was_not_read_teaches_nothing_and_stops_no_other(server, reply, cause):
    server.fault = lambda body: body["messages"][-1]["content"] == TEXT and (200, reply)
    answers = asked(server, TEXT, "Another.")
    assert not answers.predicted(TEXT) and answers.spent == 1
    assert [cause in each for each in answers.refused.values()] == [True]


def test_a_wrong_key_is_named_also_where_it_is_a_400(server):
    server.fault = lambda _: (400, "API key not valid. Please pass a valid API key.")
    with pytest.raises(LLMError, match="refuses the key"):
        asked(server, TEXT)


def test_an_address_may_have_a_query(server):
    asked(server, TEXT, url=f"{server.url}/deployments/d?api-version=1")
    (request,) = server.requests
    assert request["path"] == "/v1/deployments/d/chat/completions?api-version=1"
    assert request["headers"]["api-key"] == KEY


def test_an_answer_is_no_vote_against_a_label_that_came_later(server):
    predicted = asked(server, TEXT).predicted(TEXT, as_of_today=lambda _: (str, {"Verb"}))
    batch = Batch.of([Document.from_text(TEXT)]).with_predictions([predicted])
    layer, table = Layer(("Person", "Place", "Verb")), (np.eye(7) - 1).tolist()
    vote([Teacher("v", 1, table)], batch, layer, emissions := np.zeros((len(batch.words), 7)))
    assert emissions[1].tolist() == [0, -1, -1, -1, -1, 0, 0]  # "flew"
