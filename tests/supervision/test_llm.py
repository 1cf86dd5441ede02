"""An LLM's prompt, replies and errors, through the official client."""

import json
import threading

import pytest

from nextspan.core import Document, Example, Labels, NextspanError, Span
from nextspan.supervision.llm import client
from nextspan.supervision.llm.answers import Answers
from nextspan.supervision.llm.asking import ask
from nextspan.supervision.llm.client import LLM, LLMError
from nextspan.supervision.llm.prompt import Prompt
from nextspan.supervision.llm.replies import read_reply
from tests.support.llm import KEY, StandInLLM, reply_of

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


def asked(server, *texts, answers=None, prompt=PROMPT, key=KEY):
    answers = Answers() if answers is None else answers
    requests = [each for text in texts for each in answers.requests_for(text, 0, len(text))]
    ask(LLM(server.url, "replay", "v", key), prompt, requests, answers, lambda: None)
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


def test_a_time_out_is_named(server, monkeypatch):
    monkeypatch.setattr(client, "_SECONDS", 0.05)
    release = threading.Event()
    server.fault, server.handle_error = lambda _: release.wait() and None, lambda *_: None
    with pytest.raises(LLMError, match="no answer within"):
        asked(server, TEXT)
    release.set()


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
    asked(server, TEXT, key=None)
    assert "not-for-you" not in str(server.requests)
