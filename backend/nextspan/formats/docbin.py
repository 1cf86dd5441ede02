"""spaCy's `.spacy` files. Reading one needs the extra `spacy`."""

from collections.abc import Iterator

from nextspan.core import Json, NextspanError
from nextspan.formats.source import Source


def records(source: Source) -> Iterator[tuple[str, Json]]:
    """Each document in the form of `Doc.to_json`. A missing label has no `ents`."""
    try:
        from spacy.tokens import DocBin
        from spacy.vocab import Vocab
    except ImportError:
        raise NextspanError(
            "reading .spacy files needs spaCy. In nextspan's folder, run: "
            ".venv/bin/pip install '.[spacy]'"
        ) from None
    try:
        documents = [*DocBin().from_bytes(source.path.read_bytes()).get_docs(Vocab())]
    except (ValueError, KeyError, TypeError):
        raise NextspanError("this is no DocBin. Write it again with `spacy convert`") from None
    for number, doc in enumerate(documents, 1):
        whole = doc.has_annotation("ENT_IOB", require_complete=True)
        groups = {"ents": doc.ents} if whole and (doc.ents or not doc.spans) else doc.spans
        spans = {
            name: [{"start": s.start_char, "end": s.end_char, "label": s.label_} for s in group]
            for name, group in groups.items()
        }
        yield f"document {number}", {"text": doc.text, "spans": spans or None}
