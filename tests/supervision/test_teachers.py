import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nextspan
from nextspan.core import Document, Labels, Span, tags
from nextspan.core.scores import counts_by_label, overall
from nextspan.labelstudio.results.annotations import predicted_in
from nextspan.models import Batch, Tagger
from nextspan.models.crf.teacher_votes import said
from nextspan.models.export import save_tagger
from tests.support.datasets import EXAMPLES, LABELS, batch_of, example, flat, round_of
from tests.support.stored import page
from tests.support.studio import region
from tests.support.teams import careless
from tests.support.texts import texts


def taught(examples, **teachers):
    return [
        replace(e, predicted={name: Labels(own(e)) for name, own in teachers.items()})
        for e in examples
    ]


def good(each):
    return each.spans


def noise(each):
    word = random.Random(each.document.text).randrange(len(each.document))
    return [Span(int(each.document.starts[word]), int(each.document.ends[word]), "Place")]


def f1(tagger, examples, cache):
    found = tagger.tag(batch_of(examples, tagger.spec.encoding, cache))
    return overall(counts_by_label([each.spans for each in examples], found)).f1


@given(texts, st.lists(st.tuples(st.integers(-2, 40), st.integers(0, 60), st.sampled_from("AaB?"))))
def test_any_spans_become_tags_that_a_tagger_could_give(text, spans):
    batch = Batch.of([Document.from_text(text)] * 3)
    spans = [Span(*each) for each in spans]
    given = said(
        batch.with_predictions([{"m": Labels(spans)}, {}, {"m": Labels(spans)}]), "m", *flat("AB")
    )
    first, unheard, last = np.split(given, 3)
    assert (first == last).all() and (unheard == -1).all()
    before = np.roll(given, 1)
    before[batch.sentences[:-1]] = 5
    assert np.isfinite(tags.legal_transitions(5)[before, given][given >= 0]).all()


@pytest.mark.parametrize("tagger", ["dense", "lexical"])
def test_before_any_label_the_spans_are_the_teachers(cache_dir, tmp_path, tagger):
    pool = taught(EXAMPLES[:80], llm=lambda e: careless(e, 1))
    round_of([], pool, cache_dir, tagger=tagger).tagger.save(tmp_path / "tagger")
    stored = Tagger.load(tmp_path / "tagger")
    found = stored.tag(batch_of(pool, stored.spec.encoding, cache_dir))
    assert [{s[:3] for s in own} for own in found] == [
        {s[:3] for s in e.predicted["llm"].spans} for e in pool
    ]
    assert min(span.score for own in found for span in own) < 0.95, "nobody has checked them yet"


@pytest.mark.parametrize("labelled", [0, 3])
def test_the_export_keeps_what_a_teacher_taught(cache_dir, tmp_path, labelled):
    examples = taught(EXAMPLES[:200], llm=good)
    save_tagger(round_of(examples[:labelled], examples[labelled:], cache_dir).tagger, tmp_path)
    test = EXAMPLES[200:260]
    found = nextspan.load(tmp_path).tag(each.document.text for each in test)
    spans = [[Span(**span) for span in own] for own in found]
    untaught = round_of(examples[:3], examples[3:], cache_dir, teachers="none").tagger
    ours = overall(counts_by_label([each.spans for each in test], spans)).f1
    assert ours > max(85, f1(untaught, test, cache_dir) + 5)


def test_the_best_teacher_leads_and_a_bad_one_stops_counting(cache_dir):
    examples = taught(
        EXAMPLES[:120], noise=noise, sloppy=lambda e: careless(e, 0), good=good, mute=lambda e: []
    )
    tagger = round_of(examples[:30], examples[30:], cache_dir, tagger="lexical").tagger
    counted = [(version, bool(weight)) for version, weight in tagger.teachers.items()]
    assert counted == [("good", True), ("sloppy", True), ("noise", False)]
    assert f1(tagger, examples[30:], cache_dir) > 98
    chosen = round_of(examples[:30], [], cache_dir, tagger="lexical", teachers=" Sloppy, x").tagger
    assert [*chosen.teachers] == ["sloppy"]


def test_a_teacher_says_nothing_of_labels_that_it_lacks_or_that_we_lack(cache_dir):
    def people(each):
        names = {"Person": "PERSON", "Place": "GPE"}
        return [s._replace(label=names[s.label]) for s in each.spans if s.label in names]

    examples = taught(EXAMPLES[:120], ner=people)
    counted, deaf = (
        round_of(examples[:40], examples[40:], cache_dir, teachers=t).tagger
        for t in ("all", "none")
    )
    assert max(counted.teachers.values()) > 1
    assert f1(counted, examples[40:], cache_dir) >= f1(deaf, examples[40:], cache_dir) - 1


def test_disagreement_and_a_label_that_only_the_teacher_found_come_first(cache_dir):
    rare = example("They met at noon, and took aspirin with their tea.", ("aspirin", "Drug"))
    examples = taught([*EXAMPLES[:100], rare], llm=good)
    examples[90] = replace(examples[90], predicted={"llm": Labels([])})
    for place in range(0, 60, 4):
        examples[place] = replace(
            examples[place], predicted={"llm": Labels(careless(examples[place], 0))}
        )
    order = round_of(examples[:60], examples[60:], cache_dir, [*LABELS, "Drug"]).ranking.tolist()
    assert order.index(100) < 5
    examples[90] = replace(examples[90], predicted={"llm": Labels(examples[90].spans)})
    agreed = round_of(examples[:60], examples[60:], cache_dir, [*LABELS, "Drug"]).ranking.tolist()
    assert order.index(90) < agreed.index(90)


def test_our_own_predictions_and_misplaced_spans_never_count():
    wrong = region(0, 3, "Place")
    wrong["value"]["text"] = "Lima"
    stored = [
        7,
        {"model_version": "old name", "result": [region(0, 4, "Person") | {"id": "ns-0-4-of1"}]},
        {"model_version": "llm", "result": [region(0, 4, "Place")]},
        {"model_version": "llm", "result": [wrong, region(0, 4, "X", from_name="other")]},
        {"model_version": None, "result": [region(0, 4, "Person")]},
    ]
    found = predicted_in(stored, page("Anna saw, far from where she began, Lima"))
    assert {name: labels.spans for name, labels in found.items()} == {
        "llm": [Span(0, 3, ""), Span(36, 40, "")],
        "undefined": [Span(0, 4, "Person")],
    }


def test_a_teacher_that_was_never_tried_does_not_overrule_a_trained_tagger(cache_dir):
    pool = taught(EXAMPLES[100:160], llm=lambda e: careless(e, 0))
    assert f1(round_of(EXAMPLES[:100], pool, cache_dir).tagger, pool, cache_dir) > 85


def test_a_teacher_that_misses_most_spans_still_teaches_the_tagger_to_find_them(cache_dir):
    def few(each):
        rng = random.Random(each.document.text)
        return [span for span in each.spans if rng.random() < 0.3]

    test = EXAMPLES[200:]
    theirs = overall(counts_by_label([each.spans for each in test], map(few, test))).f1
    tagger = round_of([], taught(EXAMPLES[:200], llm=few), cache_dir).tagger
    assert f1(tagger.alone, test, cache_dir) > theirs
