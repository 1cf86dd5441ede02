import pytest

from nextspan.errors import NextspanError
from nextspan.labelstudio.config import parse_config
from nextspan.labelstudio.results import annotation_of, decisive

TEXT = '<Text name="body" value="$doc.body"/>'
LABELS = (
    '<Labels name="ner" toName="body"><Label value="Organisation" alias="ORG"/>'
    '<Label value="Titre 2"/><Label value="人-名"/></Labels>'
)
CHOICES = '<Choices name="c" toName="body"><Choice value="x"/></Choices>'


def view(*tags):
    return f"<View><View>{''.join(tags)}</View></View>"


def test_names_aliases_and_nested_keys():
    config = parse_config(
        view(CHOICES, '<Relations><Relation value="r"/></Relations>', LABELS, TEXT)
    )
    assert (config.from_name, config.to_name) == ("ner", "body")
    assert config.labels == ("ORG", "Titre 2", "人-名")
    found = [config.value_in({"doc": {"body": value}}) for value in ("a", 7, None, ["a"])]
    assert [*found, config.value_in({}), config.value_in(None)] == ["a", "7", "", "", "", ""]


def test_a_setting_chooses_between_several_tags():
    second = '<Text name="t" value="$t"/><Labels name="more" toName="t"><Label value="X"/></Labels>'
    xml = view(LABELS, TEXT, second)
    assert parse_config(xml).others == ("more",) and parse_config(xml, "MORE").key == "t"
    with pytest.raises(NextspanError, match="Did you mean more"):
        parse_config(xml, "mor")


@pytest.mark.parametrize(
    ("xml", "cause"),
    [
        ("", "no <Labels>.*needs a <Labels"),
        (view(CHOICES, TEXT), "no <Labels>.*needs a <Labels"),
        (view(LABELS, TEXT.replace("Text", "HyperText")), "<HyperText> is not supported"),
        (
            view(LABELS.replace("Labels", "ParagraphLabels"), TEXT.replace("Text", "Paragraphs")),
            "<Paragraphs>",
        ),
        (view(LABELS, TEXT.replace("$doc.body", "$a and $b")), "not a single field"),
        (view('<Labels name="ner" toName="body" value="$options"/>', TEXT), "lists no <Label>"),
        (view(LABELS, TEXT.replace("/>", ' encoding="base64"/>')), "import the decoded texts"),
        ("<View>", "not valid XML"),
    ],
)
def test_a_refusal_says_what_is_needed(xml, cause):
    with pytest.raises(NextspanError, match=cause):
        parse_config(xml)


def test_ground_truth_wins_and_then_the_last_saved():
    def winner(*records):
        return decisive(annotation_of({"id": n, **each}, "ner") for n, each in enumerate(records))

    old, new, skip = (
        {"updated_at": "1"},
        {"updated_at": "2"},
        {"updated_at": "3", "was_cancelled": True},
    )
    assert winner(new, old, skip).id == 0
    assert winner(new, old | {"ground_truth": True}).id == 1
    assert winner(skip) is None


def test_only_our_tags_offsets_are_read():
    value = {"start": 2, "end": 6, "text": "wrong", "labels": ["A"]}
    ours = {"type": "labels", "from_name": "ner", "value": value}
    result = [ours, ours | {"from_name": "other"}, ours | {"value": None}, {"type": "relation"}, 3]
    assert [span[:3] for span in annotation_of({"result": result}, "ner").spans] == [(2, 6, "A")]
