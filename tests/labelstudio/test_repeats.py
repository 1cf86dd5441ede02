"""Mark one, get all."""

import pytest

from nextspan.core.occurrences import repeats
from nextspan.labelstudio import TaskText, parse_config
from nextspan.labelstudio.results.annotations import annotation_of
from nextspan.labelstudio.results.repeats import Screen
from tests.support.studio import CONFIG, region, spans_in


@pytest.mark.parametrize(
    "marked",
    [
        "<Anna> met Annabel, ANNA and [Anna]'s aunt. [Anna] left.",
        "Take <aspirin>. [Aspirin] helps, unlike Aspirin Plus.",
        "In <May> we may go, or in [May].",
        "From <York> to New York, York Road and [York].",
        "<breast cancer > or [breast\ncancer]",
        "<東京>と[東京]都",
        "<이상> 시인과 [이상]의 시는 이상하다. [이상]에게는 더이상 없다",
        "<a.b*> axbb [a.b*]",
        "😀 <Lima> 😀 [Lima]",
    ],
)
def test_a_repeat_is_the_same_name_and_no_part_of_another(marked):
    text, places, start = "", {">": [], "]": []}, 0
    for letter in marked:
        if letter in "<[":
            start = len(text)
        elif letter in places:
            places[letter].append((start, len(text)))
        else:
            text += letter
    assert repeats(text, places[">"][0]) == places["]"]


PAGE = TaskText(parse_config(CONFIG), ["Lima, Lima, Lima and Lima"])
A, B, C, D = (region(n, n + 4, "Place") | {"id": f"r{n}"} for n in (0, 6, 12, 21))


def test_a_region_that_is_there_is_never_touched():
    theirs = region(6, 16, "Person") | {"id": "ns-6-16-of1"}
    screen = Screen({"predictions": [{"result": [theirs]}]}, PAGE)
    assert spans_in(screen.answer([A], PAGE)) == spans_in([D])


def test_a_repeat_that_was_deleted_does_not_come_back():
    screen = Screen({}, PAGE)
    b, c, d = screen.answer([A], PAGE)
    assert spans_in([b, c, d]) == spans_in([B, C, D]) and "score" not in b
    assert screen.answer([A, b, d], PAGE) == []
    assert screen.answer([b, d], PAGE) == []
    assert screen.answer([b, d, A | {"id": "anew"}], PAGE) == []


def test_deleting_a_span_of_a_saved_annotation_marks_nothing():
    assert Screen({"annotations": [{"result": [A, B]}]}, PAGE).answer([A], PAGE) == []


def test_after_an_undo_or_for_someone_else_they_are_offered_again():
    screen = Screen({}, PAGE)
    screen.answer([A], PAGE)
    assert spans_in(screen.answer([B], PAGE)) == spans_in([A, C, D])


def test_a_region_that_a_draft_has_saved_before_its_call_gets_its_repeats():
    assert spans_in(Screen({"drafts": [{"result": [A]}]}, PAGE).answer([A], PAGE)) == spans_in(
        [B, C, D]
    )


@pytest.mark.parametrize("label", ["Place", "Person"])
def test_after_reset_they_come_again_under_any_label(label):
    screen = Screen({}, PAGE)
    b, _, d = screen.answer([A], PAGE)
    screen.answer([A, b, d], PAGE)
    anew = region(0, 4, label)
    assert spans_in(screen.answer([anew], PAGE)) == [(n, n + 4, label) for n in (6, 12, 21)]


def test_a_change_of_label_sends_no_region_that_is_on_screen():
    def as_person(region):
        return region | {"value": region["value"] | {"labels": ["Person"]}}

    screen = Screen({}, PAGE)
    b, _, _ = screen.answer([A], PAGE)
    assert screen.answer([as_person(b)], PAGE) == []
    assert screen.answer([as_person(b), as_person(A)], PAGE) == []


def test_a_task_with_repeats_was_not_labelled_unaided():
    repeats = Screen({}, PAGE).answer([A], PAGE)
    assert annotation_of({"result": [A, *repeats]}, PAGE).is_aided
    assert not annotation_of({"result": [A, B]}, PAGE).is_aided
