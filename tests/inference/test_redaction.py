"""`tag --recall`, `redact` and Presidio, on the exports of projects."""

import json
import logging
import pickle
import shutil
import stat

import pytest
from typer.testing import CliRunner

import nextspan
from nextspan.cli import app
from nextspan.core import NextspanError
from nextspan.core.patterns import TooSlowError
from nextspan.models.export import save_tagger
from tests.support.datasets import round_of
from tests.support.letters import letters, names_in
from tests.support.scoring import covered_by
from tests.support.standin import Served, lines_of
from tests.support.studio import CONFIG

OLD = letters(90, rare=0.15)
NEW = letters(60, seed=1, rare=0.15)


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    served = Served(tmp_path_factory.mktemp("project"), OLD, labelled=70)
    served.settle()
    return served.export()[1]


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def all_bytes(folder):
    """The names and contents of all that a folder holds, in lower case."""
    paths = sorted(folder.rglob("*"))
    return b"\n".join(path.name.encode() + path.read_bytes() for path in paths).lower()


def true_recall(examples, tagged):
    scores = [
        score
        for each, spans in zip(examples, tagged, strict=True)
        for score in covered_by(
            each.document.text, each.spans, [(s["start"], s["end"], 1) for s in spans]
        )
    ]
    return 100 * sum(scores) / len(scores)


def test_a_target_adds_marked_spans_and_leaves_the_others(export, tmp_path):
    texts = [each.document.text for each in NEW]
    (tmp_path / "texts.txt").write_text("\n".join(texts))
    printed = run("tag", export, tmp_path / "texts.txt", "--recall", "96%")
    covering = [json.loads(line)["spans"] for line in printed.splitlines()]
    tagger = nextspan.load(export)
    assert covering == tagger.tag(texts, recall=96)
    assert covering == pickle.loads(pickle.dumps(tagger)).tag(texts, recall=96)
    plain = [[span for span in spans if "for_recall" not in span] for spans in covering]
    assert plain == tagger.tag(texts)
    assert true_recall(NEW, plain) < 96 <= true_recall(NEW, covering)


def test_a_target_out_of_reach_is_said_with_what_can_be_reached(export, caplog):
    nextspan.load(export).tag(["Hello ."], recall=98)
    (warning,) = (r.message for r in caplog.records if r.levelno == logging.WARNING)
    assert "98 is not confirmed. About " in warning and "at least 9" in warning
    with pytest.raises(NextspanError, match="below 100"):
        nextspan.load(export).tag(["Hello ."], recall=100)


def test_a_tagger_with_no_evidence_states_nothing(tmp_path):
    save_tagger(round_of(OLD[:3], [], None, tagger="lexical").tagger, tmp_path / "export")
    (tmp_path / "texts.txt").write_text(NEW[0].document.text)
    said = run("redact", tmp_path / "export", tmp_path / "texts.txt", "--out", tmp_path / "out")
    assert "cannot be told yet" in said and "299 spans" in said
    assert b"at least " + b"9" not in all_bytes(tmp_path / "out")
    assert json.loads((tmp_path / "out/redaction.json").read_text())["recall"] is None


def test_the_corpus_is_redacted_and_its_statement_is_true(export, tmp_path):
    run("redact", export, "--out", tmp_path / "out")
    lines = lines_of(tmp_path / "out/redacted.jsonl")
    assert [list(line) for line in lines] == [["id", "text"]] * len(OLD)
    written = all_bytes(tmp_path / "out")
    assert not [n for each in OLD[:70] for n in names_in(each) if n.lower().encode() in written]
    names = [name for each in OLD for name in names_in(each)]
    hidden = 100 * sum(name.lower().encode() not in written for name in names) / len(names)
    stated = json.loads((tmp_path / "out/redaction.json").read_text())
    assert stated["target"] == 99 and 70 < stated["recall"]["low"] <= hidden
    assert b"anonymous in law" in written and stated["likeliest_to_leak"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out"], "no key was asked for"


def test_a_few_texts_get_a_lower_limit_than_many_and_are_told_why(export, tmp_path):
    (tmp_path / "texts.txt").write_text("\n".join(each.document.text for each in NEW[:6]))
    said = run("redact", export, tmp_path / "texts.txt", "--out", tmp_path / "out", "--recall", 95)
    assert "confirmed over many texts" in said
    assert json.loads((tmp_path / "out/redaction.json").read_text())["recall"]["low"] < 95


def test_a_short_text_gets_no_higher_limit_than_the_tagger_has_earned(export, tmp_path):
    (tmp_path / "texts.txt").write_text("We met Zuzumi Barten in Polfenwu")
    said = run("redact", export, tmp_path / "texts.txt", "--out", tmp_path / "out")
    assert "99 is not confirmed" in said
    assert json.loads((tmp_path / "out/redaction.json").read_text())["recall"]["low"] < 98


def as_folder(folder):
    for each in NEW:
        (folder / f"{names_in(each)[0]}.txt").write_text(each.document.text)
    return folder


def as_json_lines(folder):
    records = ({"id": names_in(e)[0], "text": e.document.text, "by": "Secretary"} for e in NEW)
    (folder / "texts.jsonl").write_text("\n".join(map(json.dumps, records)))
    return folder / "texts.jsonl"


def as_html(folder):
    pages = (
        f'<p title="Secretary"><a href="mailto:{names_in(e)[0]}">{e.document.text}</a>'
        "<!-- Secretary --></p>"
        for e in NEW
    )
    (folder / "pages.jsonl").write_text("\n".join(json.dumps({"text": page}) for page in pages))
    return folder / "pages.jsonl"


def as_dialogue(folder):
    talks = (
        [
            {"author": names_in(e)[0], "text": e.document.text},
            {"author": "Secretary", "text": "Yes"},
        ]
        for e in NEW
    )
    (folder / "talks.json").write_text(json.dumps([{"text": turns} for turns in talks]))
    return folder / "talks.json"


def config_of(text_tag, labels_tag):
    return (
        f'<View><{labels_tag} name="label" toName="text"><Label value="Person"/>'
        f'<Label value="Place"/></{labels_tag}><{text_tag} name="text" value="$text"/></View>'
    )


@pytest.mark.parametrize(
    ("form", "config"),
    [
        (as_folder, CONFIG),
        (as_json_lines, CONFIG),
        (as_html, config_of("HyperText", "HyperTextLabels")),
        (as_dialogue, config_of("Paragraphs", "ParagraphLabels")),
    ],
    ids=["folder", "json", "html", "dialogue"],
)
def test_no_byte_of_the_output_has_what_was_hidden(export, tmp_path, form, config):
    tagger = shutil.copytree(export / "tagger", tmp_path / "tagger")
    (tagger / "project.json").write_text(json.dumps({"format": 6, "config": config}))
    (tmp_path / "in").mkdir()
    out, key = tmp_path / "out", tmp_path / "key.json"
    said = run("redact", tagger, form(tmp_path / "in"), "--out", out, "--key", key)

    written = all_bytes(out) + said.lower().encode()
    entries = json.loads(key.read_text())["key"]
    hidden = {text for e in entries for texts in e["stand_ins"].values() for text in texts}
    names = {name for each in NEW for name in names_in(each)}
    assert len(names & hidden) > 0.9 * len(names)
    for secret in (*names & hidden, "Secretary", "mailto", str(tmp_path / "in")):
        assert not any(word.lower().encode() in written for word in secret.split()), secret
    lines = lines_of(out / "redacted.jsonl")
    assert [line["id"] for line in lines] == [entry["id"] for entry in entries] == [*range(1, 61)]
    assert all(set(line) == {"id", "text"} and "It is about" in line["text"] for line in lines)
    assert stat.S_IMODE(key.stat().st_mode) == 0o600


def test_originals_are_kept_out_of_the_output_and_no_file_is_lost(export, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("mine")
    refused = {
        "would hold the key": ["--out", tmp_path / "out", "--key", tmp_path / "out/key.json"],
        "would hold the export": ["--out", export],
        "would hold the input": [notes, "--out", tmp_path],
        "no key of ours": ["--out", tmp_path / "out", "--key", notes],
    }
    for cause, arguments in refused.items():
        with pytest.raises(NextspanError, match=cause):
            run("redact", export, *arguments)
    assert [path.name for path in tmp_path.iterdir()] == [
        "notes.txt"
    ] and notes.read_text() == "mine"
    with pytest.raises(NextspanError, match="export --all"):
        run("redact", export / "tagger", "--out", tmp_path / "out")


def test_a_pattern_that_never_ends_stops_the_command(tmp_path):
    terms = {"Place": [{"regex": "=(b|bb)+$"}]}
    save_tagger(round_of(OLD[:3], [], None, tagger="lexical", terms=terms).tagger, tmp_path)
    with pytest.raises(TooSlowError):
        nextspan.load(tmp_path).tag([f"={'b' * 80}!"])


@pytest.mark.slow
def test_presidio_masks_what_our_tagger_finds(export, tmp_path):
    import spacy
    from presidio_analyzer import AnalyzerEngine, RecognizerRegistry
    from presidio_analyzer.nlp_engine import SpacyNlpEngine
    from presidio_anonymizer import AnonymizerEngine

    from nextspan.inference.presidio import NextspanRecognizer

    spacy.blank("en").to_disk(tmp_path / "blank")
    tokenizer = SpacyNlpEngine([{"lang_code": "en", "model_name": str(tmp_path / "blank")}])
    ours = NextspanRecognizer(export, recall=96, entities={"Person": "PERSON"})
    analyzer = AnalyzerEngine(RecognizerRegistry([ours]), tokenizer)
    text = "We met Zuzumi Barten in Polfenwu last week . It is about kalokalo ."
    masked = AnonymizerEngine().anonymize(text, analyzer.analyze(text, "en")).text
    assert masked == "We met <PERSON> in <Place> last week . It is about <PERSON> ."
    assert [r.entity_type for r in analyzer.analyze(text, "en", entities=["Place"])] == ["Place"]
