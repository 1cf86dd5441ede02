"""The limit on recall, for made-up counts whose true rates are known."""

import numpy as np
import pytest

from nextspan.core import Document, Example, Labels, Span
from nextspan.evaluation.calibration import SAMPLES
from nextspan.evaluation.recall import PeoplesPart, RecallEstimate, fewest_spans_for
from nextspan.evaluation.recall_evidence import BINS, RecallEvidence, SpanCount, WordCounts, gather
from nextspan.models.thresholds import Words, added_spans
from tests.support.datasets import batch_of, example, round_of
from tests.support.letters import letters

LAST = BINS - 1
DOUBTFUL = 12  # a bin


def by_bin(sure=0, doubtful=0, last=0):
    counts = [0] * BINS
    counts[0], counts[DOUBTFUL], counts[LAST] = sure, doubtful, last
    return counts


def estimate(names, dates=None, words=20_000, scale=5.0, clustering=1.0, noticed=1.0, **more):
    """`names` and `dates` are the true spans by bin. The texts are `scale` times the labelled."""
    true_spans = {"Name": names, "Date": dates or by_bin()}
    found = {label: counts[0] for label, counts in true_spans.items()}
    counts = WordCounts(by_bin(sum(found.values()), 200, words), found)
    evidence = RecallEvidence(
        documents=50,
        counts=counts,
        other_words=by_bin(0, 200 - names[DOUBTFUL], words),
        labels=list(true_spans),
        true_spans=[
            SpanCount(label, bin, bin, count)
            for label, counts in true_spans.items()
            for bin, count in enumerate(counts)
            if count
        ],
        clustering=[clustering] * (BINS - 1),
        noticed=[noticed] * SAMPLES,
    )
    return RecallEstimate(evidence, 250, more.pop("tagged", counts.times(scale)), **more)


def test_with_no_leak_the_limit_is_no_higher_than_the_binomial_one():
    assert [fewest_spans_for(target) for target in (95, 98, 99)] == [59, 149, 299]
    few, many = (estimate(by_bin(spans), clustering=2).at(0).low for spans in (298, 600))
    assert few < 99 < many, "with no leak, `gather` assumes that clustering"


@pytest.mark.parametrize("size", [1, 4])
def test_the_limit_holds_when_leaks_come_in_clusters(size):
    rng = np.random.default_rng(0)
    held = []
    for _ in range(1000):
        seen, true = size * rng.poisson([8 / size, 5 * 8 / size])
        low = estimate(by_bin(800, last=seen), clustering=size).at(0).low
        held.append(100 * 4000 / (4000 + true) >= low)
    assert 0.95 <= np.mean(held) < 1


def test_the_threshold_is_the_highest_that_reaches_the_target():
    known = estimate(by_bin(1000, doubtful=30, last=1))
    assert known.for_target(90).threshold is None
    reached = known.for_target(99)
    assert known.step_for(99) == DOUBTFUL and reached.low >= 99
    assert reached.other_words_hidden == pytest.approx(100 * 170 / 20_170, abs=0.01)
    short = known.for_target(99.7)
    assert short.low < 99.7 and short.threshold <= reached.threshold
    assert known.spans_needed(99.7) > 1000 and known.spans_needed(99.999) is None


def test_dates_do_not_hide_names_and_a_label_without_examples_has_no_figure():
    recall = estimate(by_bin(40, last=8), dates=by_bin(2000)).at(0)
    assert recall.low > 99 and recall.labels["Name"].low < 80 < 99 < recall.labels["Date"].low
    assert estimate(by_bin(40)).at(0).labels["Date"].low is None


def test_texts_with_fewer_spans_among_their_words_leak_a_larger_share():
    sparse = WordCounts(by_bin(500, 1000, 100_000), {"Name": 500})
    assert estimate(by_bin(1000, last=10), tagged=sparse).at(0).value == pytest.approx(90, abs=1.5)


def test_what_people_miss_lowers_the_limit():
    names = by_bin(1000, last=10)
    peoples = PeoplesPart({"Name": 1000}, leaks=[100.0] * SAMPLES, leaks_by_label={"Name": 1})
    alone = estimate(names).at(0)
    assert 100 - estimate(names, noticed=0.5).at(0).value > 1.8 * (100 - alone.value)
    assert estimate(names, peoples=peoples).at(0).value == pytest.approx(97.5, abs=0.2)


@pytest.fixture(scope="module")
def tagger():
    return round_of(letters(20), [], None, tagger="lexical").tagger


def evidence_of(tagger, examples):
    words = Words.by(tagger, batch_of(examples, None, None))
    return gather([(words, examples)], tagger.labels, np.ones(SAMPLES))


def test_a_readable_part_is_a_leak_and_a_wrong_label_is_not(tagger):
    text = "The parcel went to Kazumi by train ."
    truth = [example(text, (piece, "Person")) for piece in ("Kazumi", "Kazumi by")]
    counts = [evidence_of(tagger, [each]).true_spans for each in truth]
    assert [count.last_bin > 0 for (count,) in counts] == [False, True]


def test_leaks_of_one_name_or_one_document_count_as_a_cluster(tagger):
    def clustering(missed):
        examples = []
        for number, words in enumerate(missed):
            text = f"It is about {' '.join(words or ['rain'])} {number} ."
            spans = [Span(text.index(w), text.index(w) + len(w), "Person") for w in words]
            examples.append(Example(Document.from_text(text), Labels(spans)))
        return evidence_of(tagger, examples).clustering[0]

    names = [f"x{letter}x" for letter in "abcdefghijkl"]
    apart = clustering([[name] for name in names])
    assert clustering([["xax"]] * 12) > 3 * apart < clustering([names, *[[]] * 30])


def test_the_rest_of_a_word_that_a_span_cuts_is_added_at_any_threshold(tagger):
    text = "It is about abcdef ."
    batch = batch_of([example(text)], None, None)
    (words,) = Words(batch, tagger.decode(batch), [[Span(14, 16, "Person")]], None).uncertain(0.4)
    assert [text[span.start : span.end] for span in added_spans(text, words, 0.4)] == ["ab", "ef"]
