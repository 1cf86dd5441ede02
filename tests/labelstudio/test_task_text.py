import html
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextspan.core import Document, Labels, Span
from nextspan.labelstudio.config.parsing import parse_config
from nextspan.labelstudio.results.annotations import annotation_of
from nextspan.labelstudio.results.task_text import TaskText
from tests.support.pages import PAGES, TWO_TAGS, dialogue_config, html_config
from tests.support.stored import page
from tests.support.studio import region
from tests.support.texts import texts


def every_word(text):
    document = Document.from_text(text)
    starts, ends = document.starts.tolist(), document.ends.tolist()
    return [Span(a, b, "Place") for n, a in enumerate(starts) for b in ends[n : n + 2]]


def read(shown, regions):
    return annotation_of({"result": json.loads(json.dumps(regions))}, shown)


@pytest.mark.parametrize("name", PAGES)
def test_a_page_gives_the_words_that_a_reader_sees(name):
    text = " ".join(page(PAGES[name], html_config()).text.split())
    assert "Anna Berg" in text and "zebra" in text and "Lisbon" in text
    assert not any(unseen in text for unseen in ("Bob", "Oslo", "color", "&amp;"))


# Markup, and what it adds to the editor's count.
_FILLERS = [
    *[(" ", " "), ("\r\n  ", "\n  "), ("<br>", "\n"), ("&nbsp;", "\u00a0"), (" <hr>", " ")],
    *[(" <!-- x -->", " "), (" <script>1<2</script>", " "), (" <style>a{}</style>", " a{}")],
    (" <i hidden>🚀</i>", " 🚀"),
]
_AROUND = ["{}", "<b>{}</b>", "<div><i>{}</i></div>", "<table><td>{}</table>"]
_WORDS = st.text("aé<&北🚀", min_size=1, max_size=4)


@given(st.lists(st.tuples(_WORDS, st.sampled_from(_AROUND), st.sampled_from(_FILLERS))))
def test_offsets_in_html_count_as_the_editor_does(parts):
    source, counted = "<div>", ""
    for word, around, (filler, adds) in parts:
        source, counted = source + around.format(html.escape(word)) + filler, counted + word + adds
    shown = page(source, html_config())
    spans = every_word(shown.text)
    regions = shown.regions(Labels(spans))
    assert shown.text.split() == [word for word, *_ in parts]
    for value in (each["value"] for each in regions):
        start, end = value.pop("globalOffsets").values()
        assert (counted[start], counted[end - 1]) == (value["text"][0], value["text"][-1])
    assert read(shown, regions).labels.spans == spans
    regions = shown.regions(Labels(spans))
    for each in regions:
        each["value"] |= {"start": "/gone[1]", "text": None}
    assert read(shown, regions).labels.spans == spans


def test_a_place_in_a_node_counts_utf_16_units():
    shown = page("<p>a</p><p>🚀 <!-- -->to <b>Li</b>ma</p>", html_config())
    (found,) = shown.regions(Labels([Span(5, 12, "Place")]))
    assert found["value"] == {
        "start": "/p[2]/text()[1]",
        "startOffset": 3,
        "end": "/p[2]/text()[2]",
        "endOffset": 2,
        "globalOffsets": {"start": 3, "end": 10},
        "text": "to Lima",
        "hypertextlabels": ["Place"],
    }


def test_a_page_of_many_open_tags_is_read():
    assert page("<span>" * 3000 + "Lima", html_config()).text == "Lima"


@given(st.lists(texts, max_size=4))
def test_offsets_in_turns_hold_both_ways(turns):
    shown = page(json.dumps([{"who": "A", "said": each} for each in turns]), dialogue_config())
    spans = every_word(shown.text)
    assert read(shown, shown.regions(Labels(spans))).labels.spans == spans


def test_a_span_crosses_turns():
    turns = [{"who": "A", "said": "🚀 to New"}, {"who": "B"}, {"who": "A", "said": "York!"}]
    shown = page(json.dumps(turns), dialogue_config())
    value = {"start": "0", "startOffset": 6, "end": 2, "endOffset": 4, "paragraphlabels": ["Place"]}
    ((start, end, *_),) = read(shown, [{"from_name": "ner", "value": value}]).labels.spans
    assert shown.text[start:end].split() == ["New", "York"]
    assert read(shown, [{"from_name": "ner", "value": value | {"end": "3"}}]).unreadable


def test_each_region_returns_to_its_own_tag_and_text():
    shown = TaskText(parse_config(TWO_TAGS), ["Mira\fin Oslo", "Lima won"])
    drawn = [
        region(0, 4, "Person", from_name="who", to_name="title"),
        region(0, 4, "Organisation", from_name="who", to_name="body"),
        region(0, 4, "Place", from_name="where", to_name="body"),
    ]
    spans = read(shown, drawn).labels.spans
    assert [shown.text[span.start : span.end] for span in spans] == ["Mira", "Lima", "Lima"]
    written = shown.regions(
        Labels([*spans, Span(8, 12, "Place")])
    )  # no tag on the title has that label
    assert len({each["id"] for each in written}) == len(written) == 3
    for ours, theirs in zip(written, drawn, strict=True):
        assert (ours["from_name"], ours["to_name"]) == (theirs["from_name"], theirs["to_name"])
        assert ours["value"].items() >= theirs["value"].items()


@pytest.mark.parametrize("before", ["So  ", " ", "Hi\n\n"])
def test_the_editor_misquotes_a_prefilled_span_after_odd_white_space(before):
    shown = page(json.dumps([{"said": f"{before}Marie Curie ran."}]), dialogue_config())
    spans = [Span(len(before), len(before) + 11, "Person")]
    (found,) = shown.regions(Labels(spans))
    found["value"]["text"] = "arie Curie "
    assert read(shown, [found]).labels.spans == spans
    found["value"]["text"] = "Lisbon"
    assert read(shown, [found]).misplaced


@pytest.mark.parametrize(
    ("before", "counted"),  # as the editor counted them in Chromium
    [
        ("<noscript>Turn on</noscript>", 0),
        ("<p>a</p><noscript>Turn <b>on</b> &amp; go</noscript>", 24),
        ("<p>a<noscript><img src=x></noscript></p>", 16),
        ("<p>a</p><iframe src='https://www.youtube.com/x'>No <b>frame</b></iframe>", 16),
        ("<p>a</p><template><p>Bobby</p></template>", 1),
    ],
)
def test_markup_that_a_browser_takes_for_text_is_counted(before, counted):
    shown = page(f"{before}<p>Lima</p>", html_config())
    (found,) = shown.regions(Labels([Span(len(shown.text) - 4, len(shown.text), "Place")]))
    assert found["value"]["globalOffsets"]["start"] == counted and "Turn" not in shown.text
