from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextspan.core import Document, Example, Labels, Layer, Span
from nextspan.core.alignment import allowed_tags
from nextspan.formats.writing import as_conll, tags_of
from nextspan.models import Batch
from nextspan.models.crf.decoding import Decoding, spans_of
from tests.support.datasets import example
from tests.support.texts import texts

LABELS = ["P", "Titre 2"]
NAMES = np.array(["O", "BP", "IP", "BT", "IT"])


def shown(labelled):
    allowed, adjusted = allowed_tags(labelled, LABELS)
    return " ".join("?" if row.all() else "/".join(NAMES[row]) for row in allowed), dict(adjusted)


@pytest.mark.parametrize(
    ("text", "pieces", "tags", "rule"),
    [
        ("to Jane Smith now", [(" Jane Smith", "P")], "O BP IP O", "trimmed"),
        ("in (1988)", [("1988", "Titre 2")], "O O BT O", None),
        ("Parisian food", [("Paris", "P")], "BP O", None),
        ("take 10mg", [("10", "P"), ("mg", "Titre 2")], "O BP", None),
        ("10mg/kg", [("10", "P"), ("mg/kg", "Titre 2")], "BT IT IT", None),
        ("AHU-G1-Ctrl", [("AHU", "P"), ("G1", "P")], "BP O BP O O", None),
        ("北京上海", [("北京", "P"), ("上海", "P")], "BP IP BP IP", None),
        ("Bank of Oslo", [("Oslo", "P"), ("Bank of Oslo", "Titre 2")], "BT IT IT", "nested"),
        ("a b c d", [("a b", "P"), ("b c", "P")], "? ? ? O", "overlapping"),
        ("a b", [("a", "P"), ("a", "Titre 2")], "BP/BT O", "several_labels"),
        ("a b", [("a", "removed")], "? O", "unknown_label"),
        ("a  b", [("  ", "P")], "O O", "empty"),
        ("We saw Anna. Then we left", [("Anna. Then", "P")], "O O ? ? ? O O", "across_sentences"),
    ],
)
def test_each_rule(text, pieces, tags, rule):
    assert shown(example(text, *pieces)) == (tags, {rule: 1} if rule else {})


def test_a_label_added_later_stays_open():
    labelled = Example(Document.from_text("a b"), Labels([Span(0, 1, "P")], {"Titre 2"}))
    assert shown(labelled)[0] == "BP O/BT/IT"


def test_a_span_outside_the_text_is_left_out():
    labelled = Example(Document.from_text("a b"), Labels([Span(2, 9, "P"), Span(3, 0, "P")]))
    assert shown(labelled) == ("O O", {"empty": 2})


@given(texts, st.randoms(use_true_random=False))
def test_spans_survive_the_trip_to_tags_and_back(text, random):
    document, spans = Document.from_text(text), []
    for first, end in pairwise(document.sentences.tolist()):
        while first < end:
            stop = random.randint(first + 1, end)
            if label := random.choice([None, *LABELS]):
                spans.append(Span(document.starts[first], document.ends[stop - 1], label))
            first = stop
    allowed, adjusted = allowed_tags(Example(document, Labels(spans)), LABELS)
    batch, layer = Batch.of([document]), Layer(tuple(LABELS))
    for decoding in (
        Decoding.by_viterbi(layer, allowed.argmax(axis=1), allowed, batch),
        Decoding.by_threshold(layer, allowed * 1.0, batch),
    ):
        assert spans_of(batch, [decoding]) == [spans]
    assert not adjusted


def test_written_tags_keep_the_outer_span_and_never_cut_one():
    labelled = example("See Anna. Then go. Ok", ("Anna. Then", "Titre 2"), ("Anna", "P"))
    assert tags_of(labelled)[:5] == ["O", "B-Titre_2", "I-Titre_2", "I-Titre_2", "O"]
    assert [block.count("\t") for block in as_conll(labelled).split("\n\n")] == [6, 1, 0]
