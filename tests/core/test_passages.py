from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nextspan.core import RELATIONS, Document, Example, Fact, Labels, Span, overlap, trimmed
from nextspan.core.document import NEW_PART
from nextspan.core.passages import cutting, joining

PIECES = ["Anna", "St", "coli", "met", "the", "東京", "🚀", "10mg", "(", ",", ".", ". ", "! ", "。"]
PIECES += [" ", " ", " ", "\n", "\n\n", "\r\n", "We saw it all there and then, more or less. "]
LONG = "It rained all day in the town by the sea"


@st.composite
def labelled_documents(draw):
    text = "".join(draw(st.lists(st.sampled_from(PIECES), max_size=250)))
    edges = st.tuples(st.integers(0, len(text)), st.integers(1, 60), st.sampled_from("AB"))
    spans = [Span(a, min(a + size, len(text)), name) for a, size, name in draw(st.lists(edges))]
    return Example(Document.from_text(text), Labels(spans))


def texts_of(text, *more):
    return [text[start:end] for start, end in cutting.cut(Document.from_text(text), *more)]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(labelled_documents(), st.randoms(use_true_random=False))
def test_cutting_and_joining_gives_the_labels_back(example, random):
    document, gold = example.document, {*trimmed(example)}
    first = cutting.cut(document, example.spans)
    fixed = random.sample(first, len(first) // 2)
    ranges = cutting.cut(document, example.spans, fixed)
    assert {*fixed} <= {*ranges} and all(a[1] <= b[0] for a, b in pairwise(ranges))
    parts = [(start, joining.example_within(example, start, end)) for start, end in ranges]
    assert [word for _, each in parts for word in each.document.words] == document.words

    joined = joining.join(document, random.sample(parts, len(parts)))
    assert {*trimmed(joined)} == gold and not joined.labels.is_partial

    # With some passages read, a tagger that is right fills in exactly the rest.
    read = random.sample(parts, len(parts) // 2)
    partly = joining.join(document, read)
    people = trimmed(partly)
    rest = [span for span in gold if any(overlap(span, gap) for gap in partly.labels.unknown)]
    assert sorted([*people, *rest]) == sorted(gold)
    unread = sum(document.within(*each).sum() for each in partly.labels.unknown)
    assert unread == len(document) - sum(len(each.document) for _, each in read)


def test_passages_for_relations_are_twice_as_long_as_the_longest_relation():
    document = Document.from_text(" ".join([f"{LONG}."] * 17))
    step = len(LONG) + 2

    def related(sentences, count):
        fact = Fact(RELATIONS, (0, 2), "", (sentences * step + 3, sentences * step + 9))
        return [Example(document, Labels(facts=[fact] * count))]

    assert [cutting.relation_reach(related(*given)) for given in ((0, 5), (0, 20), (3, 1))] == [
        1,
        0,
        3,
    ]
    ranges = cutting.cut(document, sentences=cutting.sentences_for_relations(3))
    assert [document.text[start:end].count(".") for start, end in ranges] == [8, 8, 1]


def test_short_sentences_share_a_passage():
    assert texts_of(f"Yes. No. {LONG}. {LONG}! So.") == [f"Yes. No. {LONG}.", f"{LONG}! So."]


@pytest.mark.parametrize("name", ["Gen. Smith", "Mt. Fuji", "C. elegans", "Acme Co. Holdings"])
def test_no_edge_follows_an_abbreviation(name):
    assert len(texts_of(f"{LONG} near {name} and {LONG}.")) == 1


def test_no_edge_lies_in_a_known_span():
    text = f"{LONG}. {LONG}. {LONG}."
    assert texts_of(text, [Span(len(LONG) - 3, len(LONG) + 4, "A")]) == [
        f"{LONG}. {LONG}.",
        f"{LONG}.",
    ]


def test_a_passage_is_of_one_text_and_knows_which():
    document = Document.from_text(f"A title{NEW_PART}{LONG}.")
    title, body = (document.passage(*each) for each in cutting.cut(document))
    assert title.text == "A title" and not title.in_parts([1]).any() and body.in_parts([1]).all()


def test_a_text_without_punctuation_is_divided_between_words():
    found = texts_of(text := " ".join([LONG.lower()] * 100))
    assert " ".join(found) == text and all(10 <= len(each.split()) <= 150 for each in found)


def test_a_passage_takes_in_the_free_neighbours_that_a_span_reaches():
    ranges, spans = [(0, 9), (10, 19), (20, 29), (30, 39)], [Span(8, 12, "A"), Span(18, 22, "A")]
    assert cutting.with_neighbours(ranges, 1, spans, ()) == range(3)
    assert cutting.with_neighbours(ranges, 1, spans, {0}) == range(1, 3)
    assert cutting.with_neighbours(ranges, 3, spans, ()) == range(3, 4)
