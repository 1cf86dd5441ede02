"""Contracts from PDFs to a sheet: clauses, hunts, choices and pages, on a stand-in."""

import json

import pytest
from typer.testing import CliRunner

from nextspan import cli
from nextspan.importing.command import import_file
from nextspan.importing.configs import label_config
from nextspan.inference.redaction import redact
from nextspan.service.commands.rename import rename
from tests.support import editor
from tests.support.audits import ServedWithAudits, few_features  # noqa: F401
from tests.support.contracts import CLAUSES, KIND, clauses_in, clauses_in_passage, contract, kind_of
from tests.support.pdfs import typeset
from tests.support.standin import lines_of, rows_of
from tests.support.studio import region


def config(labels, choice=KIND):
    return label_config(labels).replace("</View>", f"{choice}</View>")


class Contracts(ServedWithAudits):
    def __init__(self, folder, count, labels=tuple(CLAUSES), choice=KIND):
        super().__init__(folder, config=config(labels, choice))
        self.pdfs = folder / "pdfs"
        self.pdfs.mkdir()
        self.words = {
            name: typeset(self.pdfs / name, contract(number).document.text)
            for number in range(count)
            for name in [f"contract {number:02}.pdf"]
        }
        import_file(self.settings, self.pdfs, 1, "", "utf-8", None)

    def clauses_in(self, task):
        document = self.studio.tasks[task["data"]["source_task"]]
        return clauses_in_passage(document["data"]["text"], task["data"])

    def answer(self, task, person=1):
        result = [region(*span) for span in self.clauses_in(task)]
        if not task["data"]["context_before"]:
            result.append(editor.choice("kind", kind_of(task["data"]["text"])))
        self.passages.annotate(task["id"], result, completed_by=person)

    def label_queue(self, count, people=1):
        for number in range(count // 3):
            for row in self.passages.order()[:3]:
                self.answer(self.passages.tasks[row["task"]], 1 + number % people)
            self.settle()

    def next_passage(self):
        return self.passages.tasks[self.passages.order()[0]["task"]]

    def true_page(self, file, clause):
        """The page that has the clause's first line, by the words that were typeset there."""
        pages = self.words[file]
        start = " ".join(pages).index(clause)
        return next(n for n in range(1, 99) if start < len(" ".join(pages[:n])))

    def sheet(self):
        return rows_of(self.export()[1] / "documents.csv")


def choices_in(result):
    return [answer["value"]["choices"] for answer in result if answer["from_name"] == "kind"]


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    """Twelve contracts, of which two people have read a part. No contract has a Penalty."""
    served = Contracts(tmp_path_factory.mktemp("contracts"), 12, (*CLAUSES, "Penalty"))
    assert "first passage asks for kind" in served.start()
    served.press("phrases", {"label": "NoTransfer", "phrases": "without consent; hand over"})
    served.press("target", {"f1": 50})
    served.label_queue(36, people=2)
    for _ in range(5):  # a stated F1 takes twenty spans
        queued = [served.passages.tasks[row["task"]] for row in served.passages.order()]
        for task in [task for task in queued if served.clauses_in(task)][:5]:
            served.answer(task)
        served.settle()
    while served.clauses_in(task := served.next_passage()):  # the rest of a clause
        served.answer(task)
        served.settle()
    served.settle("aggregate", "review")
    served.said, served.out = served.export()
    return served


def test_every_clause_comes_out_whole_and_on_its_true_page(labelled):
    lines = lines_of(labelled.out / "corpus.jsonl")
    for line in lines:
        spans = [(span["start"], span["end"], span["label"]) for span in line["spans"]]
        assert sorted(spans) == clauses_in(line["text"])
    assert {span["by"] for line in lines for span in line["spans"] if "by" in span} >= {"people"}
    rows = rows_of(labelled.out / "spans.csv")
    assert len(rows) == 36 and {row["page"] for row in rows} > {"2"} and "pages" not in rows[0]
    assert all(int(row["page"]) == labelled.true_page(row["file"], row["text"]) for row in rows)
    passages = lines_of(labelled.out / "labelled.jsonl")
    assert {span["page"] for line in passages for span in line["spans"]} > {2}


def test_the_sheet_has_a_row_for_each_contract(labelled):
    rows = rows_of(labelled.out / "documents.csv")
    assert list(rows[0])[:7] == [
        "id", "file", "kind", "kind_by", "GoverningLaw", "GoverningLaw_page", "GoverningLaw_by"
    ]  # fmt: skip
    for number, row in enumerate(rows):
        text = contract(number).document.text
        assert row["kind"] == kind_of(text) and row["Penalty"] == "not known"
        for start, end, label in clauses_in(text):
            assert row[label] == text[start:end]
            assert row[f"{label}_page"] == str(labelled.true_page(row["file"], text[start:end]))
    labelled.routes.post("/projects/1/corpus", json={})
    labelled.settle("corpus")
    assert "corpus/documents.csv" in labelled.page("downloads")
    download = labelled.routes.get("/projects/1/corpus/documents.csv").data
    assert download == (labelled.out / "documents.csv").read_bytes()


def test_a_label_with_no_example_is_unknown_everywhere_and_holds_up_the_target(labelled):
    status = labelled.status()
    assert status["labels_without_examples"] == ["Penalty"]
    assert status["corpus"]["f1"] > 50 and status["corpus"]["remaining"] is None
    assert not status["stop"]
    page = labelled.page()
    assert "Labels with no example" in page and "not reached while a label has no example" in page
    assert "Nobody knows whether the unread texts have Penalty" in labelled.said
    assert "Penalty</bdi>.</b> People marked no" in (labelled.out / "data-sheet.html").read_text()
    lines = lines_of(labelled.out / "corpus.jsonl")
    assert all(line["unknown_labels"] == ["Penalty"] for line in lines)


def test_each_figure_says_which_measure_it_uses(labelled):
    corpus = labelled.status()["corpus"]
    assert sorted(corpus["by_overlap"]["labels"]) == sorted(CLAUSES)
    assert corpus["by_overlap"]["f1"] >= corpus["f1"]
    assert "By overlap it is" in labelled.page() and "counted by overlap" in labelled.said
    assert "Insurance</bdi>, by overlap" in labelled.page("labels")


def test_tag_and_redact_read_the_pdfs(labelled, tmp_path):
    name = "contract 03.pdf"
    printed = CliRunner().invoke(cli.app, ["tag", str(labelled.out), str(labelled.pdfs / name)])
    line = json.loads(printed.stdout)
    assert line["choices"] == {"kind": "Lease"} and len(line["pages"]) == len(labelled.words[name])
    for span in line["spans"]:
        assert span["page"] == labelled.true_page(name, line["text"][span["start"] : span["end"]])
    redact(labelled.out, labelled.pdfs, tmp_path / "out")
    texts = [line["text"] for line in lines_of(tmp_path / "out" / "redacted.jsonl")]
    assert len(texts) == 12 and not any("governed" in text for text in texts)


def test_a_phrase_leads_the_hunt_and_follows_a_rename(tmp_path):
    served = Contracts(tmp_path, 2, ["X7"], choice="")
    served.start()
    answer = served.routes.post("/projects/1/phrases", json={"label": "Y", "phrases": "a"})
    assert answer.status_code == 400
    served.press("phrases", {"label": "X7", "phrases": ['<b>"stranger"</b>']})
    served.settle()
    served.configure(config(["Z9", "Other"], choice=""))
    served.settle()
    rename(served.settings, 1, "X7", ["Z9"], drop=False)
    served.settle()
    assert "stranger" in served.next_passage()["data"]["text"]
    assert "&lt;b&gt;&#34;stranger" in served.routes.get("/projects/1?view=overview").text


def test_a_choice_is_prefilled_only_in_a_first_passage_and_a_later_answer_wins(tmp_path):
    served = Contracts(tmp_path, 4)
    served.start()
    assert "required" not in served.passages.project["label_config"]
    tasks = served.passages.tasks
    opening = next(task for task in tasks.values() if not task["data"]["context_before"])
    document = opening["data"]["source_task"]
    served.answer(opening)
    served.settle("refresh")
    for row in served.passages.order():
        is_first = not tasks[row["task"]]["data"]["context_before"]
        assert len(choices_in(row["result"])) == is_first

    true_kind = kind_of(served.studio.tasks[document]["data"]["text"])
    other = next(kind for kind in ("Sale", "Loan") if kind != true_kind)
    assert served.corpus()[document]["choices"] == {"kind": true_kind}
    served.studio.annotate(document, [editor.choice("kind", other)])
    lines = served.corpus()
    assert lines[document]["choices"] == {"kind": other} and "choice_scores" not in lines[document]
    assert all("kind" in line["choice_scores"] for id, line in lines.items() if id != document)

    served.configure(config(CLAUSES).replace(other, f"{other}s"))
    served.settle()
    assert served.corpus()[document]["choices"] == {"kind": f"{other}s"}


def test_choices_that_were_answered_only_in_the_documents_are_learned(tmp_path):
    served = Contracts(tmp_path, 12)
    served.start()
    served.answer(next(t for t in served.passages.tasks.values() if t["data"]["context_before"]))
    for id in range(1, 10):
        served.studio.annotate(id, [editor.choice("kind", kind_of(contract(id - 1).document.text))])
    served.settle()
    rows = served.sheet()
    assert [row["kind"] for row in rows] == ["Lease", "Sale", "Loan"] * 4
    assert [row["kind_by"] for row in rows] == ["people"] * 9 + ["model"] * 3


def test_in_whole_tasks_an_empty_cell_tells_who_found_nothing(tmp_path):
    served = Contracts(tmp_path, 3, (*CLAUSES, "Penalty"))
    without = served.studio.add({"text": contract(7, labels=()).document.text, "kind": "=1+1"})
    for id in (1, 2):
        text = served.studio.tasks[id]["data"]["text"]
        served.studio.annotate(id, [region(*span) for span in clauses_in(text)])
    served.studio.edit(3, text=f"Copy. {served.studio.tasks[3]['data']['text']}")
    served.settle()
    read, _, edited, lacking = served.sheet()
    assert (read["Penalty"], read["Penalty_by"], read["kind"]) == (
        "none found",
        "people",
        "not known",
    )
    assert (lacking["Insurance"], lacking["Insurance_by"]) == ("none found", "model")
    assert lacking["id"] == str(without) and lacking["input_kind"] == "'=1+1"
    assert lacking["Penalty"] == "not known"
    assert edited["Insurance"].startswith("The supplier") and edited["Insurance_page"] == ""
