import pytest

from nextspan.core import CONCEPTS, RELATIONS, Fact, FactType, Labels, Span
from nextspan.labelstudio import TaskText, parse_config
from nextspan.labelstudio.results.annotations import annotation_of

TEXT = "Velorin gave her a rash."
DRUG, EFFECT = (0, 7), (19, 23)
SPANS = [Span(*DRUG, "Drug"), Span(*EFFECT, "AE")]
ON = 'toName="text" perRegion="true"'
AB = '<Choice value="a"/><Choice value="Bee" alias="b"/>'
TREE = '<Choice value="Skin"><Choice value="Rash" alias="D1"/></Choice>'


def config_with(tags):
    labels = '<Label value="Drug"/><Label value="Effect" alias="AE"/>'
    return parse_config(
        f'<View><Labels name="label" toName="text">{labels}</Labels>'
        f'<Text name="text" value="$text"/>{tags}</View>'
    )


@pytest.mark.parametrize(
    ("tags", "types"),
    [
        (
            f'<Choices name="x" toName="text">{AB}</Choices>',
            [FactType("x", ("a", "b"), is_choice=True)],
        ),
        (f'<Choices name="x" toName="text" visibleWhen="choice-selected">{AB}</Choices>', []),
        (f'<Choices name="x" {ON}>{AB}</Choices>', [FactType("x", ("a", "b"))]),
        (
            f'<Choices name="x" {ON} choice="multiple" whenLabelValue="Drug">{AB}</Choices>',
            [FactType("x", ("a", "b"), ("Drug",), multiple=True)],
        ),
        (
            f'<View visibleWhen="region-selected" whenLabelValue="Effect"><Taxonomy name="x" {ON} '
            f'maxUsages="1">{TREE}</Taxonomy></View>',
            [FactType("x", ("Skin", "Skin/D1"), ("AE",))],
        ),
        (
            f'<Taxonomy name="meshId" {ON} leafsOnly="true">{TREE}</Taxonomy>',
            [FactType(CONCEPTS, ("D1",))],
        ),
        (f'<Taxonomy name="x" {ON} apiUrl="/tree.json"/>', [FactType(CONCEPTS)]),
        (f'<TextArea name="x" {ON}/>', [FactType(CONCEPTS)]),
        (f'<TextArea name="comment" {ON}/>', []),
        ("<Relations/>", [FactType(RELATIONS, ("",))]),
        ('<Relations><Relation value="causes"/></Relations>', [FactType(RELATIONS, ("causes",))]),
    ],
)
def test_the_types_follow_from_the_config(tags, types):
    assert config_with(tags).fact_types == types


def test_of_two_fields_the_one_named_for_concepts_holds_them():
    config = config_with(f'<TextArea name="dose" {ON}/><TextArea name="cui" {ON}/>')
    assert [each.name for each in config.fact_controls] == ["cui"]


@pytest.mark.parametrize(
    ("tags", "facts"),
    [
        (
            f'<Choices name="x" {ON} choice="multiple">{AB}</Choices>',
            [("x", DRUG, "a"), ("x", DRUG, "b")],
        ),
        (f'<Taxonomy name="x" {ON}>{TREE}</Taxonomy>', [("x", EFFECT, "Skin/D1")]),
        (f'<Taxonomy name="mesh" {ON}>{TREE}</Taxonomy>', [(CONCEPTS, EFFECT, "D1")]),
        (f'<TextArea name="x" {ON}/>', [(CONCEPTS, DRUG, "C1|C2")]),
        ("<Relations/>", [(RELATIONS, EFFECT, "", DRUG)]),
        (
            '<Relations><Relation value="r"/><Relation value="s"/></Relations>',
            [
                (RELATIONS, DRUG, "r", EFFECT),
                (RELATIONS, DRUG, "s", EFFECT),
                (RELATIONS, EFFECT, "r", DRUG),
            ],
        ),
    ],
)
def test_facts_are_written_and_read_back(tags, facts):
    page, facts = TaskText(config_with(tags), [TEXT]), tuple(Fact(*each) for each in facts)
    read = annotation_of({"result": page.regions(Labels(SPANS, facts=facts))}, page)
    assert read.labels == Labels(SPANS, facts=facts) and not read.unlabelled and not read.elsewhere


@pytest.mark.parametrize(
    ("direction", "pairs"),
    [
        ("right", [(DRUG, EFFECT)]),
        ("left", [(EFFECT, DRUG)]),
        ("bi", [(DRUG, EFFECT), (EFFECT, DRUG)]),
    ],
)
def test_a_relation_keeps_its_direction(direction, pairs):
    page = TaskText(config_with("<Relations/>"), [TEXT])
    one, other = regions = page.regions(Labels(SPANS))
    drawn = {"type": "relation", "from_id": one["id"], "to_id": other["id"], "direction": direction}
    dangling = drawn | {"to_id": "gone"}
    labels = annotation_of({"result": [*regions, drawn, dangling]}, page).labels
    assert [(fact.span, fact.target) for fact in labels.facts] == pairs
    (written,) = page.regions(labels)[2:]
    assert written["direction"] == ("bi" if direction == "bi" else "right")


def test_nothing_is_written_that_the_config_cannot_show():
    page = TaskText(
        config_with(f'<Choices name="x" {ON} whenLabelValue="Drug">{AB}</Choices>'), [TEXT]
    )
    facts = [
        Fact("x", EFFECT, "a"),
        Fact("x", DRUG, "z"),
        Fact("y", DRUG, "a"),
        Fact(RELATIONS, DRUG, "r", EFFECT),
    ]
    assert len(page.regions(Labels(SPANS, facts=facts))) == 2
