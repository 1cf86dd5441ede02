"""Files as other tools and people really write them, each of which was once misread."""

import csv
import gzip
import json
import subprocess
from pathlib import Path

import pytest

from nextspan.core import CONCEPTS, RELATIONS, Document, NextspanError
from nextspan.core.segmenter import DEFAULT_SEGMENTER
from nextspan.formats import source
from nextspan.formats.concepts import read_concepts
from nextspan.formats.corpus import read_corpus
from nextspan.formats.document_table import Looked
from nextspan.formats.patterns import read_terms
from nextspan.formats.span_tables import Tables
from nextspan.formats.texts import read_texts
from nextspan.labelstudio.files.export_files import examples_in
from nextspan.labelstudio.files.tag_input import TagInput

TEXT = "Velorin caused a rash."
DRUG, EFFECT = {"start": 0, "end": 7, "label": "Drug"}, {"start": 17, "end": 21, "label": "Effect"}


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        if isinstance(content, list):
            content = "\n".join(map(json.dumps, content))
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


def facts_of(example):
    return {(fact.type, fact.span, fact.value, fact.target) for fact in example.labels.facts}


@pytest.mark.parametrize(
    ("name", "content", "concepts"),
    [
        ("a.csv", "cui,name\nE1,Rash\nE1,Hives|SE\n", {"E1": ["Rash", "Hives", "SE"]}),
        ("a.csv", "id,name\n1.0,rash\n,cough\n", {"1": ["rash"]}),
        ("a.csv", "id,name\n250.0,a\n250.1,b\n", {"250.0": ["a"], "250.1": ["b"]}),
        (
            "a.csv",
            '"E1","Rash","red, itchy"\n"E2","Ache","pain"\n',
            {"E1": ["Rash"], "E2": ["Ache"]},
        ),
        (
            "a.csv.gz",
            gzip.compress(
                b"Class ID,Preferred Label,Synonyms,Definitions,Obsolete,CUI\n"
                b"http://x.example/1,rash,hives|spots,,false,C1\nhttp://x.example/2,old,,,true,\n",
                mtime=0,
            ),
            {"http://x.example/1": ["rash", "hives", "spots"]},
        ),
        (
            "a.obo",
            '[Term]\nid: X:1\nname: heart\\Wattack {source="a}b"} ! MI\n'
            'synonym: "heart disease" BROAD []\nsynonym: "MI" EXACT []\n'
            "[Term] ! another\nid: X:2\nname: {x}-acid\n"
            '[Term]\nid: X:3\nname: gone\nis_obsolete: true {by="x"}\n',
            {"X:1": ["heart attack", "MI"], "X:2": ["{x}-acid"]},
        ),
    ],
    ids=["bars", "pandas", "codes", "no header", "BioPortal", "OBO"],
)
def test_a_vocabulary_is_read_as_its_publisher_offers_it(saved, name, content, concepts):
    assert read_concepts(saved(name, content)) == concepts


@pytest.mark.parametrize("content", ["term,label\n", "[]", "# Nothing yet\n"])
def test_a_list_with_no_entry_is_refused_and_only_an_empty_file_has_none(saved, content):
    with pytest.raises(NextspanError):
        read_terms(saved("terms.csv", content), "utf-8", ["Drug", "Effect"])
    assert read_terms(saved("terms.csv", ""), "utf-8", ["Drug", "Effect"]) == {}


def test_conllu_may_have_its_tags_with_no_key(saved):
    rows = (("1", "Orla", "B-PER"), ("2", "Venn", "SpaceAfter=No|I-PER"), ("3", "left", "_"))
    lines = "".join(f"{n}\t{word}\t_\tX\t_\t_\t0\tdep\t_\t{misc}\n" for n, word, misc in rows)
    assert read_corpus(saved("a.conllu", lines))[0].spans == [(0, 9, "PER", 1)]


def test_prodigys_linking_answers_are_joined_by_text(saved):
    row = {"text": TEXT, "_input_hash": 1, "_view_id": "choice", "answer": "accept"}
    rows = [
        row | {"spans": [DRUG], "accept": ["D1"]},
        row | {"spans": [EFFECT], "accept": ["NIL_x"]},
    ]
    (example,) = read_corpus(saved("a.jsonl", rows))
    assert len(example.spans) == 2 and facts_of(example) == {(CONCEPTS, (0, 7), "D1", None)}


def test_prodigys_relations_may_count_tokens(saved, caplog):
    row = {"text": TEXT, "spans": [DRUG, EFFECT]}
    row["relations"] = [{"head": 0, "child": 3, "label": "causes"}]
    tokens = [{"start": start} for start in (0, 8, 15, 17, 21)]
    with_tokens, without = read_corpus(saved("a.jsonl", [row | {"tokens": tokens}, row]))
    assert facts_of(with_tokens) == {(RELATIONS, (0, 7), "causes", (17, 21))}
    assert (
        len(without.spans) == 2 and not facts_of(without) and "Left out: relations" in caplog.text
    )


def test_medcattrainers_export_is_read(saved):
    status = {"Status": {"name": "Status", "value": "Affirmed"}}
    annotations = [
        {"start": 0, "end": 7, "cui": "D1", "validated": True, "meta_anns": status},
        {"start": 8, "end": 14, "cui": "X", "validated": True, "deleted": True},
    ]
    export = {"projects": [{"documents": [{"text": TEXT, "annotations": annotations}]}]}
    (example,) = read_corpus(saved("a.json", [export]))
    assert example.spans == [(0, 7, "Concept", 1)]
    assert facts_of(example) == {
        (CONCEPTS, (0, 7), "D1", None),
        ("Status", (0, 7), "Affirmed", None),
    }


def test_what_regions_have_in_their_meta_is_counted(saved, caplog):
    region = {"from_name": "label", "to_name": "text", "type": "labels", "meta": {"text": ["D1"]}}
    region["value"] = {"start": 0, "end": 7, "labels": ["Drug"]}
    task = {"data": {"text": TEXT}, "annotations": [{"result": [region]}]}
    read_corpus(saved("a.json", [[task]]), read_tasks=examples_in)
    assert "Left out: notes in regions' meta" in caplog.text


def test_pubtators_ids_may_be_none_or_several(saved):
    lines = f"1|t|{TEXT}\n1\t0\t7\tVelorin\tDrug\tNone\n1\t17\t21\trash\tEffect\tD1,D2\n"
    assert facts_of(read_corpus(saved("a.txt", lines))[0]) == {(CONCEPTS, (17, 21), "D1|D2", None)}


def test_webanno_with_custom_features_and_a_span_over_two_sentences(saved, caplog):
    content = (
        "#FORMAT=WebAnno TSV 3.3\n#T_SP=webanno.custom.Thing|certainty|sort\n\n"
        "#Text=See St.\n1-1\t0-3\tSee\t_\t_\n1-1.1\t0-0\t\ttrue\tPlace\n"
        "1-2\t4-7\tSt.\ttrue[1]\tPlace[1]\n\n"
        "#Text=Louis now\n2-1\t8-13\tLouis\ttrue[1]\tPlace[1]\n2-2\t14-17\tnow\t_\t_\n"
    )
    (example,) = read_corpus(saved("a.tsv", content))
    assert (example.document.text, example.spans) == ("See St. Louis now", [(4, 13, "Place", 1)])
    assert facts_of(example) == {("certainty", (4, 13), "true", None)}
    assert "spans of no length: 1" in caplog.text


def test_webannos_other_layers_are_counted(saved, caplog):
    layers = "#T_SP=de.x.NamedEntity|value\n#T_SP=webanno.custom.Cue|kind\n"
    read_corpus(
        saved("a.tsv", f"#FORMAT=WebAnno TSV 3.3\n{layers}#Text=Al\n1-1\t0-2\tAl\tPER\tneg\n")
    )
    assert "Left out: tokens marked in the layer Cue: 1" in caplog.text


def test_a_text_keeps_its_line_ends(saved, tmp_path):
    text = "Dear Anna,\r\n\r\nBob left.\rBye"
    assert read_texts(saved("a.csv", f'\ufefftext\r\n"{text}"\r\n')).items[0].text == text
    saved("a.txt", f"{text}\r\n")
    assert read_texts(tmp_path).items[0].text == text


@pytest.mark.parametrize("content", ["id,text\n1,Anna left.\n", "text\nAnna left.\n"])
def test_a_table_may_come_through_a_pipe(content):
    with subprocess.Popen(["printf", content], stdout=subprocess.PIPE) as writer:
        pipe = Path(f"/dev/fd/{writer.stdout.fileno()}")
        assert [
            item.text for item in TagInput(pipe, field="text").entries(source.Source(pipe))
        ] == ["Anna left."]
    source._read_once.cache_clear()  # the next pipe may get the same number


def test_a_number_that_python_cannot_hold_stays_as_it_was_written(saved):
    path = saved("a.jsonl", f'{{"text": "Hi.", "long": {"7" * 5000}, "large": 1e999}}')
    record = json.loads(json.dumps(read_texts(path).items[0].record, allow_nan=False))
    assert record == {"text": "Hi.", "long": "7" * 5000, "large": "1e999"}


@pytest.mark.parametrize(
    ("text", "sentences"),
    [
        ("The contract was signed by\nMira Voss on behalf of the\nTarnwick office.", 1),
        ("تم توقيع العقد من قبل\nنورا فالح نيابة عن المكتب\nفي المدينة.", 1),
        ("Anna Maria van Berg\nJan Piet de Wit\nTom Lee", 3),
        ("Results of the second trial\nThe drug was given to all forty patients for a week.", 2),
        ("Name: Anna van der Berg\nCity: Lima.", 2),
    ],
)
def test_a_narrow_column_wraps_a_sentence_and_a_list_or_a_heading_does_not(text, sentences):
    assert len(Document.from_text(text).sentences) - 1 == sentences


def test_a_table_opens_in_excel_and_does_not_repeat_an_endless_sentence(tmp_path):
    text = "Zoë and " * 2000
    spans = [{"start": n, "end": n + 3, "label": "Name"} for n in range(0, len(text), 8)]
    paths = tmp_path / "spans.csv", tmp_path / "relations.csv"
    with (tables := Tables(["Name"], [], DEFAULT_SEGMENTER, tmp_path)):
        relations = [{"from": 0, "to": 1999, "label": "knows"}]
        line = {"id": 1, "text": text, "spans": spans, "relations": relations, "by": "people"}
        tables.add(line, {}, Looked((), ()), Looked((), ()))
    for path in paths:
        assert path.read_bytes().startswith(b"\xef\xbb\xbfid,")
        rows = [*csv.DictReader(path.read_text("utf-8-sig").splitlines())]
        assert rows and all("Zoë" in row["sentence"] and len(row["sentence"]) < 700 for row in rows)
