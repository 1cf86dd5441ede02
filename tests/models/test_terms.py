import pytest

from nextspan.models import Tagger
from tests.support.datasets import EXAMPLES, example, round_of, tagged

TERMS = {"Place": ["blue lagoon", "Lagoon", "mud-flat"], "Organisation": ["WHO"]}


def test_terms_fill_in_and_order_before_any_label(cache_dir, tmp_path):
    pool = [*EXAMPLES[:20], example("The Blue Lagoon is warm.")]
    result = round_of([], pool, cache_dir, terms=TERMS)
    assert result.ranking[0] == 20
    result.tagger.save(tmp_path / "tagger")
    text = "who told the WHO of the Blue  Lagoon, a Mud-flat and lagoons"
    assert tagged(Tagger.load(tmp_path / "tagger"), cache_dir, text) == [
        [("WHO", "Organisation"), ("Blue  Lagoon", "Place"), ("Mud-flat", "Place")]
    ]


@pytest.mark.parametrize("tagger", ["dense", "lexical"])
def test_a_term_holds_until_annotators_refuse_it(cache_dir, tagger):
    text, labelled = "they swam in the lagoon today.", [example("Anna slept.", ("Anna", "Person"))]
    trusting = round_of(labelled, [], cache_dir, tagger=tagger, terms=TERMS).tagger
    assert ("lagoon", "Place") in tagged(trusting, cache_dir, text)[0]
    labelled.append(example("A lagoon is shallow."))
    refusing = round_of(labelled, [], cache_dir, tagger=tagger, terms=TERMS).tagger
    assert ("lagoon", "Place") not in tagged(refusing, cache_dir, text)[0]


@pytest.mark.parametrize(
    ("term", "written"),
    [
        ("Harlow's disease", "Harlow’s disease"),
        ("Béranville", "Be\u0301ranville"),
        ("ilaç", "İlaç"),
        ("İzmir", "İZMİR"),
        ("velorin", "velo-\nrin"),
        ("velorin", "velo\u00adrin"),
        ("mud-flat", "mud-\nflat"),
        ("fibrosis", "\ufb01brosis"),
        ("Brisk Mills", "Brisk\nMills"),
        ("स्थान", "स्\u200dथान"),
    ],
)
def test_a_term_is_found_however_it_was_typeset(term, written):
    tagger = round_of([], [example("Hi.")], None, tagger="lexical", terms={"Place": [term]}).tagger
    text = f"The contract was sent to the {written} office, and was signed on\nthe same day."
    assert tagged(tagger, None, text) == [[(written, "Place")]]


def test_a_pattern_holds_until_annotators_refuse_it(tmp_path):
    terms = {"Place": [{"regex": r"[A-Z]\d+-\d+"}], "Person": [{"regex": "{email}"}]}
    text = "tell jo.doe@example.org of room B12-7 now"
    round_of([], [example("Hi.")], None, tagger="lexical", terms=terms).tagger.save(tmp_path / "t")
    both = [("jo.doe@example.org", "Person"), ("B12-7", "Place")]
    assert tagged(Tagger.load(tmp_path / "t"), None, text) == [both]
    labelled = [example("tell Anna of room C3-4 now", ("Anna", "Person"))]
    refusing = round_of(labelled, [], None, tagger="lexical", terms=terms).tagger
    assert tagged(refusing, None, text) == [both[:1]]
