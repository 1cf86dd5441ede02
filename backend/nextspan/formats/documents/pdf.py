"""A PDF's text in reading order, with the offset at which each page begins."""

import logging
import unicodedata
from pathlib import Path

import pypdfium2
from pypdfium2 import raw

from nextspan.core import NextspanError
from nextspan.formats.documents.lines import Page, read_page
from nextspan.formats.documents.paragraphs import joined
from nextspan.formats.documents.reading_order import in_reading_order
from nextspan.formats.documents.running_lines import without_running_lines

log = logging.getLogger(__name__)

MOST_PAGES = 2000
_MOSTLY = 0.3  # the share of characters with no meaning, from which a text is not worth having
_OCR = "Give it a text layer with an OCR program, such as OCRmyPDF"
_NAMED = 10  # pages


def read_pdf(path: Path) -> tuple[str, list[int]]:
    try:
        with pypdfium2.PdfDocument(path) as document:
            if len(document) > MOST_PAGES:
                raise NextspanError(
                    f"it has {len(document):,} pages, and the limit is {MOST_PAGES:,}. Split it "
                    "into parts"
                )
            pages = [_read(document[number]) for number in range(len(document))]
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise NextspanError("it is locked. Open it, and save it without a password") from None
        raise NextspanError("it is damaged, or no PDF. Download or export it again") from None
    pages = without_running_lines(pages)
    text, starts = joined([in_reading_order(page.lines) for page in pages])
    if not text:
        raise NextspanError(f"it has no text, so it is probably a scan. {_OCR}")
    if sum(unicodedata.category(sign) in ("Co", "Cn") or sign == "\ufffd" for sign in text) > (
        _MOSTLY * len(text)
    ):
        raise NextspanError(f"its fonts do not say which letters they show. {_OCR}")
    scanned = [str(n) for n, page in enumerate(pages, 1) if page.has_a_picture and not page.lines]
    if scanned:
        listed = ", ".join(scanned[:_NAMED]) + (", …" if scanned[_NAMED:] else "")
        log.warning(
            "%s: These pages are only pictures, and give no text: %s. %s.", path, listed, _OCR
        )
    return text, starts


def _read(page: pypdfium2.PdfPage) -> Page:
    try:
        return read_page(page)
    finally:
        page.close()
