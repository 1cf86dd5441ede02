import json

import pytest

from nextspan.core.patterns import Pattern
from nextspan.errors import NextspanError
from nextspan.formats.patterns import read_terms
from tests.support.forms import workbook, write

LABELS = ["Drug", "Dose"]
TERMS = {"Drug": ["aspirin", "vitamin D, oral"], "Dose": ["5 mg"]}
ROWS = [(term, label) for label, terms in TERMS.items() for term in terms]


def lines(*records):
    return "".join(json.dumps(each) + "\n" for each in records)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", '\ufeffterm,label\r\naspirin,Drug\r\n"vitamin D, oral",Drug\r\n5 mg,Dose\r\n'),
        ("a.csv", '# mine, from May\naspirin,Drug\n"vitamin D, oral",Drug\n5 mg,Dose\n'),
        ("a.csv", "Drug;aspirin\nDrug;vitamin D, oral\n\nDose;5 mg"),
        ("a.tsv", "id\tType\tName\n1\tDrug\taspirin\n2\tDrug\tvitamin D, oral\n3\tDose\t5 mg\n"),
        ("a.txt", "aspirin\tDrug\nvitamin D, oral\tDrug\n5 mg\tDose\n"),
        ("a.xlsx", workbook(terms=[("Term", "Label"), *ROWS])),
        ("a.json", json.dumps(TERMS, indent=1)),
        ("a.json", json.dumps([{"label": label, "pattern": term} for term, label in ROWS])),
        (
            "a.jsonl",
            lines(
                {"label": "Drug", "pattern": [{"lower": {"IN": ["aspirin", "vitamin D, oral"]}}]},
                {"label": "Dose", "pattern": [{"ORTH": "5"}, {"LOWER": "mg"}], "id": "five"},
            ),
        ),
    ],
    ids=range(9),
)
def test_each_form_gives_the_same_terms(tmp_path, name, content):
    write(tmp_path / name, content)
    assert read_terms(tmp_path / name, "utf-8", LABELS) == TERMS


def test_with_one_label_a_term_a_line_will_do(tmp_path):
    write(tmp_path / "a.txt", "aspirin\nvitamin D, oral\n")
    assert read_terms(tmp_path / "a.txt", "utf-8", ["Drug"]) == {"Drug": TERMS["Drug"]}


@pytest.mark.parametrize("head", ["# from the pharmacy", "Term", "# mine\n\ndrug "])
def test_a_comment_or_a_header_is_no_term(tmp_path, head):
    path = write(tmp_path / "a.txt", f"{head}\n#aspirin\n vitamin D \n")
    assert read_terms(path, "utf-8", ["Drug"]) == {"Drug": ["#aspirin", "vitamin D"]}


def test_patterns_that_are_no_fixed_words_are_counted(tmp_path, caplog):
    optional = [{"LOWER": "folic", "OP": "?"}, {"LOWER": "acid"}]
    patterns = optional, [{"LIKE_NUM": True}, {"LOWER": "mg"}], [{"TEXT": {"REGEX": "ol$"}}]
    write(tmp_path / "a.jsonl", lines(*({"label": "Drug", "pattern": p} for p in patterns)))
    assert read_terms(tmp_path / "a.jsonl", "utf-8", LABELS) == {"Drug": ["folic acid", "acid"]}
    assert "POS or REGEX: 2" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", "aspirin\nibuprofen\n", "cannot tell the terms from their labels"),
        ("a.csv", "term,label\naspirin,Drug\nvitamin D, oral,Drug\n", "line 3: 3 cells"),
        (
            "a.jsonl",
            '{"label": "Drug", "pattern": "a"}\n{"text": "Anna"}',
            "line 2: this is no pattern",
        ),
        (
            "a.jsonl",
            lines({"label": "Drug", "pattern": [{"POS": "NOUN"}]}),
            "no term that can be used",
        ),
    ],
)
def test_a_doubtful_file_is_refused(tmp_path, name, content, cause):
    write(tmp_path / name, content)
    with pytest.raises(NextspanError, match=cause):
        read_terms(tmp_path / name, "utf-8", LABELS)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("terms.csv", 'term,regex,label\naspirin,,Drug\n,"\\w{2,9}mab",Drug\n'),
        ("terms.csv", 'label,term,regex\nDrug,aspirin,FALSE\nDrug,"\\w{2,9}mab",TRUE\n'),
        ("terms.json", '{"Drug": ["aspirin", {"regex": "\\\\w{2,9}mab"}]}'),
        (
            "terms.jsonl",
            '{"label": "Drug", "pattern": "aspirin"}\n{"label": "Drug", "regex": "\\\\w{2,9}mab"}',
        ),
    ],
)
def test_a_list_may_have_patterns(tmp_path, name, content):
    (path := tmp_path / name).write_text(content)
    expected = {"Drug": ["aspirin", Pattern(r"\w{2,9}mab")]}
    assert read_terms(path, "utf-8", ["Drug", "Dose"]) == expected


def test_a_bad_pattern_is_named_with_its_line(tmp_path):
    (path := tmp_path / "terms.csv").write_text("regex,label\n\\d+,Dose\n(mg,Dose\n")
    with pytest.raises(NextspanError, match=r"line 3.*\(mg is no regular expression"):
        read_terms(path, "utf-8", ["Drug", "Dose"])
