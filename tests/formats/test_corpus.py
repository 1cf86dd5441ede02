import json

import pytest

from nextspan.errors import NextspanError
from nextspan.formats.corpus import read_corpus
from nextspan.labelstudio.files.export_files import examples_in

CLEAN = "Zoë\tB-PER\nBerg\tI-PER\nBob\tB-PER\n#\tO\n\n#\tO\n#oslo\tB-LOC\n"
EXPECTED = [("Zoë Berg Bob #", [(0, 8, "PER"), (9, 12, "PER")]), ("# #oslo", [(2, 7, "LOC")])]


def _values(spans):
    return [{"start": start, "end": end, "labels": [label]} for start, end, label in spans]


def _task(text, spans):
    result = [{"type": "labels", "from_name": "ner", "value": value} for value in _values(spans)]
    skip = {"id": 2, "result": [], "was_cancelled": True}
    return {"data": {"body": text}, "annotations": [{"id": 1, "result": result}, skip]}


def _lines(records):
    return "\n".join(json.dumps(record, ensure_ascii=False) for record in records)


VARIANTS = {
    "clean": CLEAN,
    "spaces": CLEAN.replace("\t", "  "),
    "extra columns": CLEAN.replace("\t", " NN I-NP "),
    "a last column": CLEAN.replace("\n\n", "\0").replace("\n", "\t0.9\n").replace("\0", "\t1\n\n"),
    "docstart": "-DOCSTART- -X- O O\n\n" + CLEAN,
    "comments": "# id = 1\n# text = Zoë\n" + CLEAN.replace("\n\n", "\n\n# id = 2\n"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "blank runs": "\n\n" + CLEAN.replace("\n\n", "\n\t\n \n\n").rstrip(),
    "lower case": CLEAN.replace("B-", "b-").replace("I-", "i-").replace("\tO", "\to"),
    "IOB1": CLEAN.replace("Zoë\tB", "Zoë\tI").replace("B-LOC", "I-LOC"),
    "BIOES": CLEAN.replace("I-", "E-").replace("Bob\tB", "Bob\tS").replace("B-LOC", "S-LOC"),
    "BILOU": CLEAN.replace("I-", "L-").replace("Bob\tB", "Bob\tU").replace("B-LOC", "U-LOC"),
    "Label Studio's CoNLL": "-DOCSTART- -X- O\n" + CLEAN.replace("\t", " -X- _ "),
    "Label Studio's JSON": json.dumps(
        [*(_task(*each) for each in EXPECTED), {"data": {"body": "x"}, "annotations": []}], indent=1
    ),
    "offsets as 11.0": json.dumps(
        [_task(text, [(float(a), float(b), c) for a, b, c in spans]) for text, spans in EXPECTED]
    ),
    "JSON-MIN": json.dumps(
        [{"text": text, "ner": _values(spans), "annotation_id": 1} for text, spans in EXPECTED]
    ),
    "spans": _lines({"text": text, "spans": spans} for text, spans in EXPECTED),
    "tokens": _lines(
        [
            {"tokens": ["Zoë", "Berg", "Bob", "#"], "tags": ["B-PER", "I-PER", "B-PER", "O"]},
            {"tokens": ["#", "#oslo"], "ner_tags": ["O", "B-LOC"]},
        ]
    ),
}


def read(tmp_path, content, saved_as="utf-8", encoding="utf-8"):
    (tmp_path / "corpus").write_bytes(content.encode(saved_as))
    examples = read_corpus(tmp_path / "corpus", encoding, read_tasks=examples_in)
    return [(each.document.text, [span[:3] for span in each.spans]) for each in examples]


@pytest.mark.parametrize("name", VARIANTS)
def test_every_form_gives_the_same_corpus(tmp_path, name):
    assert read(tmp_path, VARIANTS[name]) == EXPECTED


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_another_encoding_must_be_named(tmp_path, encoding):
    assert read(tmp_path, CLEAN, encoding, encoding) == EXPECTED
    with pytest.raises(NextspanError, match="corpus: line 1: .*--encoding"):
        read(tmp_path, CLEAN, encoding)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no labelled text"),
        ("just some words\nand more", "line 1: no column of tags"),
        (CLEAN + "x\tPER\n", "line 8: 'PER' is not a tag"),
        (CLEAN + "x\n", "line 8: 1 columns"),
        ('{"text": "a", "spans": []}\n{"text": ', "line 2: broken JSON"),
        ('{"tokens": ["a"], "tags": [3]}', "line 1: tags should be names"),
        ('{"tokens": ["a"], "tags": []}', "1 tokens, but 0 tags"),
        ('{"text": "a", "spans": [[0, 5, "X"]]}', "0-5 is not within"),
        ('{"text": "a", "spans": [["O", 1, "X"]]}', "should be whole numbers"),
        ('{"text": null, "spans": []}', "null, which is not a string"),
        (json.dumps([_task("a", [("O", 1, "X")])]), "item 1: .* whole numbers"),
        ('[{"data": {"a": "x", "b": "y"}, "annotations": [{}]}]', "a, b. Choose one with --field"),
    ],
)
def test_a_broken_file_gets_its_name_line_and_cause(tmp_path, content, cause):
    with pytest.raises(NextspanError, match=f"corpus: .*{cause}"):
        read(tmp_path, content)


def test_parts_of_speech_are_kept(tmp_path):
    (tmp_path / "corpus").write_text("Anna NNP I-NP B-PER\nran VBD I-VP O\n")
    assert [*read_corpus(tmp_path / "corpus")[0].document.pos] == ["NNP", "VBD"]
