"""`documents.csv`: a corpus as a row for each document, with its choices and each label's text."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from nextspan.core import FactType, Json
from nextspan.formats.facts import FOR_RECALL

NONE_FOUND = "none found"
NOT_KNOWN = "not known"
_LONGEST_CELL = 32_000  # characters. Excel's limit is a little more


class Looked(NamedTuple):
    """The labels, and the choices, for which someone has looked in all of a document."""

    by_people: Collection[str]
    by_the_model: Collection[str]


class DocumentTable(NamedTuple):
    labels: Sequence[str]
    choices: Sequence[FactType]
    has_pages: bool

    @property
    def columns(self) -> list[str]:
        of_a_label = ("", "_page", "_by") if self.has_pages else ("", "_by")
        return [
            *(choice.name + ending for choice in self.choices for ending in ("", "_by")),
            *(label + ending for label in self.labels for ending in of_a_label),
        ]

    def row(self, line: Json, for_labels: Looked, for_choices: Looked) -> list[object]:
        """The cells of a line of `corpus.jsonl`."""
        cells: list[object] = []
        for choice in self.choices:
            cells += _of_a_choice(line, choice, for_choices)
        spans = [span for span in line["spans"] if not span.get(FOR_RECALL)]
        for label in self.labels:
            of_label = sorted((s for s in spans if s["label"] == label), key=lambda s: s["start"])
            if of_label:
                text, pages, by = _of_spans(line, of_label)
            else:
                text, by = _of_nothing(label, for_labels)
                pages = ""
            cells += (text, pages, by) if self.has_pages else (text, by)
        return cells


def _of_nothing(name: str, looked: Looked) -> tuple[str, str]:
    if name in looked.by_people:
        return NONE_FOUND, "people"
    return (NONE_FOUND, "model") if name in looked.by_the_model else (NOT_KNOWN, "")


def _of_a_choice(line: Json, choice: FactType, looked: Looked) -> tuple[str, str]:
    value = line.get("choices", {}).get(choice.name)
    if value is None:  # only a box can be left empty on purpose
        return _of_nothing(choice.name, looked) if choice.is_flag else (NOT_KNOWN, "")
    by = "model" if choice.name in line.get("choice_scores", ()) else "people"
    return "|".join(value) if isinstance(value, list) else value, by


def _of_spans(line: Json, spans: Sequence[Json]) -> tuple[str, str, str]:
    """Some spans' texts and their pages, a line for each distinct text; and who gave them."""
    pages: dict[str, list[str]] = {}
    for span in spans:
        text = " ".join(line["text"][span["start"] : span["end"]].split())
        pages.setdefault(text, []).append(str(span.get("page", "")))
    shown: list[str] = []
    length = 0
    for text in pages:
        length += len(text) + 1
        if shown and length > _LONGEST_CELL:
            break
        shown.append(text)
    texts = "\n".join(shown)
    if length > _LONGEST_CELL:
        texts = f"{texts[:_LONGEST_CELL]}\n… spans.csv has the rest."
    givers = {str(span.get("by", line["by"])) for span in spans}
    listed = "\n".join(", ".join(dict.fromkeys(pages[text])) for text in shown)
    return texts, listed.strip(), givers.pop() if len(givers) == 1 else "both"
