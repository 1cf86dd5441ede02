"""Texts to label or tag, as people save them."""

import datetime
import json
import random

import pytest

from nextspan.errors import NextspanError
from nextspan.formats.texts import read_texts
from nextspan.importing.content import own_texts
from nextspan.inference.loaded import version_of
from nextspan.labelstudio.config.parsing import parse_config
from nextspan.models.export import save_tagger
from tests.support.backend import nextspan
from tests.support.datasets import EXAMPLES, round_of
from tests.support.forms import table, workbook, write
from tests.support.studio import region

A, B = "Ines flew to Riga, then home.", "Zoë paid €5; fine."
LINES = f'{{"text": "{A}"}}\n{{"text": "{B}"}}\n'
BOTH = {
    "comma.csv": f'id,text\n1,"{A}"\n\n2,{B}\n,\n',
    "semicolon.csv": f'\ufeffid;Text \r\n1;{A}\r\n2;"{B}"\r\n',
    "hint.csv": f"sep=|\nid|text\n1|{A}\n2|{B}",
    "spaced.csv": f'id, text\n1, "{A}"\n2, {B}\n',
    "one-column.csv": f'text\n{A}\n"{B}"\n',
    "one-other-column.csv": f"sentence\n{A}\n{B}\n",
    "only-prose.csv": f'id,when,sentence\ndoc-1,Jan 5,"{A}"\ndoc-2,Jan 6,{B}\n',
    "index.csv": f',text\n0,"{A}"\n1,{B}\n',
    "titled.csv": f'Trips of 2020,\n,\nid,text\n1,"{A}"\nid,text\n2,{B}\n',
    "tabs.txt": f"id\ttext\n1\t{A}\n2\t{B}\n",
    "sheets.xlsx": workbook(
        notes=[["Read me"]], one=[["text"], [A]], two=[[], [1, "text"], [2, B]]
    ),
    "lines.ndjson": LINES,
    "lines.json": LINES,
    "lines.txt": LINES,
    "indented.jsonl": "".join(json.dumps({"Text": each}, indent=2) for each in (A, B)),
    "strings.json": json.dumps([A, B]),
    "wrapped.json": json.dumps({"version": 2, "rows": [{"text": A}, {"text": B}]}),
    "data.jsonl": LINES.replace("}", ', "data": "2020-01-01"}'),
    "nested.json": json.dumps([{"doc": {"body": each}, "id": "a1"} for each in (A, B)]),
    "plain.txt": f"{A}\r\n\r\n{B}",
    "folder": {"a.txt": f"{A}\n", "sub/b.md": B, ".hidden.txt": "x", "c.pdf": b"%PDF\0"},
}


def texts(path, **options):
    return [item.text for item in read_texts(path, **options).items]


@pytest.mark.parametrize("name", BOTH)
def test_every_form_gives_the_same_texts(tmp_path, name):
    assert texts(write(tmp_path / name, BOTH[name])) == [A, B]


@pytest.mark.parametrize("separator", ",;\t|")
def test_a_random_table_reads_back(tmp_path, separator):
    pieces = ["Zoë", " ", ",", ";", "\t", "|", '"', "\n", "'", "text", "🚀", "1"]
    for seed in range(100):
        rng = random.Random(seed)
        cells = ["a" + "".join(rng.choices(pieces, k=6)) for _ in range(rng.randint(1, 5))]
        rows = [["id", "text"], *enumerate(cells)] if seed % 3 else [["text"], *zip(cells)]
        try:
            assert texts(write(tmp_path / "a.csv", table(rows, separator))) == cells, seed
        except NextspanError as refusal:  # each of its lines is also a whole row
            assert separator == "\t" and "its quote may be text" in str(refusal), seed


def test_quotes_in_a_scripts_tsv_are_text(tmp_path):
    typed = ['"Go," I said.', '"Wait', "Tea."]
    content = "id\ttext\n" + "".join(f"1\t{each}\n" for each in typed)
    assert texts(write(tmp_path / "a.tsv", content)) == typed


def test_a_row_without_text_is_counted(tmp_path, caplog):
    content = '{"text": "a"}\n{"text": null}\n{"id": 3}\n{"text": NaN}\n{"text": ["a"]}'
    assert texts(write(tmp_path / "a.jsonl", content)) == ["a"]
    assert "with no text: 3" in caplog.text and "is no string: 1" in caplog.text


REFUSED = {
    "open-quote.csv": ('id,text\n1,a\n2,"b\n3,c\n', "line 3: a cell begins with a quote"),
    "either.tsv": ('id\ttext\n1\t"Wait\n2\tI said."\n', "line 2: its quote may be text"),
    "bare-comma.csv": ("id,text\n1,a\n2,b, c\n", "line 3: 3 cells, under 2 names"),
    "bare-break.csv": ("id,text\n1,a\nand on\n", "line 3: 1 cells"),
    "unnamed.csv": ("text,,\nInes, then,\n", "line 2: .* Name each column"),
    "headless.csv": (f'1,"{A}"\n2,{B}\n', "line 1: the first row should name"),
    "twice.csv": ("text,Text\na,b\n", "several columns are named"),
    "several.csv": (f"title,body\nA trip,{B}\n", "title, body. Choose one with --field"),
    "windows.csv": (f"text\n{B}".encode("cp1252"), "line 2: .*--encoding cp1252"),
    "unicode.csv": (f"text\n{B}".encode("utf-16"), "--encoding utf-16"),
    "a.zip": (b"PK\3\4\0\0\xff", "not a text file"),
    "third.jsonl": (LINES + '{"text": "c",}\n', "line 3: broken JSON"),
    "cut.jsonl": ('{"text": "a"\n' + LINES, "line 1: broken JSON"),
    "indented.json": ('{\n "rows": [\n  {"text" "a"}]}', "line 3: broken JSON"),
    "empty.csv": ("text\n", "no text"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_the_line_and_the_remedy(tmp_path, name):
    content, cause = REFUSED[name]
    with pytest.raises(NextspanError, match=f"{name}: .*{cause}"):
        texts(write(tmp_path / name, content))


def test_an_encoding_or_a_field_is_named(tmp_path):
    path = write(tmp_path / "a.csv", f"title,body\nA trip,{B}\n".encode("cp1252"))
    assert texts(path, encoding="cp1252", field="Body") == [B]
    for options, cause in (
        ({"encoding": "cp1252", "field": "bodi"}, "Did you mean body"),
        ({"encoding": "utf-16"}, "line 1|line 2|no text"),
        ({"encoding": "klingon"}, "no encoding"),
    ):
        with pytest.raises(NextspanError, match=cause):
            texts(path, **options)


def test_tag_keeps_a_records_other_fields(tmp_path):
    save_tagger(round_of(EXAMPLES[:5], [], None, tagger="lexical").tagger, tmp_path)
    text = EXAMPLES[1].document.text
    rows = [["id", "body", "spans", "day"], [7, text, "mine", datetime.date(2020, 1, 2)], [8]]
    done = nextspan(
        "tag", tmp_path, write(tmp_path / "a.xlsx", workbook(a=rows)), "--field", "body"
    )
    printed = json.loads(done.stdout)
    assert [span["label"] for span in printed.pop("spans")] == ["Organisation", "Place"]
    assert printed == {
        "id": 7,
        "body": text,
        "input_spans": "mine",
        "day": "2020-01-02",
        "text": text,
        "tagger": version_of(tmp_path),
    }
    assert "rows with no text: 1" in done.stderr


def test_the_demo_keeps_other_columns_and_an_exports_work(tmp_path):
    path = write(tmp_path / "a.csv", f"id,body,text\n1,{B},x\n")
    assert own_texts(path, "", "utf-8", "body").tasks == [
        {"data": {"id": "1", "input_text": "x", "text": B}}
    ]
    names = {"from_name": "ner", "to_name": "doc"}
    task = {
        "data": {"doc": A, "text": "A title"},
        "annotations": [{"result": [region(0, 4, "PER", **names)], "completed_by": 3}],
        "predictions": [{"result": [region(13, 17, "LOC", **names)], "model_version": "llm"}],
    }
    project_plan = own_texts(write(tmp_path / "b.json", json.dumps([task])), "Drug", "utf-8")
    config, (imported,) = parse_config(project_plan.config), project_plan.tasks
    assert (config.controls[0].name, config.fields[0].name, config.labels) == (
        "ner",
        "doc",
        ("Drug", "PER", "LOC"),
    )
    assert (
        config.fields[0].value_in(imported["data"]) == A
        and imported["predictions"] == task["predictions"]
    )
    assert imported["annotations"][0]["result"] == task["annotations"][0]["result"]
