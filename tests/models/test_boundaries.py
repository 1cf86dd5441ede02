"""Spans that begin or end inside a word, or run over what looks like a sentence's end."""

import json
import random
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nextspan.active import incremental
from nextspan.core import Document, Example, Labels, Span, labels_in, trimmed
from nextspan.evaluation.mistakes import disagreements
from nextspan.formats.writing import as_conll
from nextspan.models import Tagger
from nextspan.settings import Method
from tests.support.datasets import EXAMPLES, batch_of, dataset_of, round_of, tagged
from tests.support.languages import GERMAN_DATES, HEBREW, KOREAN, marked
from tests.support.texts import texts


def lexical(labelled, pool=(), labels=None, **more):
    labels = labels or labels_in(labelled)
    return round_of(labelled, pool, None, labels, tagger="lexical", **more).tagger


def keys(tagger, examples, cache=None):
    found = tagger.tag(batch_of(examples, tagger.spec.encoding, cache))
    return [[span.key for span in own] for own in found]


def gold(examples):
    return [[span.key for span in each.spans] for each in examples]


@pytest.mark.parametrize("examples", [KOREAN, HEBREW], ids=["suffixes", "prefixes"])
def test_affixes_are_left_out_also_by_a_saved_tagger(examples, tmp_path):
    lexical(examples[:60]).save(tmp_path / "tagger")
    assert keys(Tagger.load(tmp_path / "tagger"), examples[60:]) == gold(examples[60:])
    stored = json.loads((tmp_path / "tagger" / "tagger.json").read_text("utf-8"))
    assert json.dumps(stored, ensure_ascii=False).isascii()  # it holds none of their words


def test_two_spans_in_one_word(cache_dir):
    doses = [
        marked(f"{verb} [{number}|Amount][{unit}|Unit] a day.")
        for verb in ("Take", "She got")
        for number, unit in zip((5, 10, 250, 40, 75), ("mg", "ml", "mg", "g", "mg/kg"), strict=True)
    ]
    tagger = round_of(doses, [], cache_dir, ["Amount", "Unit"]).tagger
    assert keys(tagger, doses, cache_dir) == gold(doses)
    assert tagged(tagger, cache_dir, "Take 125ml a day.") == [[("125", "Amount"), ("ml", "Unit")]]


@pytest.mark.parametrize("seed", range(3))
def test_slips_of_a_letter_teach_no_cut_but_some_doubt(seed, cache_dir):
    rng = random.Random(seed)
    slipped = [
        each.with_spans([s._replace(end=s.end - (rng.random() < 0.1)) for s in each.spans])
        for each in EXAMPLES[:100]
    ]
    tagger = round_of(slipped, [], cache_dir).tagger
    found = tagger.tag(batch_of(slipped, tagger.spec.encoding, cache_dir))
    assert all(s.end in e.document.ends for e, own in zip(slipped, found, strict=True) for s in own)
    assert 0.8 < max(span.score for own in found for span in own) < 0.99


def test_a_term_is_found_under_the_affixes_that_people_left_out():
    terms = {"Place": ["여수", "Ann"]}
    tagger = lexical(KOREAN[:40], terms=terms)
    assert tagged(tagger, None, "여수에서") == [[("여수", "Place")]]
    for text, uses in (("여수에서 여수", 2), ("여수시청 Annual", 0)):
        alone = dataset_of([marked(text)], [], Method(tagger="lexical"), None, tagger.labels)
        assert tagger.crfs[0].terms.record(alone.tasks, alone.allowed)[1].sum() == uses


def _taught(examples, shift=0):
    return [
        replace(e, predicted={"llm": Labels([s._replace(end=s.end - shift) for s in e.spans])})
        for e in examples
    ]


def test_a_teachers_offsets_hold_before_the_first_label_unless_it_miscounts():
    pool = _taught(KOREAN)
    assert keys(lexical([], pool, ["Person", "Place"]), pool) == gold(pool)
    pool = _taught(EXAMPLES[:60], shift=1)
    assert not lexical([], pool, labels_in(pool)).crfs[0].boundaries


def test_an_edit_inside_a_word_is_learned_at_once(cache_dir):
    method, whole = Method(), marked("We met in [Parisian|Place] cafés.")
    cut = marked("We met in [Paris|Place]ian cafés.")
    before, after = (dataset_of([each], [], method, cache_dir) for each in (whole, cut))
    assert incremental._hashes(before) != incremental._hashes(after)


@pytest.mark.parametrize("tagger", ["dense", "lexical"])
def test_a_false_sentence_end_does_not_keep_a_span_from_being_learned(tagger, cache_dir):
    assert all(len(each.document.sentences) == 3 for each in GERMAN_DATES)  # by English rules
    learned = round_of(GERMAN_DATES, [], cache_dir, ["Date"], tagger=tagger).tagger
    assert keys(learned, GERMAN_DATES, cache_dir) == gold(GERMAN_DATES)


def test_a_phrase_is_compared_without_its_particle():
    written = "[부산|Place]에서 왔다", "[부산|Person]은 크다", "부산에서 산다"
    (found,) = disagreements(dict(enumerate(map(marked, written))))
    assert found == ("부산", {"Place": [0], "Person": [1], "": [2]})


def test_conll_splits_a_word_where_a_span_ends():
    lines = as_conll(marked("[부산|Place]에서 왔다. ב[חיפה|Place]")).split("\n")
    assert lines[:5] == ["부산\tB-Place", "에서\tO", "왔다\tO", ".\tO", ""]
    assert lines[5:7] == ["ב\tO", "חיפה\tB-Place"]


@settings(max_examples=25)
@given(st.lists(texts, min_size=1, max_size=4), st.randoms(use_true_random=False))
def test_any_offsets_can_be_learned_and_every_span_is_a_real_range(written, rng):
    examples = [marked("[a|A]b [c|B][d|A]")]
    for text in written * 3:
        edges = sorted(rng.randint(0, len(text)) for _ in range(6))
        spans = [Span(*edges[n : n + 2], rng.choice("AB")) for n in (0, 1, 4)]
        examples.append(Example(Document.from_text(text), Labels(spans)))
    for example, found in zip(examples, keys(lexical(examples), examples), strict=True):
        assert [
            span.key for span in trimmed(example.with_spans([Span(*k) for k in found]))
        ] == found
        assert all(one[1] <= other[0] for one, other in zip(found, found[1:], strict=False))
