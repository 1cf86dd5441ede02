import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextspan.core import Span
from nextspan.inference.stand_ins import redact
from tests.support.texts import texts


def redacted(marked):
    """<A> is a span of P, <L:A> one of L, and <?A> an uncertain one."""
    text, spans, uncertain = "", [], []
    for plain, is_guess, label, name in re.findall(r"([^<]*)(?:<(\??)(?:(\w):)?(.*?)>)?", marked):
        text += plain
        if name:
            span = Span(len(text), len(text) + len(name), label or "P")
            (uncertain if is_guess else spans).append(span)
        text += name
    return redact(text, spans, uncertain).text


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        (
            "<Smith>, <Jo Ray>, <John Smith>, <J. Smith>, <John>",
            "[P 1], [P 2], [P 1], [P 1], [P 1]",
        ),
        ("<John Smith>, <Mary Smith>; <Smith> left", "[P 1], [P 2]; [P 2] left"),
        ("<Mr Smith> and <Mrs Smith>. <Mr. Smith>", "[P 1] and [P 2]. [P 1]"),
        ("Mr <Smith> and Mrs <Smith>. Mr <Smith>", "Mr [P 1] and Mrs [P 2]. Mr [P 1]"),
        ("<Mr John Smith>, <Mrs Smith>, <Mr Smith>", "[P 1], [P 2], [P 1]"),
        ("<Alex Smith>, <Mrs Smith>, <Mr Smith>", "[P 1], [P 2], [P 3]"),
        ("<Mr Alex Ray>, <Mrs Ray>, <Alex Ray>, <Alex Ray>", "[P 1], [P 2], [P 1], [P 1]"),
        ("<Mr Ray>, <Mrs Ray>, <Alex Ray>, <Alex Ray>", "[P 1], [P 2], [P 3], [P 3]"),
        ("<D:3 May 1960>, <D:May 1960>, <L:Oslo>, <Oslo>", "[D 1], [D 2], [L 1], [L 1]"),
        ("<Jo Redfearn>. REDFEARN's, redfearn@x.org", "[P 1]. [P 1]'s, [P 1]@x.org"),
        ("<May> may come. Mayor May.", "[P 1] may come. Mayor [P 1]."),
        ("<?Mary> <Smith> met <John Smith> <?in> <L:Oslo>", "[P 1] met [P 2] [P 3] [L 1]"),
        ("<?The> man saw the dog. The end", "[P 1] man saw the dog. The end"),
        ("<김민수>는 왔다. 김민수가 갔다.", "[P 1]는 왔다. [P 1]가 갔다."),
    ],
)
def test_each_entity_gets_one_stand_in(marked, expected):
    assert redacted(marked) == expected


def test_spans_that_overlap_become_one_stand_in():
    spans = [Span(0, 12, "Org"), Span(8, 12, "Place"), Span(10, 16, "Place")]
    assert redact("Bank of Lima Sur fell", spans) == (
        "[Org 1] fell",
        {"[Org 1]": ["Bank of Lima Sur"]},
        0,
    )


@given(texts, st.lists(st.tuples(st.integers(0, 60), st.integers(1, 9), st.booleans())))
def test_no_character_of_a_span_is_left(text, places):
    # Each character inside a span is made one that occurs nowhere else.
    inside = {n for start, size, _ in places for n in range(start, start + size)}
    text = "".join("ж" if n in inside else sign.replace("ж", "z") for n, sign in enumerate(text))
    spans = {True: [], False: []}
    for start, size, is_sure in places:
        if start < len(text):
            spans[is_sure].append(Span(start, min(start + size, len(text)), "P"))
    assert "ж" not in redact(text, spans[True], spans[False]).text
