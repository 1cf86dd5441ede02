"""A project with a target recall, on a stand-in."""

import base64
import io
import json
import zipfile

import pytest

import nextspan
from nextspan.core import DEFAULT_SEGMENTER, NextspanError
from nextspan.importing.configs import label_config
from nextspan.inference.redaction import redact
from nextspan.models.finetuning.data import training_data
from nextspan.service.commands.rename import rename
from tests.support.audits import ServedWithAudits, few_features  # noqa: F401
from tests.support.datasets import paragraphs
from tests.support.letters import letters, names_in
from tests.support.passages import gold_in
from tests.support.scoring import covered_by
from tests.support.standin import lines_of
from tests.support.studio import CONFIG

LETTERS = letters(160, rare=0.15)


def true_recall(lines, gold):
    scores = [
        score
        for line in lines
        for score in covered_by(
            line["text"], gold(line), [(s["start"], s["end"], 1) for s in line["spans"]]
        )
    ]
    return 100 * sum(scores) / len(scores)


def gold_of(line):
    return LETTERS[line["id"] - 1].spans


@pytest.fixture
def served(tmp_path):
    served = ServedWithAudits(tmp_path, LETTERS, labelled=70)
    served.settle()
    return served


def download(served, path):
    return zipfile.ZipFile(io.BytesIO(served.routes.get(f"/projects/1/{path}").data))


def test_from_a_target_through_an_audit_to_the_redacted_texts(served):
    plain = served.settle("review")["corpus"]["recall"]
    assert plain["threshold"] is None and plain["low"] <= true_recall(
        served.corpus().values(), gold_of
    )
    assert served.press("target", {"recall": "95"}) == "The target is recall 95."
    assert plain["labels"]["Organisation"] == {"value": None, "low": None}
    served.settle("review")
    assert "Find an example of each label" in served.page()
    served.configure(label_config(["Person", "Place"]))
    corpus = served.settle("review")["corpus"]
    assert not corpus["is_recall_reached"] and "Confirm it: read" in served.page()

    corpus = served.audit_without_a_slip(corpus["remaining"])["corpus"]
    recall = corpus["recall"]
    assert corpus["is_recall_reached"] and "Download the redacted texts" in served.page()
    said, out = served.export()
    lines = lines_of(out / "corpus.jsonl")
    assert 95 <= recall["low"] <= true_recall(lines, gold_of) and "at least 9" in said
    added = [line["by"] for line in lines for span in line["spans"] if span.get("for_recall")]
    assert set(added) == {"model"}
    guessed = training_data(out, DEFAULT_SEGMENTER, 1).guessed
    extra = {
        (line["text"], s["start"]) for line in lines for s in line["spans"] if "for_recall" in s
    }
    assert guessed and extra.isdisjoint(
        (e.document.text, s.start) for e in guessed for s in e.spans
    )
    stored = json.loads((out / "export.json").read_text())["corpus"]["recall"]
    assert stored["labels"]["Person"]["low"] == round(recall["labels"]["Person"]["low"], 2)

    served.settle("corpus")
    redacted = download(served, "corpus/redacted.zip")
    assert sorted(redacted.namelist()) == ["redacted.jsonl", "redaction.json", "statement.html"]
    assert json.loads(redacted.read("redaction.json"))["recall"]["low"] == recall["low"]
    assert names_in(LETTERS[-1])[0].encode() not in redacted.read("redacted.jsonl")
    download(served, "tagger.zip").extractall(served.folder / "downloaded")
    texts = [each.document.text for each in letters(5, seed=2)]
    both = (
        nextspan.load(served.folder / name).tag(texts, recall=95)
        for name in ("downloaded", "export")
    )
    assert next(both) == next(both)

    served.press("target", {"recall": 99.5})
    assert "Outdated" in served.page("downloads") and "is reached" not in served.page()


def test_each_target_is_set_alone_and_a_wrong_one_changes_nothing(served):
    served.press("target", {"f1": 90})
    assert served.press("target", {"recall": 0.99}) == "The target is F1 90 and recall 99."
    refused = served.routes.post("/projects/1/target", json={"recall": 100})
    assert refused.status_code == 400 and "below 100" in refused.text
    assert served.press("target", {"f1": ""}) == "The target is recall 99."


def test_with_few_labels_nothing_is_stated_and_the_page_says_what_is_needed(tmp_path):
    served = ServedWithAudits(tmp_path, LETTERS[:30], labelled=4, target_recall=99)
    served.settle("review")
    assert "takes 299 labelled spans" in served.page() and "At least" not in served.page()
    said, out = served.export()
    assert "cannot be told yet" in said
    assert json.loads((out / "export.json").read_text())["corpus"]["recall"] is None


def test_a_corpus_that_lacks_a_label_is_not_redacted_until_the_lead_has_answered(served):
    served.press("target", {"recall": 96})
    served.configure(CONFIG.replace('"Person"', '"Adult"/><Label value="Child"'))
    served.settle("review", "corpus")
    assert served.routes.get("/projects/1/corpus/redacted.zip").status_code == 404
    with pytest.raises(NextspanError, match="lacks the spans of Person"):
        redact(served.export()[1], None, served.folder / "out")
    download(served, "tagger.zip").extractall(served.folder / "downloaded")
    with pytest.raises(NextspanError, match="lacks the spans of Person"):
        redact(served.folder / "downloaded", served.folder / "texts.txt", served.folder / "out")
    rename(served.settings, 1, "Person", ["Adult"], drop=False)
    served.settle()
    redact(served.export()[1], None, served.folder / "out")
    written = (served.folder / "out/redacted.jsonl").read_text()
    assert "[Adult 1]" in written
    assert not [name for each in LETTERS[:70] for name in names_in(each) if name in written]


def test_a_later_label_is_covered_in_the_tasks_that_predate_it(tmp_path):
    config = CONFIG.replace('value="Person"', 'value="Other"')
    served = ServedWithAudits(tmp_path, LETTERS, config=config, target_recall=99)
    for task in range(1, 71):
        served.label(task, {"Place": "Place"})
    served.settle()
    served.configure(config.replace("</Labels>", '<Label value="Person"/></Labels>'))
    served.settle()
    for task in range(71, 141):
        served.label(task)
    served.settle()
    recall = served.settle("review")["corpus"]["recall"]
    earlier = list(served.corpus().values())[:70]
    assert any(span.get("for_recall") for line in earlier for span in line["spans"])

    def names(line):
        return [span for span in gold_of(line) if span.label == "Person"]

    assert true_recall(earlier, names) > max(recall["labels"]["Person"]["low"], 95)


def test_with_passages_and_kept_errors_the_limit_holds_and_read_text_gets_no_span(tmp_path):
    served = ServedWithAudits(tmp_path, paragraphs(12, 10), target_recall=95)
    served.start()
    served.label_next(40, keeps=lambda task: task["id"] % 3 == 0)
    recall = served.settle("review")["corpus"]["recall"]
    lines = served.corpus().values()
    assert recall["low"] <= true_recall(lines, lambda line: gold_in(line["text"]))
    added = [(span, line) for line in lines for span in line["spans"] if span.get("for_recall")]
    assert added and all(span.get("by", line["by"]) == "model" for span, line in added)
    for span, line in added:
        assert not any(start <= span["start"] < end for start, end in line["read_ranges"])


def test_a_slow_pattern_is_named_and_the_rounds_go_on_until_it_is_mended(tmp_path):
    served = ServedWithAudits(tmp_path, LETTERS[:8], labelled=5)
    served.studio.add({"text": f"={'c' * 80}!"})
    served.settle()

    def upload(pattern):
        content = base64.b64encode(f"regex,label\n{pattern},Place".encode()).decode()
        served.press("terms", {"file": {"name": "terms.csv", "content": content}})
        return served.settle("review")

    status = upload("=(c|cc)+$")
    assert status["state"] == "idle" and "takes too long" in status["warnings"][0]
    assert upload("=c+")["warnings"] == []
    assert "terms.csv" in served.page("models")
