"""Reading the tags of a labelling config, whose attributes' names may be in any letter case."""

from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element

Path = tuple[str, ...]  # a label as results spell it; in a taxonomy, with its ancestors


# For the configs that we write: white space stays as it is, and each paragraph runs in the
# direction of its script.
TEXT_STYLE = (
    ".lsf-htx-richtext { white-space: pre-wrap; } "
    ".lsf-richtext__line { unicode-bidi: plaintext; text-align: start; width: 100%; }"
)


def label_of(path: Iterable[object]) -> str:
    return "/".join(map(str, path))


def labels_in(control: Element) -> dict[Path, Element]:
    """A tag's <Label>, <Choice> or <Relation> tags. Results spell the first two by any alias."""
    is_of_spans = control.tag.lower().endswith("labels")

    def below(parent: Element, above: Path) -> Iterator[tuple[Path, Element]]:
        for tag in parent:
            kind = tag.tag.lower()
            name = (kind != "relation" and tag.get("alias")) or tag.get("value")
            if is_of_spans and kind in ("choices", "taxonomy"):
                continue  # a control of its own, which only stands here
            if name and kind in ("label", "choice", "relation"):
                children = [*below(tag, (*above, name))]
                if not (children and is_on(control, "leafsonly")):
                    yield (*above, name), tag
                yield from children
            else:
                yield from below(tag, above)

    return dict(below(control, ()))


def is_on(tag: Element, lower_name: str) -> bool:
    return attribute(tag, lower_name).lower() == "true"


def attribute(tag: Element, lower_name: str) -> str:
    return next((value for name, value in tag.items() if name.lower() == lower_name), "")
