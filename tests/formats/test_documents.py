"""PDF and Word files. Those in `documents/` are named for the programs that wrote them."""

import shutil
import zipfile
from pathlib import Path

import docx
import pypdfium2
import pytest
from docx.oxml import parse_xml

from nextspan.core import NextspanError
from nextspan.formats import documents
from nextspan.formats.documents import pdf, read_document, word
from nextspan.formats.pages import add_pages, pages_in
from nextspan.formats.source import Source
from nextspan.formats.texts import read_texts
from nextspan.importing.content import own_texts
from nextspan.labelstudio.files.tag_input import TagInput
from tests.support.contracts import contract
from tests.support.pages import html_config
from tests.support.pdfs import typeset, write_pdf

FILES = Path(__file__).with_name("documents")
LEFT = [
    "The tenant keeps the house and",
    "its garden in good order until",
    "the last day of the lease.",
]
RIGHT = [
    "The landlord mends the roof and",
    "the walls whenever the tenant asks",
    "for that in a letter.",
]


def lines_in(name):
    return read_document(FILES / name)["text"].split("\n")


def test_two_columns_are_read_in_order_across_pages_without_header_and_footer():
    read = read_document(FILES / "chromium-columns.pdf")
    title, first, insurance, *others = read["text"].split("\n")
    assert title == "Lease of the office and the fish market in the harbour"  # with ligatures
    assert first.startswith("The first floor") and first.endswith("final day of the term.")
    assert insurance.endswith("asks for it in writing. A well-known insurer is always approved.")
    assert [line[:12] for line in others] == ["Neither part", "This lease i", "The landlord"]
    assert read["text"][read["pages"][1] :].startswith("in writing.")
    assert "draft" not in read["text"] and "Page" not in read["text"]


def test_a_divided_word_is_joined_and_a_compound_keeps_its_hyphen():
    first, second, third, header = lines_in("groff-hyphens.pdf")
    assert "any representations in earlier correspondence, the manufacturer ack" in first
    assert first.endswith("finds sufficient.") and second.count("non-exclusive") == 2
    assert "the distributor has intentionally misrepresented the circumstances." in third
    assert header == "Supply Agreement"  # on one page only, so it is moved and not removed


def test_a_table_is_read_row_by_row():
    assert lines_in("chromium-table.pdf")[1:] == [
        "Service\tTerms\tFee",
        "Cleaning\tThe floors are washed on every working day, and the windows once in each month."
        "\t400",
        "Night watch\tA guard is present from ten until six.\t900",
        "All fees are in euros.",
    ]


@pytest.mark.parametrize("program", ["chromium", "libreoffice"])
def test_right_to_left_text_comes_in_logical_order(program):
    assert lines_in(f"{program}-right-to-left.pdf") == [
        "הסכם זה נחתם בתל אביב ביום 12 במרץ 2024 בין חברת Acme Ltd לבין השוכר (להלן: הצדדים), "
        "והוא יהיה בתוקף במשך חמש שנים.",
        "يخضع هذا العقد لقوانين دولة الإمارات، ولا يجوز لأي طرف التنازل عنه قبل عام 2030 دون "
        "موافقة خطية من الطرف الآخر.",
    ]


@pytest.mark.parametrize("order", ["column by column", "right column first", "row by row"])
def test_columns_do_not_depend_on_the_order_in_which_they_were_drawn(tmp_path, order):
    left = [(72, 100 + 13 * n, line) for n, line in enumerate(LEFT)]
    right = [(320, 100 + 13 * n, line) for n, line in enumerate(RIGHT)]
    lines = {
        "column by column": left + right,
        "right column first": right + left,
        "row by row": [line for row in zip(left, right, strict=True) for line in row],
    }[order]
    text = read_document(write_pdf(tmp_path / "a.pdf", [lines]))["text"]
    assert text == f"{' '.join(LEFT)}\n{' '.join(RIGHT)}"


@pytest.mark.parametrize("lines_a_page", [5, 7, 12])
def test_a_typeset_text_comes_back_and_each_page_begins_where_it_should(tmp_path, lines_a_page):
    text = contract(1).document.text
    words = typeset(tmp_path / "a.pdf", text, lines_a_page)
    read = read_document(tmp_path / "a.pdf")
    assert read["text"] == text
    edges = [*read["pages"], len(text)]
    assert [" ".join(text[a:b].split()) for a, b in zip(edges, edges[1:], strict=False)] == words


def test_a_footnote_waits_for_the_end_of_the_sentence_that_it_interrupts(tmp_path):
    first = [(72, 100 + 13 * n, line) for n, line in enumerate([*RIGHT, *LEFT[:2]])]
    pages = [[*first, (72, 700, "1 A garden includes its paths.", 7)], [(72, 100, LEFT[2])]]
    text = read_document(write_pdf(tmp_path / "a.pdf", pages))["text"]
    assert text.endswith(f"{' '.join(LEFT)}\n1 A garden includes its paths.")


def test_lines_that_only_look_alike_on_each_page_are_kept(tmp_path):
    pages = [
        [(72, 50, f"Invoice {number}"), (72, 200, "Thank you."), (72, 213, "Pay soon."),
         (72, 226, "Keep this."), (72, 239, "Call us."), (72, 800, f"Total {3 * number}")]
        for number in (17, 52, 33, 90)
    ]  # fmt: skip
    text = read_document(write_pdf(tmp_path / "a.pdf", pages))["text"]
    assert all(f"Invoice {n}" in text and f"Total {3 * n}" in text for n in (17, 52, 33, 90))


@pytest.mark.parametrize("name", ["pandoc.docx", "libreoffice.docx"])
def test_words_tables_footnotes_and_tracked_changes_are_text(name):
    assert lines_in(name) == [
        "Service agreement",
        "The supplier cleans the offices of the customer on every working day.",
        "The offices are those on the first floor.",
        "Service\tFee",
        "Cleaning\t400",
        "Night watch\t900",
        "The fee is due within ten days of an invoice, by bank transfer.",
        "הסכם זה נחתם בתל אביב.",
    ]


def test_words_header_and_deleted_paragraph_break_are_left_out(tmp_path):
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Draft"
    namespace = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    deleted = parse_xml(f'<w:pPr {namespace}><w:rPr><w:del w:id="1"/></w:rPr></w:pPr>')
    document.add_paragraph("One half ")._p.insert(0, deleted)
    document.add_paragraph("and the other.")
    document.save(tmp_path / "a.docx")
    assert read_document(tmp_path / "a.docx") == {"text": "One half and the other."}


def test_each_bad_file_is_named_with_its_remedy_and_the_others_go_on(tmp_path, caplog):
    for name in (
        "chromium-scan.pdf",
        "libreoffice-locked.pdf",
        "chromium-table.pdf",
        "pandoc.docx",
    ):
        shutil.copy(FILES / name, tmp_path)
    (tmp_path / "cut.pdf").write_bytes((FILES / "chromium-table.pdf").read_bytes()[:900])
    (tmp_path / "cut.docx").write_bytes((FILES / "pandoc.docx").read_bytes()[:900])
    (tmp_path / "empty.PDF").touch()
    for name in ("old.doc", "secret.docx"):
        (tmp_path / name).write_bytes(b"\xd0\xcf\x11\xe0" + bytes(99))
    (tmp_path / "~$andoc.docx").write_bytes(b"\x05Anna")
    (tmp_path / "note.txt").write_text("A note.")

    items = read_texts(tmp_path).items
    assert [item.record["file"] for item in items] == [
        "chromium-table.pdf",
        "note.txt",
        "pandoc.docx",
    ]
    remedies = {
        "chromium-scan.pdf": "OCR",
        "cut.docx": "save it again",
        "cut.pdf": "export it again",
        "empty.PDF": "export it again",
        "libreoffice-locked.pdf": "without a password",
        "old.doc": "save it as .docx",
        "secret.docx": "without a password",
    }
    assert len(caplog.messages) == len(remedies)
    for message, (name, remedy) in zip(caplog.messages, remedies.items(), strict=True):
        assert name in message and remedy in message
        with pytest.raises(NextspanError, match=f"{name}: .*{remedy}"):
            read_texts(tmp_path / name)


def test_a_scanned_page_among_others_is_named(tmp_path, caplog):
    joined = pypdfium2.PdfDocument.new()
    for name in ("chromium-scan.pdf", "chromium-table.pdf"):
        joined.import_pages(pypdfium2.PdfDocument(FILES / name))
    joined.save(tmp_path / "a.pdf")
    read = read_document(tmp_path / "a.pdf")
    spans = [{"start": 0}]
    add_pages(spans, read["pages"])
    assert spans[0]["page"] == 2 and "give no text: 1." in caplog.text


def test_a_file_beyond_a_limit_is_refused_before_it_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(pdf, "read_page", None)
    write_pdf(tmp_path / "long.pdf", [[]] * (pdf.MOST_PAGES + 1))
    with pytest.raises(NextspanError, match="2,001 pages, and the limit is 2,000"):
        read_document(tmp_path / "long.pdf")
    with (tmp_path / "large.pdf").open("wb") as file:
        file.truncate((documents.MOST_MEGABYTES + 1) * 10**6)
    with pytest.raises(NextspanError, match="201 MB, and the limit is 200"):
        read_document(tmp_path / "large.pdf")
    monkeypatch.setattr(word, "MOST_UNPACKED_MEGABYTES", 1)
    with zipfile.ZipFile(tmp_path / "bomb.docx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", bytes(3 * 10**6))
    with pytest.raises(NextspanError, match="unpacks to 3 MB"):
        read_document(tmp_path / "bomb.docx")


def test_a_task_keeps_its_pages_until_its_text_is_edited():
    (task,) = own_texts(FILES / "chromium-columns.pdf", "Law", "utf-8").tasks
    data = task["data"]
    assert data["file"] == "chromium-columns.pdf" and len(pages_in(data, data["text"])) == 2
    assert not pages_in(data, f"Draft. {data['text']}")
    assert not any(pages_in({"pages": other}, "A text.") for other in (3, "1-2", [1, 2], [0, 99]))


def test_a_document_is_no_markup_for_a_tagger_of_html(tmp_path):
    write_pdf(tmp_path / "a.pdf", [[(72, 100, "If x <b> y, pay.")]])
    tag_input = TagInput(tmp_path / "a.pdf", config=html_config())
    (item,) = map(tag_input.plain, tag_input.entries(Source(tag_input.path)))
    assert item.text == "If x <b> y, pay."
