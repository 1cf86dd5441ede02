"""Long labels, hunts and choices in one round."""

from dataclasses import replace

import numpy as np
import pytest

from nextspan.active import incremental, learning
from nextspan.active.facts import FactData
from nextspan.active.hunting import Phrases, hunted
from nextspan.core import DEFAULT_SEGMENTER, Document, Example, Fact, Labels, Layer, Span
from nextspan.core.fact_types import types_in
from nextspan.core.facts import WHOLE_DOCUMENT
from nextspan.core.layers import known_tags, layers_in
from nextspan.core.long_spans import long_labels
from nextspan.core.passages.cutting import cut
from nextspan.core.passages.joining import example_within, join
from nextspan.core.scores import counts_by_overlap
from nextspan.core.sentences import full_sentences
from nextspan.encoders import open_cache
from nextspan.models import Batch, Tagger
from nextspan.models.batch import encoded_batch
from nextspan.settings import Method
from tests.support.contracts import CLAUSES, contract, kind_of
from tests.support.studio import SAMPLE

LEXICAL = Method(tagger="lexical")


def dataset_of(labelled, pool=(), method=LEXICAL, cache_dir=None):
    documents = [example.document for example in (*labelled, *pool)]
    layers = layers_in(labelled)
    places = np.arange(len(documents))
    return learning.Dataset(
        encoded_batch(documents, method.spec.encoding, cache_dir),
        layers,
        places[: len(labelled)],
        known_tags(labelled, layers)[0],
        places[len(labelled) :],
        spans=dict(enumerate(example.spans for example in labelled)),
        facts=FactData(
            types_in([example.labels for example in labelled]),
            dict(enumerate(example.trimmed for example in labelled)),
        ),
    )


def passages_of(example):
    return [(start, example_within(example, start, end)) for start, end in cut(example.document)]


def keys(spans):
    return sorted(span.key for span in spans)


def test_full_sentences_mend_a_page_break_and_part_a_numbered_paragraph():
    text = (
        "(a) The buyer pays for the goods delivered. The seller ships them to\n\n"
        "the depot in St. Louis.\n(b) Neither may withdraw."
    )
    document = Document.from_text(text)
    starts = document.starts[full_sentences(document)[:-1]]
    assert [text[start : start + 8] for start in starts] == ["(a) The ", "The sell", "(b) Neit"]


def test_only_labels_of_whole_sentences_are_long():
    address = "Address: 12 Harbour Street, Bergen, Norway."
    field = Example(Document.from_text(address), Labels([Span(9, len(address) - 1, "Address")]))
    layers = layers_in([*SAMPLE, field, contract(1), contract(2)])
    assert sorted(long_labels(layers)) == sorted(CLAUSES)
    assert layers[0].labels == ("Address", "Organisation", "Person", "Place")


@pytest.mark.parametrize("name", ["lexical", "quick"])
def test_clauses_overlap_each_other_and_names_and_survive_saving(name, cache_dir, tmp_path):
    def with_more(example):
        text = example.document.text
        law = next(span for span in example.spans if span.label == "GoverningLaw")
        start = text.index("law of ", law.start) + 7
        place = Span(start, text.index(" ", start), "Country")
        return example.with_spans([*example.spans, law._replace(label="Courts"), place])

    method = Method(tagger=name)
    *labelled, new = (with_more(contract(number, others=6)) for number in range(10))
    learning.train(dataset_of(labelled, (), method, cache_dir), method, seed=0).save(tmp_path / "t")
    batch = encoded_batch([new.document, Document.from_text("")], method.spec.encoding, cache_dir)
    labels, of_a_blank = Tagger.load(tmp_path / "t").annotate(batch)
    assert keys(labels.spans) == keys(new.spans)  # with no number, and two sentences as one
    assert [fact.value for fact in labels.facts] == [kind_of(new.document.text)]
    assert not of_a_blank.spans and not of_a_blank.facts


@pytest.mark.parametrize("parted", [False, True])
def test_two_sentences_in_a_row_are_one_span_or_two_as_people_mark_them(parted):
    def marked(example):
        (span,) = example.spans
        middle = example.document.text.index(" That policy")
        pieces = [span._replace(end=middle), span._replace(start=middle + 1)]
        return example.with_spans(pieces if parted else [span])

    *labelled, new = (marked(contract(number, ["Insurance"])) for number in range(6))
    tagger = learning.train(dataset_of(labelled), LEXICAL, seed=0)
    assert keys(tagger.tag(Batch.of([new.document]))[0]) == keys(new.spans)
    assert keys(join(new.document, passages_of(new), tagger.layers).spans) == keys(new.spans)


def test_pieces_of_a_cut_sentence_are_one_span_with_one_attribute():
    text = "The supplier shall keep " + "the goods and " * 80 + "nothing else."
    whole = Example(Document.from_text(text), Labels([Span(0, len(text), "Duty")]))
    passages = [
        (start, replace(p, labels=replace(p.labels, facts=[Fact("n", p.spans[0].offsets, str(n))])))
        for n, (start, p) in enumerate(passages_of(whole))
    ]
    joined = join(whole.document, passages, [Layer(("Duty",), is_long=True)])
    assert len(passages) > 2 and joined.spans == whole.spans
    assert joined.labels.facts == [Fact("n", (0, len(text)), "0")]
    assert len(join(whole.document, passages).spans) == len(passages)


def test_the_rest_of_a_span_that_reaches_an_edge_is_served_first():
    passages = [passage for _, passage in passages_of(contract(1, ["Insurance"]))]
    first, second = (passage for passage in passages if passage.spans)
    labelled = [passages[0], passages[passages.index(first) - 1], first]
    pool = [passage for passage in passages if passage not in labelled]
    dataset = dataset_of(labelled, pool)
    step = incremental.next_round(dataset, LEXICAL, None, seed=0, batch=1)
    assert dataset.tasks.documents[step.result.ranking[0]] is second.document


def test_spans_match_by_overlap_from_half_of_their_union_and_only_once():
    truth = [[Span(0, 100, "A")]]
    assert counts_by_overlap(truth, [[Span(0, 50, "A"), Span(50, 100, "A")]]) == (1, 2, 1)
    assert counts_by_overlap(truth, [[Span(51, 100, "A"), Span(0, 100, "B")]]) == (0, 2, 1)


def test_a_label_is_hunted_by_its_name_by_a_phrase_and_by_meaning(cache_dir):
    encoding = Method(tagger="quick").spec.encoding
    passages = [passage for number in range(3) for _, passage in passages_of(contract(number))]
    tasks = encoded_batch([passage.document for passage in passages], encoding, cache_dir)
    places = np.arange(len(passages))

    def first_found(label, *phrases):
        wanted = Phrases.of({label: phrases}, DEFAULT_SEGMENTER, open_cache(cache_dir, encoding))
        found = hunted(wanted, tasks, places[:0], places)
        return [span.label for place in found[:1] for span in passages[place].spans]

    assert first_found("GoverningLaw") == ["GoverningLaw"]
    assert first_found("X7") == []
    assert first_found("X7", "not without consent") == ["NoTransfer"]
    assert first_found("X7", "burglary") == ["Insurance"]  # whose clause says "theft"


def test_a_hunt_is_given_up_once_its_best_matches_have_failed():
    texts = [f"The law of harbour {number} is old." for number in range(40)]
    tasks = Batch.of(list(map(Document.from_text, texts)))
    phrases = Phrases.of({"Law": ()}, DEFAULT_SEGMENTER, None)
    places = np.arange(len(texts))
    assert [len(hunted(phrases, tasks, places[:n], places[n:])) for n in (0, 10, 15)] == [15, 5, 0]


def test_a_choice_is_given_by_its_name_before_anyone_has_picked_it():
    def titled(kind, number):
        text = f"{kind} agreement\n{contract(3 * number).document.text}"
        return Example(Document.from_text(text), Labels(facts=[Fact("kind", WHOLE_DOCUMENT, kind)]))

    labelled = [titled(kind, number) for number, kind in enumerate(["Sale", "Loan", "Sale"])]
    dataset = dataset_of([*labelled, contract(2)])
    (kind,) = dataset.facts.types
    facts = dataset.facts._replace(types=[kind._replace(values=(*kind.values, "Franchise"))])
    tagger = learning.train(dataset._replace(facts=facts), LEXICAL, seed=0)
    (labels,) = tagger.annotate(Batch.of([titled("Franchise", 9).document]))
    assert [fact.value for fact in labels.facts] == ["Franchise"]


def test_an_opening_is_served_first_while_only_the_choice_is_in_doubt():
    labelled = [passage for number in (0, 1, 3) for _, passage in passages_of(contract(number))]
    pool = [passage for _, passage in passages_of(contract(2))]
    dataset = dataset_of(labelled, pool)
    step = incremental.next_round(dataset, LEXICAL, None, seed=0, batch=1)
    assert dataset.tasks.documents[step.result.ranking[0]] is pool[0].document
