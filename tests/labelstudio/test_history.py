import pytest

from nextspan.labelstudio.config.parsing import parse_config
from nextspan.labelstudio.history import History
from tests.support.stored import annotation


def config(*labels):
    """A label may have its colour after a colon."""
    pairs = (label.partition(":")[::2] for label in labels)
    listed = "".join(f'<Label value="{name}" background="{colour}"/>' for name, colour in pairs)
    text = '<Text name="text" value="$text"/>'
    return f'<View><Labels name="label" toName="text">{listed}</Labels>{text}</View>'


def history_of(*configs):
    """Each config after the first is noticed at the time of its number, times ten."""
    history, before = History(), ()
    for number, labels in enumerate(configs):
        xml = config(*labels.split())
        options, noticed = parse_config(xml).options, annotation(at=10 * number).updated
        history.note(before, options, lambda noticed=noticed: noticed)
        before = options
        history.date(lambda number=number: annotation(at=10 * number).updated)
    return history, history.config(xml, None)


@pytest.mark.parametrize(
    ("configs", "renamed"),
    [
        (["A Chemical B", "A Drug B"], {}),  # another label may have taken its place
        (["Chemical:red B", "B Drug:red"], {}),
        (["PER LOC ORG", "Person Place Organisation"], {"PER": "Person", "ORG": "Organisation"}),
        (["PER ORG", "Person ORG DATE"], {"PER": "Person"}),
        (["Disease B", "Dose B Diseases"], {"Disease": "Diseases"}),
        (["PER B", "Person Period B"], {}),
        (["Drug B", "DrugDose B"], {}),
        (["Place B", "Placebo B"], {}),
        (["per-son X", "X Y PerSon"], {"per-son": "PerSon"}),
        (["PER", "Pers", "Person"], {"PER": "Person", "Pers": "Person"}),
        (["PER", "Person", "PER"], {"Person": "PER"}),
        (["Chemical B", "Drug B Dose"], {}),  # a split, or a rename and a new label?
        (["A B C", "A D"], {}),  # a merge?
        (["Misc B", "B Dose"], {}),
        (["B Misc:red", "B Dose:blue"], {}),  # as the visual editor removes one and adds one
        (["A B", "X Y"], {}),
        (["A B", "A B C", "A C"], {}),
    ],
)
def test_only_a_plain_rename_is_followed(configs, renamed):
    _, now = history_of(*configs)
    assert {old: now.current_name(old) for _, old in now.renamed} == renamed


def test_a_label_is_unknown_while_it_was_not_on_offer_and_until_its_first_use():
    history, now = history_of("A Old", "A", "A Old New Rare")
    made = [annotation([(0, 4, "New")] * (at == 17), at) for at in (5, 15, 17, 19, 25)]
    assert [unseen.labels for unseen in map(history.unseen(now, made), made)] == [
        {"New", "Rare"},
        {"Old", "New", "Rare"},
        {"Old", "Rare"},
        {"Old", "Rare"},
        set(),
    ]


@pytest.mark.parametrize(
    ("configs", "meanings"),
    [
        (["PER", "Person", "Person PER"], ["Person", "Person", "PER"]),
        (["PER", "Person", "PER"], ["PER", "PER", "PER"]),
        (["PER", "Person", "Person PER", "Persons PER"], ["Persons", "Persons", "PER"]),
        (["PER X", "Person X", "Person PER X", "PER X"], [None, None, "PER"]),
    ],
)
def test_a_name_that_is_used_again_keeps_its_old_meaning_in_earlier_work(configs, meanings):
    _, now = history_of(*configs)
    readings = (now.as_of(annotation(at=at).updated) for at in (5, 15, 25))
    assert [reading.successors("label", "PER") for reading in readings] == [
        name and [name] for name in meanings
    ]
