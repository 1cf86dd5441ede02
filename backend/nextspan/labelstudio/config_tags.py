"""Reading the tags of a labelling config, whose attributes' names may be in any letter case."""

from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element

Path = tuple[str, ...]  # a label as results spell it; in a taxonomy, with its ancestors


def label_of(path: Iterable[object]) -> str:
    return "/".join(map(str, path))


def labels_in(control: Element) -> dict[Path, Element]:
    """A tag's <Label>, <Choice> or <Relation> tags. Results spell one by its alias, if any."""

    def below(parent: Element, above: Path) -> Iterator[tuple[Path, Element]]:
        for tag in parent:
            name = tag.get("alias") or tag.get("value")
            if name and tag.tag.lower() in ("label", "choice", "relation"):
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
