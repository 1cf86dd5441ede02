import pytest

from nextspan.errors import NextspanError
from nextspan.importing.configs import label_config
from nextspan.labelstudio.config.parsing import parse_config
from nextspan.labelstudio.passages.project import passage_config
from nextspan.labelstudio.results.annotations import annotation_of, decisive
from tests.support.stored import page

TEXT = '<Text name="body" value="$doc.body"/>'
LABELS = (
    '<Labels name="ner" toName="body"><Label value="Organisation" alias="ORG"/>'
    '<Label value="Titre 2"/><Label value="人-名"/></Labels>'
)
TAXONOMY = '<Taxonomy name="kind" toName="body" labeling="true">{}</Taxonomy>'
CHOICES = '<Choices name="c" toName="body"><Choice value="x"/></Choices>'


def view(*tags):
    return f"<View><View>{''.join(tags)}</View></View>"


def test_names_aliases_and_nested_keys():
    config = parse_config(
        view(CHOICES, '<Relations><Relation value="r"/></Relations>', LABELS, TEXT)
    )
    assert (config.controls[0].name, config.fields[0].name) == ("ner", "body")
    assert config.labels == ("ORG", "Titre 2", "人-名")
    found = [config.fields[0].value_in({"doc": {"body": value}}) for value in ("a", 7, None, ["a"])]
    assert [*found, config.fields[0].value_in({}), config.fields[0].value_in(None)] == [
        "a",
        "7",
        "",
        "",
        "",
        "",
    ]


def test_a_setting_chooses_between_several_tags():
    second = '<Text name="t" value="$t"/><Labels name="more" toName="t"><Label value="X"/></Labels>'
    xml = view(LABELS, TEXT, second)
    assert [field.key for field in parse_config(xml).fields] == ["doc.body", "t"]
    assert [field.key for field in parse_config(xml, "MORE").fields] == ["t"]
    with pytest.raises(NextspanError, match="Did you mean more"):
        parse_config(xml, "mor")


@pytest.mark.parametrize(
    ("xml", "cause"),
    [
        ("", "no <Labels>.*needs a <Labels"),
        (view(CHOICES, TEXT), "no <Labels>.*needs a <Labels"),
        (view(LABELS, TEXT.replace("Text", "Paragraphs")), "<Labels> on <Paragraphs> is not"),
        (view(LABELS, TEXT.replace("Text", "Image")), "<Image> is not supported"),
        (view(TEXT, TAXONOMY.format("")), "lists no <Choice>"),
        (
            view(TEXT, TAXONOMY.format("".join(f'<Choice value="{n}"/>' for n in range(401)))),
            "401 labels, and nextspan learns up to 400",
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
        return decisive(annotation_of({"id": n, **each}, page()) for n, each in enumerate(records))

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
    assert [
        span[:3]
        for span in annotation_of({"result": result}, page("", view(LABELS, TEXT))).labels.spans
    ] == [(2, 6, "A")]


def test_a_taxonomys_labels_are_its_paths():
    choices = (
        '<Choice value="Being"><Choice value="Person" alias="PER"/></Choice><Choice value="X"/>'
    )
    xml = view(TEXT, TAXONOMY.format(choices))
    assert parse_config(xml).labels == ("Being", "Being/PER", "X")
    assert (
        parse_config(xml.replace("labeling", 'leafsOnly="true" labeling')).labels[0] == "Being/PER"
    )


def test_tags_learn_as_one_only_with_the_same_labels_on_other_texts():
    title = '<Text name="t" value="$t"/>'
    again = LABELS.replace('"ner"', '"more"')
    (shared,) = parse_config(view(LABELS, title, TEXT, again.replace('"body"', '"t"'))).layers
    first, second = parse_config(view(LABELS, TEXT, again)).layers
    assert shared == first and second.labels == ("more:ORG", "more:Titre 2", "more:人-名")


def test_choices_that_stand_inside_labels_are_an_attribute():
    choices = (
        '<Choices name="severity" toName="text" perRegion="true"><Choice value="mild"/></Choices>'
    )
    config = parse_config(
        label_config(["Drug"]).replace("</Labels>", f"<View>{choices}</View></Labels>")
    )
    assert config.labels == ("Drug",) and [type.name for type in config.fact_types] == ["severity"]


def test_a_relation_has_no_alias_and_a_passage_keeps_its_single_choice():
    relations = '<Relations choice="single"><Relation value="causes" alias="c"/></Relations>'
    xml = label_config(["Drug"]).replace("</View>", f"{relations}</View>")
    assert parse_config(xml).fact_types[0].values == ("causes",)
    assert '<Relations choice="single">' in passage_config(xml, parse_config(xml))
