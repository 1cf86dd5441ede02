"""PDFs that are written by hand, to draw their lines in an order or a place of a test's choice."""

import textwrap


def write_pdf(path, pages):
    """Each page is a list of lines: x, y from the top, text, and perhaps the font's size."""
    font = b"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>"
    kids = " ".join(f"{4 + 2 * number} 0 R" for number in range(len(pages)))
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>".encode(),
        font,
    ]
    for lines in pages:
        stream = "\n".join(_drawn(*line) for line in lines).encode()
        objects.append(
            b"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] /Contents %d 0 R "
            b"/Resources << /Font << /F1 3 0 R >> >> >>" % (len(objects) + 2)
        )
        objects.append(b"<< /Length %d >>\nstream\n%s\nendstream" % (len(stream), stream))
    parts = [b"%PDF-1.4\n"]
    offsets = [len(parts[0])]
    for number, content in enumerate(objects, 1):
        parts.append(b"%d 0 obj\n%s\nendobj\n" % (number, content))
        offsets.append(offsets[-1] + len(parts[-1]))
    parts.append(b"xref\n0 %d\n0000000000 65535 f \n" % len(offsets))
    parts += (b"%010d 00000 n \n" % offset for offset in offsets[:-1])
    parts.append(
        b"trailer\n<< /Size %d /Root 1 0 R >>\nstartxref\n%d\n%%%%EOF" % (len(offsets), offsets[-1])
    )
    path.write_bytes(b"".join(parts))
    return path


def typeset(path, text, lines_a_page=12):
    """A text with a running header and page numbers. Returns each page's words."""
    lines = [
        (line, is_first)
        for paragraph in text.split("\n")
        for is_first, line in zip([True] + [False] * 99, textwrap.wrap(paragraph, 70), strict=False)
    ]
    pages = []
    words = []
    for first in range(0, len(lines), lines_a_page):
        page = [(72, 40, "Confidential draft"), (280, 810, f"Page {len(pages) + 1}")]
        y = 90
        for line, is_first in lines[first : first + lines_a_page]:
            y += 22 if is_first else 13
            page.append((72, y, line))
        pages.append(page)
        words.append(" ".join(line for line, _ in lines[first : first + lines_a_page]))
    write_pdf(path, pages)
    return words


def _drawn(x, y, text, size=10):
    return f"BT /F1 {size} Tf {x} {842 - y} Td <{text.encode('cp1252').hex()}> Tj ET"
