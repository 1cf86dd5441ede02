"""PDF and Word files as plain texts. Page layout ends here."""

from pathlib import Path

from nextspan.core import Json, NextspanError

SUFFIXES = (".pdf", ".docx", ".doc")
MOST_MEGABYTES = 200


def is_document(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.is_dir()


def read_document(path: Path) -> Json:
    """A file's `text`, and for a PDF the offset at which each of its `pages` begins."""
    size = path.stat().st_size
    if size > MOST_MEGABYTES * 1e6:
        raise NextspanError(
            f"it has {size / 1e6:,.0f} MB, and the limit is {MOST_MEGABYTES}. Split it into parts"
        )
    if path.suffix.lower() == ".pdf":
        from nextspan.formats.documents.pdf import read_pdf

        text, pages = read_pdf(path)
        return {"text": text, "pages": pages}
    from nextspan.formats.documents.word import read_word

    return {"text": read_word(path)}
