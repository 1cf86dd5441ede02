import pytest

from nextspan.core import Document, Example, Labels, Span
from nextspan.models import Tagger
from tests.support.datasets import round_of, tagged

NAMES = ["Ann Lovell", "Bo Marsh", "Cy Tanner", "Di Archer", "Ed Fowler", "Flo Mercer"]
NOUNS = ["Rain", "Music", "Money", "Bread", "Water", "Paper"]
NEW = "We wrote to Gus Redfearn today. Redfearn came later. REDFEARN came later. Snow came later."


def judgments(marks_the_surname):
    """Only the first mention shows that a word is a name."""
    examples = []
    for name, noun in zip(NAMES, NOUNS, strict=True):
        surname = name.split()[1]
        text = f"We wrote to {name} today. {noun} came later. {noun}y came later. Ask {surname}."
        spans = [Span(12, 12 + len(name), "Person")]
        if marks_the_surname:
            spans.append(Span(text.rindex(surname), len(text) - 1, "Person"))
        examples.append(Example(Document.from_text(text), Labels(spans)))
    return examples


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spreading") / "tagger"
    round_of(judgments(True), [], None, tagger="lexical").tagger.save(folder)
    return Tagger.load(folder)


def test_a_name_is_found_as_a_bare_surname_and_in_capitals(tagger):
    (spans,) = tagged(tagger, None, NEW)
    assert [text for text, _ in spans] == ["Gus Redfearn", "Redfearn", "REDFEARN"]


def test_a_name_does_not_spread_to_another_document_or_to_a_word_in_lower_case(tagger):
    first = "We wrote to Gus Snow today. The snow came later."
    assert tagged(tagger, None, first, "Snow came later.") == [[("Gus Snow", "Person")], []]


def test_a_label_whose_repeats_people_leave_does_not_spread():
    tagger = round_of(judgments(False), [], None, tagger="lexical").tagger
    assert tagged(tagger, None, NEW) == [[("Gus Redfearn", "Person")]]
