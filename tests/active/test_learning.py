"""One round, with the real encoders."""

import subprocess
import sys
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given, settings

from nextspan.active import learning
from nextspan.core import Document
from nextspan.core.scores import counts_by_label, overall
from nextspan.encoders.encoding import _load
from nextspan.models.batch import encoded_batch
from nextspan.settings import Method
from nextspan_strategies import STRATEGIES
from tests.support.datasets import EXAMPLES, LABELS, dataset_of, example, round_of, tagged
from tests.support.texts import texts

TAGGERS = ["dense", "paper", "lexical"]


@pytest.fixture(scope="module")
def tagger(cache_dir):
    return round_of(EXAMPLES[:80], EXAMPLES[80:200], cache_dir).tagger


def test_the_default_tagger_learns_the_sample(tagger, cache_dir):
    test = EXAMPLES[200:]
    batch = encoded_batch([each.document for each in test], tagger.spec.encoding, cache_dir)
    assert overall(counts_by_label([each.spans for each in test], tagger.tag(batch))).f1 > 80


@pytest.mark.parametrize("name", TAGGERS)
def test_every_strategy_works_with_every_tagger(name, cache_dir):
    method = Method(tagger=name, positive_set="tagger")
    dataset = dataset_of(EXAMPLES[:10], EXAMPLES[10:45], method, cache_dir)
    tagger = learning.train(dataset, method, seed=0)
    for strategy in STRATEGIES:
        chosen = method.overridden(strategy=strategy)
        ranking = learning.rank(dataset, chosen, tagger, seed=0, batch=5).ranking
        assert sorted(ranking) == dataset.pool.tolist()


@pytest.mark.parametrize("name", TAGGERS)
def test_no_labels_only_o_and_an_empty_pool_are_normal(name, cache_dir):
    nothing = round_of([], EXAMPLES[:5], cache_dir, tagger=name)
    assert nothing.tagger is None and sorted(nothing.ranking) == [0, 1, 2, 3, 4]
    outside = round_of([example("it rained")], EXAMPLES[:5], cache_dir, tagger=name)
    assert tagged(outside.tagger, cache_dir, "it rained") == [[]] and len(outside.ranking) == 5
    one_label = round_of([example("Anna ran", ("Anna", "Person"))], [], cache_dir, tagger=name)
    assert tagged(one_label.tagger, cache_dir, "Anna ran") == [[("Anna", "Person")]]


def test_copies_and_blanks_come_last(cache_dir):
    pool = [example(""), EXAMPLES[0], EXAMPLES[20], EXAMPLES[20], example(" \n"), EXAMPLES[21]]
    result = round_of(EXAMPLES[:10], pool, cache_dir)
    assert result.useful == 2 and (result.ranking[2:] - 10).tolist() == [1, 3, 0, 4]


def test_an_unknown_token_is_not_learned_as_outside(cache_dir):
    unknown = [example(f"Lisbon is {word}", ("Lisbon", "removed")) for word in "abcde"]
    labelled = [example("Lisbon is far", ("Lisbon", "Place")), *unknown]
    tagger = round_of(labelled, [], cache_dir).tagger
    assert tagged(tagger, cache_dir, "Lisbon is a") == [[("Lisbon", "Place")]]


def test_fifty_labels_in_any_script(cache_dir):
    labels = [f"类 {number}-x" for number in range(50)]
    labelled = [example(f"take w{n}x now", (f"w{n}x", label)) for n, label in enumerate(labels)]
    tagger = round_of(labelled, EXAMPLES[:5], cache_dir, labels).tagger
    assert tagged(tagger, cache_dir, "take w49x now") == [[("w49x", labels[49])]]


def test_chinese_needs_no_spaces(cache_dir):
    labelled = [example("王明住在北京。", ("王明", "Person"), ("北京", "Place"))]
    tagger = round_of(labelled, [], cache_dir).tagger
    assert tagged(tagger, cache_dir, "王明住在北京。") == [[("王明", "Person"), ("北京", "Place")]]


def test_a_long_text_is_tagged_throughout(tagger, cache_dir):
    unpunctuated = "and then it rained on the old town " * 125 + "said Maria Lopez in Lisbon"
    pages = "It was a quiet and rather cold day. " * 40 + "Dr. Maria Lopez flew to Lisbon.\n\n"
    one, many = tagged(tagger, cache_dir, unpunctuated, pages * 12)
    assert one[-2:] == [("Maria Lopez", "Person"), ("Lisbon", "Place")]
    assert many.count(("Lisbon", "Place")) == 12


@pytest.fixture
def no_bfloat16(monkeypatch):
    """Intel's AMX rounds it differently for each size of batch, which could hide our faults."""
    without = {**torch.cpu.get_capabilities(), "avx512_bf16": False}
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: without)
    monkeypatch.setattr("nextspan.encoders.encoding._encoders", cache(_load))


def test_spans_depend_on_the_text_and_the_tagger_alone(tagger, no_bfloat16, tmp_path):
    documents, encoding = (
        [each.document for each in EXAMPLES[200:260]],
        tagger.spec.encoding,
    )
    together = tagger.tag(encoded_batch(documents, encoding, tmp_path / "together"))
    alone = [tagger.tag(encoded_batch([d], encoding, tmp_path / "alone"))[0] for d in documents]
    assert tagger.tag(encoded_batch(documents[::-1], encoding, tmp_path / "alone")) == alone[::-1]
    for some, others in zip(together, alone, strict=True):
        assert [span[:3] for span in some] == [span[:3] for span in others]
        assert np.allclose([s.score for s in some], [s.score for s in others], atol=0.002)


@settings(max_examples=60)
@given(texts)
def test_any_prediction_lies_inside_its_text(tagger, cache_dir, text):
    text = f"Anna{text} Lisbon"
    (spans,) = tagger.tag(
        encoded_batch([Document.from_text(text)], tagger.spec.encoding, cache_dir)
    )
    for start, end, label, score in spans:
        assert 0 <= start < end <= len(text) and label in LABELS and 0 <= score <= 1
        assert text[start:end] == text[start:end].strip()


def test_lexical_loads_no_torch():
    code = (
        "import sys; from tests.support.datasets import *;"
        "round_of(EXAMPLES[:9], EXAMPLES[9:], None, tagger='lexical');"
        "print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_self_training_changes_the_tagger_and_not_the_ranking(cache_dir):
    method, test = Method(), EXAMPLES[200:]
    dataset = dataset_of(EXAMPLES[:8], EXAMPLES[8:200], method, cache_dir)
    result = learning.run_round(dataset, method, seed=0, batch=5)
    plain = learning.train(dataset, method, seed=0)
    ranked = learning.rank(dataset, method, plain, seed=0, batch=5)
    assert result.ranking.tolist() == ranked.ranking.tolist()
    batch = encoded_batch([each.document for each in test], method.spec.encoding, cache_dir)
    gold = [each.spans for each in test]
    own, without = (overall(counts_by_label(gold, t.tag(batch))) for t in (result.tagger, plain))
    assert own.recall > without.recall
