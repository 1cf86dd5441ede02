"""Regions that the editor moves in a turn with odd white space. The values are the editor's own."""

from nextspan.labelstudio import TaskText, parse_config
from nextspan.labelstudio.results.annotations import annotation_of
from nextspan.labelstudio.results.edits import without_slips
from tests.support.pages import dialogue_config

SAID = "Well,   yes.\n\n  Anna Berg   flew to  Lisbon with   Bob Smith today."
CONFIG = parse_config(dialogue_config())
PAGE = TaskText(CONFIG, CONFIG.values_in({"turns": [{"who": "A", "said": SAID}]}))


def record(id, start, end):
    value = {"start": "0", "end": "0", "startOffset": start, "endOffset": end, "text": "ith Bo"}
    names = {"id": id, "from_name": "ner", "to_name": "chat", "type": "paragraphlabels"}
    return {"result": [names | {"value": value | {"paragraphlabels": ["Place"]}}]}


def words(record):
    return [SAID[span.start : span.end] for span in annotation_of(record, PAGE).labels.spans]


def test_a_prefilled_region_is_put_back_by_its_id():
    assert (
        words(record("ns-37-43-of3", 37, 43)) == words(record("ns-37-43-of3", 45, 51)) == ["Lisbon"]
    )


def test_a_drawn_region_is_put_back_where_it_was_last_read():
    known = annotation_of(record("drawn", 37, 43), PAGE)
    assert words(without_slips(record("drawn", 45, 51), known, PAGE)) == ["Lisbon"]


def test_one_that_had_slipped_before_it_was_read_is_not_exported():
    assert words(record("drawn", 45, 51)) == []
    assert annotation_of(record("drawn", 45, 51), PAGE).misplaced == 1
