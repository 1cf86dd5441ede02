"""Nested spans, several tags and several texts, from labels to a stored tagger."""

import json
from dataclasses import replace

import pytest

import nextspan
from nextspan.core import Answer, Example, Labels, Layer, Span
from nextspan.core.document import NEW_PART, Document
from nextspan.core.layers import columns, known_tags, layers_in
from nextspan.core.scores import counts_by_label, overall
from nextspan.evaluation.held_out import predict_held_out
from nextspan.labelstudio.config.parsing import parse_config
from nextspan.models import Batch
from nextspan.models.crf.teacher_votes import said
from nextspan.models.export import save_tagger
from nextspan.supervision import aggregation
from tests.support.backend import nextspan as command
from tests.support.datasets import BANKS, EXAMPLES, TOWNS, batch_of, example, round_of, tagged
from tests.support.pages import TWO_TAGS, dialogue_config, html_config

DEEP = example(
    "The Bank of New York Club met Ann",
    *[("Bank of New York Club", "A"), ("Bank of New York", "A"), ("New York", "B"), ("Ann", "B")],
)


def test_each_depth_is_a_flat_layer_and_a_teacher_is_read_alike():
    layers = layers_in([DEEP])
    allowed, adjusted = known_tags([DEEP], layers)
    given = [mask.argmax(axis=1).tolist() for mask in columns(allowed, layers)]
    assert given == [[0, 1, 2, 2, 2, 2, 0, 3], [0, 1, 2, 2, 2, 0, 0, 3], [0, 0, 0, 3, 4, 0, 0, 3]]
    batch = Batch.of([DEEP.document]).with_predictions([{"m": DEEP.labels}])
    assert not adjusted and [said(batch, "m", layer).tolist() for layer in layers] == given


@pytest.mark.parametrize("name", ["dense", "lexical"])
def test_inner_spans_come_once_people_make_them(cache_dir, tmp_path, name):
    text = "He left the Bank of Madrid today."
    flat = round_of(EXAMPLES[:30], EXAMPLES[30:60], cache_dir, tagger=name).tagger
    tagger = round_of(EXAMPLES[:30] + BANKS, EXAMPLES[30:60], cache_dir, tagger=name).tagger
    assert len(flat.crfs) == 1
    assert tagged(tagger, cache_dir, text) == [
        [("Bank of Madrid", "Organisation"), ("Madrid", "Place")]
    ]
    batch = batch_of([example(text), example("")], tagger.spec.encoding, cache_dir)
    assert [each.spans for each in predict_held_out(tagger, batch, 38)] == tagger.tag(batch)
    save_tagger(tagger, tmp_path)
    assert [span["start"] for span in nextspan.load(tmp_path).tag([text])[0]] == [12, 20]
    assert sorted(nextspan.load(tmp_path).rank([text, "", "Hello"], strategy="ratio")) == [0, 1, 2]


def test_a_tag_gives_spans_only_in_its_own_texts(cache_dir):
    layers = parse_config(TWO_TAGS).layers

    def titled(each):
        text, shift = each.document.text, len(each.document.text + NEW_PART)
        body = [
            span._replace(start=span.start + shift, end=span.end + shift) for span in each.spans
        ]
        spans = [span for span in each.spans if span.label != "Place"] + body
        return Example(Document.from_text(text + NEW_PART + text), Labels(spans), layers=layers)

    tasks = [*map(titled, EXAMPLES[:60])]
    tagger = round_of(tasks[:40], tasks[40:], cache_dir).tagger
    text = "Anna Berg flew to Lisbon."
    both, alone = tagged(tagger, cache_dir, text + NEW_PART + text, text)
    assert both == [("Anna Berg", "Person"), *alone] and alone[1] == ("Lisbon", "Place")


def test_a_span_over_two_turns_is_learned_whole(cache_dir):
    layers = parse_config(dialogue_config()).layers
    names = [f"New\n\n{town}" for town in TOWNS]
    cut = [replace(example(f"We fly to {n} soon.", (n, "Place")), layers=layers) for n in names]
    tagger = round_of(cut + EXAMPLES[:20], [], cache_dir).tagger
    assert tagged(tagger, cache_dir, "We fly to New\n\nYork soon.") == [[("New\n\nYork", "Place")]]


def test_two_tags_on_one_range_are_two_spans_to_find():
    gold, layers = [[Span(0, 4, "A"), Span(0, 4, "X")]], [Layer(("A",)), Layer(("X",))]
    assert overall(counts_by_label(gold, gold, layers)) == (2, 2, 2)
    assert overall(counts_by_label(gold, [gold[0][:1]], layers)) == (1, 1, 2)
    assert overall(counts_by_label(gold, [gold[0][:1]])) == (1, 1, 1)


def test_a_team_is_merged_tag_by_tag():
    bank, town = BANKS[0].spans
    role, stray = bank._replace(label="Role"), Span(0, 3, "Role")
    given = [[bank, town, role], [bank, town, stray], [bank, role]]
    team = replace(
        BANKS[0], answers=[Answer(str(n), Labels(spans)) for n, spans in enumerate(given)]
    )
    (aggregate,) = aggregation.aggregate_all(
        [team], [Layer(("Organisation", "Place")), Layer(("Role",))]
    )
    assert {*aggregate.labels.spans} == {bank, town, role}


@pytest.mark.parametrize(
    ("config", "line"),
    [
        (html_config(), "<p>Anna <b>Berg</b> flew to  Lisbon.</p>"),
        (
            dialogue_config(),
            json.dumps({"turns": [{"who": "A", "said": "Anna Berg flew to Lisbon."}]}),
        ),
    ],
)
def test_tag_reads_what_the_project_held(cache_dir, tmp_path, config, line):
    tagger = round_of(EXAMPLES[:60], [], cache_dir, tagger="lexical").tagger
    save_tagger(tagger, tmp_path, {"config": config})
    (tmp_path / "new").write_text(line + "\n")
    found = json.loads(command("tag", tmp_path, tmp_path / "new").stdout)
    assert found["text"] == "Anna Berg flew to Lisbon."
    assert found["spans"] and found["spans"] == nextspan.load(tmp_path).tag([found["text"]])[0]
