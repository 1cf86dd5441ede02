import pytest

from nextspan.core import Document, Labels, Span
from nextspan.core.alignment import allowed_tags
from nextspan.labelstudio.results.annotations import annotation_of
from tests.support.stored import page
from tests.support.studio import CONFIG, region

TEXT = "Mira sailed to Lima\ntoday."
OURS = page(TEXT).regions(Labels([Span(0, 4, "Person"), Span(15, 19, "Place")]))


def quoting(text, *span):
    found = region(*span)
    found["value"]["text"] = text
    return found


def test_offsets_that_disagree_with_their_text_leave_both_places_unknown():
    result = [quoting("Mira ", 0, 4, "Person"), quoting("Lima", 5, 11, "Person")]
    read = annotation_of({"result": result}, page(TEXT))
    allowed, _ = allowed_tags(read.answer().on(Document.from_text(TEXT)), ["Person"])
    assert read.labels.spans == [Span(0, 4, "Person")]
    assert allowed.sum(axis=1).tolist() == [1, 3, 1, 3, 1, 1]


def test_the_editors_line_break_is_no_disagreement():
    read = annotation_of({"result": [quoting("Lima\\ntoday", 15, 25, "A")]}, page(TEXT))
    assert read.labels.spans and not read.misplaced


def test_regions_are_told_apart_by_their_text():
    result = [region(0, 4, "A"), region(10, 14, "A", to_name="title")]
    read = annotation_of(
        {"result": result},
        page(TEXT, CONFIG.replace("</View>", '<Text name="title" value="$t"/></View>')),
    )
    assert (read.labels.spans, read.elsewhere) == ([Span(0, 4, "A")], {"title": 1})


@pytest.mark.parametrize(
    ("record", "copied"),
    [
        ({"result": [], "parent_prediction": 1}, True),
        ({"result": OURS}, True),  # its prediction has been deleted since
        ({"result": OURS, "parent_prediction": 1, "lead_time": 0}, False),
        ({"result": [each | {"origin": "prediction"} for each in OURS]}, False),
        ({"result": [region(0, 4, "A")]}, False),
    ],
)
def test_a_copy_is_told_from_a_persons_work(record, copied):
    assert annotation_of(record, page()).copied == copied


def test_what_was_shown_is_known_after_its_prediction_is_rewritten():
    def shown(result, **more):
        now = [{"id": 1, "result": OURS[:1]}]
        return annotation_of({"result": result, **more}, page(), predictions=now).shown

    assert shown([OURS[0] | {"origin": "prediction-changed"}], parent_prediction=1) == 2
    assert shown([], parent_prediction=1) == 1 and shown([]) is None
