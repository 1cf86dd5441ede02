from itertools import pairwise

import pytest
from hypothesis import given

from nextspan.core import Document
from tests.support.texts import texts


def sentences(text):
    document = Document.from_text(text)
    return [
        text[document.starts[a] : document.ends[b - 1]] for a, b in pairwise(document.sentences)
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("AHU-G1-Ctrl (1988).", ["AHU", "-", "G1", "-", "Ctrl", "(", "1988", ")", "."]),
        ("🚀Anna 👨‍👩‍👧 🇵🇹👍🏽", ["🚀", "Anna", "👨‍👩‍👧", "🇵🇹", "👍🏽"]),
        ("Rene\u0301e\r\nco\u00adop\u200bx", ["Rene\u0301e", "co\u00adop", "x"]),
        ("我在北京abcです", ["我", "在", "北", "京", "abc", "で", "す"]),
        ("ที่นี่", ["ที่", "นี่"]),
        ("\u200fשלום, दिल्ली", ["שלום", ",", "दिल्ली"]),
        (" \t\r\n", []),
    ],
)
def test_tokens(text, words):
    assert Document.from_text(text).words == words


@given(texts)
def test_tokens_are_ordered_slices_that_miss_no_letter(text):
    document = Document.from_text(text)
    edges = list(zip(document.starts, document.ends, strict=True))
    assert document.words == [text[start:end] for start, end in edges]
    assert all(a < b <= c for (a, b), (c, _) in pairwise([*edges, (len(text), None)]))
    assert [*filter(str.isalnum, "".join(document.words))] == [*filter(str.isalnum, text)]
    assert document.sentences[0] == 0 and document.sentences[-1] == len(document)
    assert all(a < b for a, b in pairwise(document.sentences))


@pytest.mark.parametrize(
    "expected",
    [
        ["Dr. Jane Smith saw him, e.g. in St. Louis.", "He left."],
        ["🚀 John F. Kennedy visited the U.S. Senate.", "It rained 3.5 mm."],
        ["我在北京。", "他在上海。"],
        ["no punctuation at all just words " * 3 + "and more"],
    ],
)
def test_sentences_in_running_text(expected):
    assert sentences(" ".join(expected)) == expected


def test_headings_lists_and_tables_end_at_their_lines_but_a_wrapped_line_goes_on():
    wrapped = "The agreement was signed last spring by the Bank of\r\nEngland and two others."
    lines = ["Parties", wrapped, "- Anna Berg", "- Bob Stone", "Oslo | Norway", "Lima | Peru"]
    assert sentences("\r\n".join(lines)) == lines
