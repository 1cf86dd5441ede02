"""Forms of other tools and shared tasks, each as people really save it."""

import json

import pytest

from nextspan.errors import NextspanError
from nextspan.formats.corpus import read_corpus
from nextspan.labelstudio.config.parsing import parse_config
from nextspan.labelstudio.files.export_files import examples_in
from tests.support.forms import write
from tests.support.studio import CONFIG, region

TEXT = "Ida Roe left Vik ."
MARKED = [("Ida Roe", "PER"), ("Vik", "LOC")]
SPANS = [{"start": 0, "end": 7, "label": "PER"}, {"start": 13, "end": 16, "label": "LOC"}]
RESULT = [region(*span.values()) for span in SPANS]
ROWS = [*zip(TEXT.split(), ["B-PER", "I-PER", "O", "B-LOC", "O"], strict=True)]


def task(result, text=TEXT):
    return {"id": 1, "data": {"text": text}, "annotations": [{"result": result}]}


def quoting(text, *span):
    found = region(*span)
    found["value"]["text"] = text
    return found


ATTRIBUTE = {
    "from_name": "kind",
    "type": "taxonomy",
    "value": {"start": 0, "end": 7, "taxonomy": [["A", "B"]]},
}
FORMS = {
    "per-region.json": json.dumps([task([*RESULT, RESULT[0] | ATTRIBUTE])]),
    "widened.json": json.dumps([task([quoting("da R", 0, 7, "PER"), quoting("i", 13, 16, "LOC")])]),
    "unlabelled.json": json.dumps(
        [task([*RESULT, region(8, 12) | {"value": {"start": 8, "end": 12}}])]
    ),
    "strings.json": json.dumps([task([region("0", "7", "PER"), region("13", "16.0", "LOC")])]),
    "strings.jsonl": json.dumps({"text": TEXT, "spans": [["0", " 7", "PER "], ["13", 16, "LOC"]]}),
    "pos.json": json.dumps(
        [
            [
                TEXT,
                {
                    "words": TEXT.split(),
                    "tags": [*"NNVN."],
                    "entities": [[*s.values()] for s in SPANS],
                },
            ]
        ]
    ),
    "argilla.json": json.dumps(
        {
            "fields": {"text": TEXT},
            "suggestions": {"ner": {"value": [SPANS[0] | {"label": "ORG"}]}},
            "responses": {"topic": [{"value": "news"}], "ner": [{"value": []}, {"value": SPANS}]},
        }
    ),
    "argilla-flat.jsonl": json.dumps(
        {"id": "a b", "text": TEXT, "ner.responses": [SPANS], "ner.suggestion": SPANS[:1]}
    ),
    "pubtator.txt": "7|t|Ida Roe\n7|a|left Vik .\n"
    "7\t0\t7\tIda Roe\tPER\tQ1\n7\t13\t16\tVik\tLOC\n7\tCID\tQ1\tQ2\n",
    "hipe.tsv": "TOKEN\tNE-COARSE-LIT\tNE-FINE-LIT\tMISC\n# hipe2022:language = en\n"
    + "".join(f"{w}\t{t}\t{t}.x\t{'EndOfSentence' if w == '.' else '_'}\t\n" for w, t in ROWS),
    "characters.tsv": f"## CHAR\tNE_TAG\n## 0\t{TEXT}\n"
    + "".join(
        f"{sign}\t{tag}\n"
        for sign, tag in zip(
            TEXT,
            ["B-PER", *["I-PER"] * 6, *"OOOOOO", "B-LOC", "I-LOC", "I-LOC", *"OO"],
            strict=True,
        )
    ),
    "webanno.tsv": "#FORMAT=WebAnno TSV 3.3\n#T_SP=de.type.pos.POS|PosValue\n"
    "#T_SP=de.type.NamedEntity|identifier|value\n\n"
    f"#Text={TEXT}\n2-1\t40-43\tIda\tN\t*[1]\tPER[1]\t\n2-2\t44-47\tRoe\tN\t*[1]\tPER[1]\t\n"
    "2-3\t48-52\tleft\tV\t_\t_\t\n2-4\t53-56\tVik\tN\t*\tLOC\t\n2-5\t57-58\t.\t.\t_\t_\t\n",
}
SAVED = {
    "as it is": str,
    "with a leading comment": lambda content: f"# Exported in March, by the team\n\n{content}",
    "by Windows": lambda content: "\ufeff" + content.replace("\n", "\r\n"),
    "with blank lines around it": lambda content: f"\n \n{content}\n \n",
}


def marked(path):
    examples = read_corpus(path, read_tasks=examples_in)
    return [[(e.document.text[s.start : s.end], s.label) for s in e.spans] for e in examples]


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_its_spans(tmp_path, name, saved):
    assert marked(write(tmp_path / name, SAVED[saved](FORMS[name]))) == [MARKED]


def test_stray_spaces_after_a_title_do_not_shift_the_abstract(tmp_path):
    assert marked(write(tmp_path / "a.txt", FORMS["pubtator.txt"].replace("\n", " \n"))) == [MARKED]


def test_a_region_without_a_label_is_counted_and_unknown(tmp_path, caplog):
    path = write(tmp_path / "a.json", FORMS["unlabelled.json"])
    (found,) = read_corpus(path, read_tasks=examples_in)
    assert found.labels.unknown == ((8, 12),) and "regions without a label: 1" in caplog.text


def test_a_target_storage_has_a_file_for_each_annotation(tmp_path):
    stored = {
        str(id): json.dumps(
            {"result": result, "completed_by": id, "task": task([]) | {"id": id // 2}}
        )
        for id, result in ((9, RESULT[:1]), (10, RESULT), (11, RESULT))
    }
    folder = write(tmp_path / "storage", stored)
    assert marked(folder) == [MARKED[:1], MARKED] and marked(folder / "10") == [MARKED]


def test_a_file_without_blank_lines_is_cut_at_its_full_stops(tmp_path, caplog):
    content = "".join(f"{word}\t{tag}\n" for word, tag in ROWS * 3)
    assert marked(write(tmp_path / "a.conll", content)) == [MARKED] * 3 and "is cut" in caplog.text


@pytest.mark.parametrize("emoji_counts", [1, 2])
def test_offsets_after_an_emoji_are_read_as_they_were_counted(tmp_path, emoji_counts):
    shift = 2 * emoji_counts + 1
    spans = [[s["start"] + shift, s["end"] + shift, s["label"]] for s in SPANS]
    line = json.dumps({"text": f"🎉🎉 {TEXT[:-2]}", "label": spans, "Comments": []})
    assert marked(write(tmp_path / "doccano.jsonl", line)) == [MARKED]


def test_an_address_under_a_path_is_no_text(tmp_path):
    path = write(
        tmp_path / "a.json", json.dumps([task(RESULT, "/studio/data/upload/1/a-note.txt")])
    )
    with pytest.raises(NextspanError, match="item 1: the task holds only a file's address"):
        marked(path)


def test_a_repeater_is_named():
    xml = CONFIG.replace('ame="text"', 'ame="text_{{idx}}"').replace("$text", "$lines[{{idx}}]")
    with pytest.raises(NextspanError, match="<Repeater>"):
        parse_config(
            xml.replace("<View>", '<View><Repeater on="$lines">').replace(
                "</View>", "</Repeater></View>"
            )
        )
