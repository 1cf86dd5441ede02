"""The corpora of other tools."""

import json
import random

import pytest

from nextspan.errors import NextspanError
from nextspan.formats.corpus import read_corpus
from nextspan.labelstudio.files.export_files import examples_in
from tests.support import forms
from tests.support.forms import FORMS, TAG_NAMES, write

WORDS = [
    "Zoë",
    "ran",
    "O",
    "B",
    "#",
    '"',
    ",",
    ";",
    "12",
    "1",
    "北京",
    "🚀",
    "it's",
    "a|b",
    "-",
    "_",
]
TEXT = "Ines Bay flew to Riga."
INES, RIGA = (0, 8, "PER"), (17, 21, "LOC")


def random_corpus(seed):
    """Spans do not touch, since IO could not tell them apart."""
    rng, corpus = random.Random(seed), [(["Ines", "Bay", "ran", "off"], [(0, 2, "PER")])]
    for _ in range(rng.randint(0, 6)):
        words, spans, first = rng.choices(WORDS, k=rng.randint(1, 9)), [], rng.randint(0, 3)
        while (stop := first + rng.randint(1, 3)) <= len(words):
            spans.append((first, stop, rng.choice(["PER", "work-of-art"])))
            first = stop + rng.randint(1, 5)
        corpus.append((words, spans))
    rng.shuffle(corpus)
    return corpus


def read(path, **options):
    examples = read_corpus(path, **{"read_tasks": examples_in} | options)
    return [(each.document.text, [span[:3] for span in each.spans]) for each in examples]


def jsonl(*records):
    return "\n".join(map(json.dumps, records))


def region(start, end, label, quoted=None, **names):
    value = {"start": start, "end": end, "labels": [label]} | ({"text": quoted} if quoted else {})
    return {"type": "labels", "from_name": "ner", "to_name": "t", "value": value} | names


def export(data, *result):
    return json.dumps([{"data": data, "annotations": [{"result": result}]}])


@pytest.mark.parametrize("name", FORMS)
def test_a_random_corpus_reads_back(tmp_path, name):
    for seed in range(25):
        corpus = random_corpus(seed)
        path = write(tmp_path / str(seed) / name, FORMS[name](corpus))
        expected = [(forms.text(each), forms.spans(each)) for each in corpus]
        assert read(path, tag_names=TAG_NAMES) == expected, seed


SPAN = {"start": 0, "end": 8, "label": "PER"}
MINIMAL = {"text": TEXT, "id": 4, "annotation_id": 1}
MINIMAL_SPAN = {"start": 0, "end": 8, "labels": ["PER"]}


# A file; what it holds; and what the user is told.
def drawn(kind, value):
    return {"type": kind, "from_name": "ner", "to_name": "t", "value": value}


TWO_TAGS = export({"text": TEXT}, region(*INES), region(*RIGA, from_name="where"))
IN_A_NODE = {
    "start": "/p[1]/text()[1]",
    "end": "/p[1]/b[1]/text()[1]",
    "startOffset": 0,
    "endOffset": 3,
}
IN_A_TURN = {"start": "1", "end": "1", "startOffset": 0, "endOffset": 4, "text": "Ines"}
READ = {
    "two-tags.json": (TWO_TAGS, [(TEXT, [INES, RIGA])], []),
    "two-texts.json": (
        export({"t": "Riga", "b": "Ines"}, region(0, 4, "LOC"), region(0, 4, "PER", to_name="b")),
        [("Riga\n\f\nInes", [(0, 4, "LOC"), (7, 11, "PER")])],
        [],
    ),
    "taxonomy.json": (
        export(
            {"t": TEXT}, drawn("taxonomy", {"start": 0, "end": 8, "taxonomy": [["Being", "PER"]]})
        ),
        [(TEXT, [(0, 8, "Being/PER")])],
        [],
    ),
    "html.json": (
        export(
            {"id": "a 1", "page": "<p>Ines <b>Bay</b> ran"},
            drawn("labels", IN_A_NODE | {"labels": ["PER"]}),
        ),
        [("Ines Bay ran", [INES])],
        [],
    ),
    "dialogue.json": (
        export(
            {"chat": [{"by": "Agent", "said": "Who?"}, {"by": "Caller", "said": "Ines."}]},
            drawn("paragraphlabels", IN_A_TURN | {"paragraphlabels": ["PER"]}),
        ),
        [("Who?\n\nInes.", [(6, 10, "PER")])],
        [],
    ),
    "prodigy.jsonl": (
        jsonl(
            {"text": TEXT, "spans": [], "answer": "accept", "_input_hash": 1},
            {"text": "No.", "spans": [SPAN], "answer": "reject"},
            {"text": "Skipped.", "answer": "ignore"},
            {"text": TEXT, "spans": [SPAN], "answer": "accept", "_view_id": "ner"},
            {
                "text": TEXT,
                "spans": [SPAN, SPAN | {"answer": "reject", "end": 4}],
                "_input_hash": 1,
            },
        ),
        [(TEXT, [INES])],
        ["'reject': 1", "'ignore': 1", "rejected: 1", "one span alone: 1", "earlier answers"],
    ),
    "doccano-numbers.jsonl": (
        jsonl({"text": TEXT, "annotations": [{"label": 7, "start_offset": 0, "end_offset": 8}]}),
        [(TEXT, [(0, 8, "7")])],
        ["label is a number"],
    ),
    "unlabelled.jsonl": (
        jsonl(
            {"text": TEXT, "spans": [SPAN]}, {"text": "Later."}, {"tokens": ["a"], "tags": ["-"]}
        ),
        [(TEXT, [INES])],
        ["rows with no labels: 1", "some tokens have no label: 1"],
    ),
    "blank.conll": ("Ines\tB-PER\n \tO\nran\tO\n", [("Ines ran", [(0, 4, "PER")])], ["blank: 1"]),
    "header.tsv": ("token\tlabel\nInes\tPER\nran\tO\n", [("Ines ran", [(0, 4, "PER")])], []),
    "headless.csv": (
        'Ines,B-PER\n",",O\n,\nran,O\n',
        [("Ines ,", [(0, 4, "PER")]), ("ran", [])],
        [],
    ),
    "io-lookalikes.conll": (
        "a\te-mail\nb\tO\nc\tname\n",
        [("a b c", [(0, 1, "e-mail"), (4, 5, "name")])],
        [],
    ),
    "nested.tsv": (
        "#\tnote\t[2001]\n1\tFC\tB-ORG\tO\n2\tRiga\tI-ORG\tB-LOC\n3\twon\tO\tO\n",
        [("FC Riga won", [(0, 7, "ORG"), (3, 7, "LOC")])],
        [],
    ),
    "rivals.conll": (
        "Ines B-PER B-LOC\nran O O\n",
        [("Ines ran", [(0, 4, "LOC")])],
        ["Only column 3 is read"],
    ),
    "ranges.conllu": (
        "".join(
            f"{id}\t{word}" + "\t_" * 7 + f"\t{misc}\n"
            for id, word, misc in (("1-2", "im", "_"), (1, "in", "_"), (2, "Riga", "NER=B-LOC"))
        ),
        [("in Riga", [(3, 7, "LOC")])],
        [],
    ),
    "brat": (
        {
            "a.txt": "Ines\r\nBay flew",
            "a.ann": "T1\tPER 0 4;6 9\tInes Bay\nT2\tX 0 4;10 14\tInes flew\nR1\tRel Arg1:T1\n",
            "b.txt": "Not annotated.",
        },
        [("Ines\r\nBay flew", [(0, 9, "PER")])],
        ["with a gap: 1", "no .ann file: 1", "of what is no span: 1"],
    ),
    "quoted-field.json": (
        export({"text": f"<p>{TEXT}</p>", "clean": TEXT}, region(*INES, "Ines Bay")),
        [(TEXT, [INES])],
        [],
    ),
    "named-field.json": (
        export({"t": TEXT, "text": "A title"}, region(*INES)),
        [(TEXT, [INES])],
        [],
    ),
    "two-annotations.json": (
        json.dumps(
            [MINIMAL | {"ner": [MINIMAL_SPAN], "updated_at": "2"}, MINIMAL | {"updated_at": "1"}]
        ),
        [(TEXT, [INES])],
        ["earlier annotations of a task: 1"],
    ),
}


@pytest.mark.parametrize("name", READ)
def test_what_is_left_out_is_counted(tmp_path, caplog, name):
    content, expected, notes = READ[name]
    assert read(write(tmp_path / name, content)) == expected
    assert len(caplog.records) == len(notes) and all(note in caplog.text for note in notes)


REFUSED = {
    "address.json": (export({"text": "/data/upload/1/ab-c.txt"}, region(*INES)), "file's address"),
    "numbers.jsonl": (jsonl({"tokens": ["a"], "ner_tags": [1]}), "line 1: .*--tags O,B-PER"),
    "classes.jsonl": (jsonl({"text": TEXT, "label": ["happy"]}), "line 1: .* is not a span"),
    "inclusive.jsonl": (jsonl({"text": TEXT, "spans": [SPAN | {"text": "Ines Bay f"}]}), "quotes"),
    "joined.conll": ("Riga\tB-LOC|B-ORG\n", "line 1: .* A token has one tag"),
    "treebank.conllu": ("1\tInes" + "\t_" * 8 + "\n", "line 1: .*name=B-PER"),
    "alone.ann": ("T1\tPER 0 4\tInes\n", "brat's .* alone.txt"),
    "edited": ({"a.txt": f"So {TEXT}", "a.ann": "T1\tPER 0 4\tInes"}, "a.ann: line 1: the offsets"),
    "broken.spacy": (b"not one", "no DocBin"),
    "broken.xlsx": (b"PK\3\4", "no workbook"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_the_cause_and_the_remedy(tmp_path, name):
    content, cause = REFUSED[name]
    with pytest.raises(NextspanError, match=f"{name}: .*{cause}"):
        read(write(tmp_path / name, content))


def test_a_tag_or_a_field_can_be_chosen(tmp_path):
    def one_tag(*arguments):
        return examples_in(*arguments, labels_tag="where")

    assert read(write(tmp_path / "a.json", TWO_TAGS), read_tasks=one_tag) == [(TEXT, [RIGA])]
    path = write(tmp_path / "b.json", export({"a": "Some title", "b": TEXT}, region(*INES)))
    assert read(path, field="B") == [(TEXT, [INES])]
