"""The tagger as spaCy's component `nextspan`, and labelled data as `.spacy` files."""

import shutil
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc, DocBin
from spacy.util import filter_spans, minibatch
from spacy.vocab import Vocab

from nextspan import load
from nextspan.core import CONCEPTS, Example, aligned, files
from nextspan.core.alignment import split_at_spans


class Component:
    """A spaCy component that adds to `doc.ents`, where no earlier component has put one.

    A span is widened to spaCy's tokens. `doc.spans[name]` has them all, with `attrs["scores"]`
    and their exact `attrs["offsets"]`, and any `attrs["attributes"]` and `attrs["relations"]`.
    A concept is the span's `kb_id_`.
    """

    def __init__(self, name: str, path: Path):
        self.name = name
        self.path = path

    def __call__(self, doc: Any) -> Any:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Any], *, batch_size: int = 128) -> Iterator[Any]:
        for some in minibatch(docs, batch_size):
            for doc, line in zip(
                some, self._tagger.annotate(doc.text for doc in some), strict=True
            ):
                tagged = line["spans"]
                spans = [
                    doc.char_span(
                        e["start"],
                        e["end"],
                        e["label"],
                        e.get("concept") or 0,
                        alignment_mode="expand",
                    )
                    for e in tagged
                ]
                doc.spans[self.name] = spans
                doc.spans[self.name].attrs.update(
                    scores=[span["score"] for span in tagged],
                    offsets=[[span["start"], span["end"]] for span in tagged],
                    attributes=[span.get("attributes", {}) for span in tagged],
                    relations=line["relations"],
                )
                free = (span for span in spans if not any(token.ent_type for token in span))
                doc.ents = filter_spans([*doc.ents, *free])
                yield doc

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        """Copy the tagger into a saved pipeline, which then no longer needs the export."""
        if Path(path).resolve() != self.path.resolve():
            from nextspan.models.export import TAGGER, own_folder

            files.remove(Path(path) / TAGGER)
            shutil.copytree(own_folder(self.path), Path(path) / TAGGER)

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> "Component":
        self.path = Path(path)
        self.__dict__.pop("_tagger", None)
        return self

    @cached_property
    def _tagger(self) -> Any:
        # Loaded late: spaCy imports this module for every pipeline, and may set another path.
        return load(self.path)


def make(nlp: Any, name: str, path: str) -> Component:
    return Component(name, Path(path).expanduser().absolute())


Language.factory("nextspan", assigns=["doc.ents", "doc.spans"], func=make)


def write_docbin(path: Path, examples: Iterable[Example]) -> None:
    """Write a `.spacy` file. `ents` holds the spans that do not overlap, and `spans["sc"]` all."""
    vocabulary = Vocab()
    docs = DocBin()
    for example in map(split_at_spans, examples):
        document = example.document
        text = document.text.encode("utf-8", "replace").decode()
        edges = sorted({0, *document.starts.tolist(), *document.ends.tolist(), len(text)})
        words: list[str] = []
        spaces: list[bool] = []
        for piece in (text[start:end] for start, end in zip(edges, edges[1:], strict=False)):
            if piece == " " and words:
                spaces[-1] = True
            else:
                words.append(piece)
                spaces.append(False)
        doc = Doc(vocabulary, words, spaces)
        ids = {fact.span: fact.value for fact in example.trimmed.facts if fact.type == CONCEPTS}
        doc.spans["sc"] = [
            doc.char_span(*s.key, ids.get(s.offsets, 0)) for s in aligned(example) if s.label
        ]
        doc.ents = filter_spans(doc.spans["sc"])
        docs.add(doc)
    with files.publishing(path) as scratch:
        docs.to_disk(scratch)
