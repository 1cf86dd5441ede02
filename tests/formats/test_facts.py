import json

import pytest

from nextspan.core import NextspanError
from nextspan.formats.concepts import read_concepts
from nextspan.formats.corpus import read_corpus
from nextspan.labelstudio.files.export_files import examples_in
from tests.support.facts import said_by

TEXT = "Velorin gave dry cough."
CAUSES, NEGATED, LINKED = (
    ("Velorin", "causes", "dry cough"),
    ("dry cough", "negated", "no"),
    ("dry cough", "concept", "D2"),
)
DRUG, EFFECT = {"start": 0, "end": 7}, {"start": 13, "end": 22}
WEBANNO = """#FORMAT=WebAnno TSV 3.3
#T_SP=webanno.custom.Entity|identifier|negated|value
#T_RL=webanno.custom.Relation|label|BT_webanno.custom.Entity

#Text=Velorin gave dry cough.
1-1\t0-7\tVelorin\t*\t*\tDrug\t_\t_
1-2\t8-12\tgave\t_\t_\t_\t_\t_
1-3\t13-16\tdry\tD2[1]\tno[1]\tEffect[1]\tcauses\t1-1[0_1]
1-4\t17-22\tcough\tD2[1]\tno[1]\tEffect[1]\t_\t_
"""
FILES = {
    "ours.jsonl": (
        {
            "text": TEXT,
            "spans": [
                EFFECT | {"label": "Effect", "attributes": {"negated": "no"}, "concept": "D2"},
                DRUG | {"label": "Drug", "attributes": {}, "concept": None},
            ],
            "relations": [{"from": 1, "to": 0, "label": "causes"}],
        },
        {CAUSES, NEGATED, LINKED},
    ),
    "doccano.jsonl": (
        {
            "text": TEXT,
            "entities": [
                {"id": 8, "start_offset": 0, "end_offset": 7, "label": "Drug"},
                {"id": 5, "start_offset": 13, "end_offset": 22, "label": "Effect"},
            ],
            "relations": [{"id": 1, "from_id": 8, "to_id": 5, "type": "causes"}],
        },
        {CAUSES},
    ),
    "prodigy.jsonl": (
        {
            "text": TEXT,
            "answer": "accept",
            "spans": [DRUG | {"label": "Drug"}, EFFECT | {"label": "Effect", "kb_id": "D2"}],
            "relations": [
                {"head_span": DRUG, "child_span": EFFECT, "label": "causes"},
                {"head_span": DRUG, "child_span": {"start": 8, "end": 12}, "label": "subject"},
            ],
        },
        {CAUSES, LINKED},
    ),
    "json-min.json": (
        [
            {
                "text": TEXT,
                "annotation_id": 1,
                "label": [DRUG | {"labels": ["Drug"]}, EFFECT | {"labels": ["Effect"]}],
                "negated": [EFFECT | {"choices": ["no"]}],
                "mesh": [EFFECT | {"text": ["D2"]}],
            }
        ],
        {NEGATED, LINKED},
    ),
    "brat.ann": (
        "T1\tDrug 0 7\tVelorin\nT2\tEffect 13 22\tdry cough\nR1\tcauses Arg1:T1 Arg2:T2\t\n"
        "A1\tnegated T2 no\nA2\tSpeculated T1\n"
        "N1\tReference T2 D2\tCough\n#1\tAnnotatorNotes T1\tSo?\n",
        {CAUSES, NEGATED, LINKED, ("Velorin", "Speculated", "true")},
    ),
    "pubtator.txt": (
        "1|t|Velorin gave\n1|a|dry cough.\n1\t0\t7\tVelorin\tDrug\t-1\n"
        "1\t13\t22\tdry cough\tEffect\tD2\n",
        {LINKED},
    ),
    "webanno.tsv": (WEBANNO, {CAUSES, NEGATED, LINKED}),
}


@pytest.mark.parametrize("name", FILES)
def test_each_tools_facts_are_read(tmp_path, name):
    (content, wanted), path = FILES[name], tmp_path / name
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    (tmp_path / "brat.txt").write_text(TEXT)
    (example,) = read_corpus(path, read_tasks=examples_in)
    assert said_by(example) == wanted and len(example.spans) == 2 and not example.labels.unknown


def test_a_relation_to_a_span_that_is_not_there_is_refused(tmp_path):
    record = {"text": TEXT, "spans": [[0, 7, "Drug"]], "relations": [{"from": 0, "to": 1}]}
    (path := tmp_path / "a.jsonl").write_text(json.dumps(record))
    with pytest.raises(NextspanError, match=r"line 1: a relation joins 0 and 1.* 1 spans"):
        read_corpus(path)


OBO = """format-version: 1.2

[Term]
id: D1
name: Rash ! a comment
synonym: "skin \\"eruption\\"" EXACT []

[Term]
id: D2
name: Old
is_obsolete: true

[Typedef]
id: part_of
name: part of
"""


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.obo", OBO),
        ("a.tsv", 'ID\tName\tSynonyms\nD1\tRash\tskin "eruption"\n'),
        ("a.csv", '\ufeffname;id\r\nRash;D1\r\n"skin ""eruption""";D1\r\n'),
        ("a.jsonl", '{"id": "D1", "name": "Rash", "synonyms": ["skin \\"eruption\\""]}'),
    ],
)
def test_a_vocabulary_is_read(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert read_concepts(tmp_path / name, "utf-8") == {"D1": ["Rash", 'skin "eruption"']}


def test_a_vocabulary_without_ids_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text("name,kind\nRash,skin\n")
    with pytest.raises(NextspanError, match='needs the columns "id" and "name"'):
        read_concepts(tmp_path / "a.csv", "utf-8")
