"""A project's life in any order, as whole tasks and as passages. `oracle.py` says what must hold.

LIVES sets the number of lives of each kind, and LIFE_SEED gives other ones.
"""

import base64
import copy
import html
import json
import os
import re
import shutil
import tempfile
from itertools import count
from pathlib import Path
from typing import ClassVar
from unittest import mock

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from nextspan import load
from nextspan.core import RELATIONS, FactType, NextspanError
from nextspan.evaluation import tuning
from nextspan.importing.command import import_file
from nextspan.importing.configs import LABELS, label_config
from nextspan.inference.redaction import redact
from nextspan.inference.tagging import tag
from nextspan.models.finetuning import data
from nextspan.service.commands.passages import stop_passages
from nextspan.service.commands.rename import rename
from nextspan.service.export.snapshot import Snapshot
from nextspan.service.jobs import tune
from nextspan.service.store import Review
from nextspan.service.store.review import CorpusFigures
from tests.life.oracle import CLAUSE, DUTY, NAME, Label, Oracle, check_no_test_text_is_trained_on
from tests.support import editor
from tests.support.audits import ServedWithAudits
from tests.support.standin import labels_in_rows, lines_of, rows_of

PICK = st.integers(0, 99)  # which task, annotation or label, among those that there are
PERSON = st.integers(1, 2)
SIDES = ["first", "second", "neither"]
BAD_LISTS = [b"", b"term,label\n", b"term,label\nOslo,Nothing\n", b"\xff\xfe\x00"]
KIND = '<Choices name="kind" toName="text"><Choice value="News"/></Choices>'
CLAUSES = f'<Labels name="clause" toName="text"><Label value="{DUTY.name}"/></Labels>'


def pick(number, among):
    return list(among)[number % len(among)]


class Life(RuleBasedStateMachine):
    """People are served the project's own tasks, of one sentence each."""

    sentences = 1
    settings: ClassVar = {}

    def __init__(self):
        super().__init__()
        self.served = ServedWithAudits(Path(tempfile.mkdtemp()), audit_share=0.5, **self.settings)
        self.studio = self.served.studio
        self.oracle = Oracle(self.studio.tasks, list(map(Label, LABELS)))
        self.numbers = count(1000)
        self.gone = []  # labels
        self.serving = self.studio  # the project in which people label
        self.drafts = {}  # by task and person: its project, result, and what was on the screen
        self.draws_relations = False
        self.configure()
        self.import_tasks(6, labelled=True)

    def teardown(self):
        shutil.rmtree(self.served.folder)

    def word(self, ending=""):
        word = f"Qz{next(self.numbers)}x{ending}"
        self.oracle.words.add(word)
        return word

    def sentence(self):
        return f"{self.word()} saw {self.word()} on a day that was long and wet in {self.word()} ."

    def region(self, match, number):
        is_clause = match[0] == CLAUSE
        label = DUTY if is_clause else pick(number, self.oracle.labels)
        control = "clause" if is_clause else self.oracle.tag
        self.oracle.meant.append(label)
        value = {
            "start": match.start(),
            "end": match.end(),
            "text": match[0],
            "labels": [label.name],
        }
        names = {"id": f"r{next(self.numbers)}", "from_name": control, "to_name": "text"}
        meaning = {"meant": len(self.oracle.meant) - 1, "own": True}
        return editor.drawn(names | meaning | {"type": "labels", "value": value})

    def result(self, text, number):
        """Two names, the first one's attribute, any clause, and a relation once those are drawn."""
        names = list(NAME.finditer(text))
        regions = [self.region(names[place], number + place) for place in (0, -1)]
        value = {key: regions[0]["value"][key] for key in ("start", "end", "text")}
        value["choices"] = [pick(number, ["y", "n"])]
        attribute = regions[0] | {"from_name": "sure", "type": "choices", "value": value}
        relations = [editor.relation(*regions) | {"own": True}] if self.draws_relations else []
        regions += (self.region(clause, 0) for clause in re.finditer(re.escape(CLAUSE), text))
        return [self.kind(read=[name[0] for name in names]), *regions, attribute, *relations]

    def kind(self, read=(), changed=()):
        """The document's choice. It also tells the oracle which words were read or changed."""
        self.oracle.notes.append((set(read), set(changed)))
        return editor.choice("kind", "News") | {"note": len(self.oracle.notes) - 1}

    def annotations(self, project):
        return [(task, a) for task in project.tasks.values() for a in task["annotations"]]

    def open_tasks(self):
        """The tasks that have names to label."""
        tasks = self.serving.tasks.values()
        return [task for task in tasks if len(NAME.findall(task["data"]["text"])) > 1]

    # Importing.

    @rule(size=st.integers(1, 4), labelled=st.booleans())
    def import_tasks(self, size, labelled):
        for number in range(size):
            text = " ".join(self.sentence() for _ in range(self.sentences))
            text += f" {CLAUSE}" if number % 3 == 0 else ""
            is_labelled = labelled and number % 2 == 0
            self.studio.add({"text": text}, [{"result": self.result(text, number)}] * is_labelled)

    @rule(runs=st.integers(1, 2))
    def import_a_file_from_windows(self, runs):
        text = self.sentence().replace("saw ", "saw\r\n").replace("in ", "in\r\n\r\n")
        path = self.served.folder / "texts.csv"
        path.write_bytes(f'text\r\n"{text}"\r\n'.encode())
        for _ in range(runs):
            import_file(self.served.settings, path, 1, "", "utf-8", None)
        assert [task["data"]["text"] for task in self.studio.tasks.values()].count(text) == 1

    @precondition(lambda self: self.studio.tasks)
    @rule(task=PICK, person=PERSON)
    def import_a_copy(self, task, person):
        text = pick(task, self.studio.tasks.values())["data"]["text"]
        self.oracle.copied_words.update(NAME.findall(text))
        self.studio.add({"text": text}, [{"result": self.result(text, 0), "completed_by": person}])

    @rule(content=st.sampled_from(BAD_LISTS))
    def upload_a_good_list_and_then_a_bad_one(self, content):
        def upload(content):
            file = {"name": "terms.csv", "content": base64.b64encode(content).decode()}
            return self.served.routes.post("/projects/1/terms", json={"file": file}).status_code

        assert (
            upload(f"term,regex,label\nAtlantis,{{email}},{self.oracle.labels[0].name}".encode())
            == 200
        )
        stored = self.served.project.db.read("terms")
        assert upload(content) == 400 and self.served.project.db.read("terms") == stored

    # Labelling.

    @precondition(lambda self: self.serving.order())
    @rule(number=PICK, tasks=st.integers(1, 4), with_relations=st.booleans())
    def label_the_next_tasks(self, number, tasks, with_relations):
        self.draws_relations |= with_relations
        for row in self.serving.order()[:tasks]:
            task = self.serving.tasks[row["task"]]
            if task in self.open_tasks():
                result = self.result(task["data"]["text"], number)
                self.serving.annotate(task["id"], result, parent_prediction=row["id"])

    @precondition(lambda self: self.open_tasks())
    @rule(task=PICK, person=PERSON, skips=st.booleans())
    def label_or_skip(self, task, person, skips):
        chosen = pick(task, self.open_tasks())
        result = self.result(chosen["data"]["text"], task + person)
        self.serving.annotate(chosen["id"], result, completed_by=person, was_cancelled=skips)

    @precondition(lambda self: self.open_tasks())
    @rule(task=PICK, chosen=PERSON)
    def two_people_disagree_and_the_lead_settles_it(self, task, chosen):
        task = pick(task, self.open_tasks())
        if task["annotations"]:
            return
        for person in (1, 2):
            result = self.result(task["data"]["text"], person)
            self.serving.annotate(task["id"], result, completed_by=person)
        self.served.settle("aggregate", "review")
        page = self.served.routes.get("/projects/1?view=review").text
        buttons = re.findall(r"data-post=\"settled\" data-body='(.*?)'", page)
        for body in (json.loads(html.unescape(button)) for button in buttons):
            if (body["task"], body["annotator"]) == (task["id"], str(chosen)):
                assert self.served.routes.post("/projects/1/settled", json=body).status_code == 200
                results = [annotation["result"] for annotation in task["annotations"]]
                self.oracle.rulings.append(copy.deepcopy((results[chosen - 1], results)))

    @precondition(lambda self: self.open_tasks())
    @rule(task=PICK, person=PERSON)
    def leave_a_draft(self, task, person):
        chosen = pick(task, self.open_tasks())
        self.draft(self.serving, chosen, self.result(chosen["data"]["text"], task), person)

    def draft(self, project, task, result, person):
        project.draft(task["id"], result, person)
        self.drafts[task["id"], person] = project, result, self.screen_of(task)

    def screen_of(self, task):
        return task["data"]["text"], self.studio.project["label_config"], self.serving

    @precondition(lambda self: self.drafts)
    @rule(number=PICK)
    def submit_or_drop_a_draft(self, number):
        id, person = pick(number, self.drafts)
        project, result, screen = self.drafts.pop((id, person))
        project.drafts.pop((id, person), None)
        if screen == self.screen_of(project.tasks[id]):
            made = project.annotate(id, result, completed_by=person)
            if project is not self.serving:
                self.oracle.visits.add(made["id"])

    @precondition(lambda self: self.annotations(self.serving))
    @rule(number=PICK, updates=st.booleans())
    def update_or_delete_an_annotation(self, number, updates):
        task, annotation = pick(number, self.annotations(self.serving))
        if updates and task in self.open_tasks() and annotation["id"] not in self.oracle.visits:
            self.oracle.edited.discard(annotation["id"])
            self.serving.update(task["id"], annotation, self.result(task["data"]["text"], number))
        else:
            task["annotations"].remove(annotation)
            self.serving.edit(task["id"])

    # Auditing.

    @rule(
        items=st.integers(1, 4), read=st.integers(0, 4), number=PICK, right=st.sampled_from(SIDES)
    )
    def audit_read_and_settle(self, items, read, number, right):
        served = self.served
        try:
            served.draw_audit(items, likeliest=number % 4 == 0)
        except NextspanError as error:
            assert re.search("nothing to audit|in the audit project already|no tagger", str(error))
            return
        self.oracle.audited = served.audit.tasks
        for task in served.unread()[:read]:
            if len(NAME.findall(task["data"]["text"])) > 1:
                served.audit.annotate(task["id"], self.result(task["data"]["text"], number))
        served.settle("review")
        for body in served.buttons("ruled"):
            if body["right"] == right:
                served.press("ruled", body)

    # Editing and deleting.

    @precondition(lambda self: self.studio.tasks)
    @rule(task=PICK, place=PICK)
    def redact_a_word(self, task, place):
        chosen = pick(task, self.studio.tasks.values())
        text = chosen["data"]["text"]
        self.edit(chosen, text.replace(pick(place, NAME.findall(text)), self.word("yy")))

    @precondition(lambda self: self.studio.tasks)
    @rule(task=PICK)
    def put_words_before_a_text(self, task):
        chosen = pick(task, self.studio.tasks.values())
        self.edit(chosen, f"{self.word('yy')} wrote : {chosen['data']['text']}")

    def edit(self, task, text):
        self.studio.edit(task["id"], text=text)
        self.oracle.edited.update(annotation["id"] for annotation in task["annotations"])

    @precondition(lambda self: self.studio.tasks)
    @rule(task=PICK, and_later_ones=st.booleans())
    def delete_tasks(self, task, and_later_ones):
        first = pick(task, self.studio.tasks)
        for id in list(self.studio.tasks):
            if id == first or (and_later_ones and id > first):
                del self.studio.tasks[id]
                self.drop_drafts(lambda key, project, id=id: key[0] == id)

    def drop_drafts(self, is_gone):
        for key, (project, *_) in list(self.drafts.items()):
            if is_gone(key, project):
                del self.drafts[key]
                project.drafts.pop(key, None)

    # Changing the config.

    @rule(label=PICK, gone=st.integers(0, 2), added=st.integers(0, 2))
    def change_the_labels(self, label, gone, added):
        """Add, remove, rename, split or merge, with names that tell nothing."""
        old = self.oracle.labels
        first = label % len(old)
        new = [Label(f"L{next(self.numbers)}") for _ in range(added)]
        if labels := [*old[:first], *new, *old[first + gone :]]:
            self.offer(labels)

    @rule(number=PICK)
    def rename_a_label_and_add_another_in_one_save(self, number):
        old = pick(number, self.oracle.labels)
        if all(label.name != f"{old.name}s" for label in self.oracle.labels + self.gone):
            old.heirs = [Label(f"{old.name}s")]
            kept = [old.heirs[0] if label is old else label for label in self.oracle.labels]
            self.offer([*kept, Label(f"L{next(self.numbers)}")])

    def unambiguous(self):
        """The labels that have gone, and whose name no other has had."""
        names = [label.name for label in self.oracle.labels + self.gone]
        return [label for label in self.gone if names.count(label.name) == 1]

    @precondition(lambda self: self.unambiguous())
    @rule(number=PICK)
    def use_an_old_name_again(self, number):
        old = pick(number, self.unambiguous())
        if not old.heirs and old.left_tag == self.oracle.tag:  # it became nothing else, and is back
            self.gone.remove(old)
            old.heirs = old.left_tag = None
            self.offer([*self.oracle.labels, old])
        else:
            self.offer([*self.oracle.labels, Label(old.name)])

    def offer(self, labels):
        for label in (label for label in self.oracle.labels if label not in labels):
            label.left_tag = self.oracle.tag
            self.gone.append(label)
        self.oracle.labels = labels
        self.configure()

    @rule()
    def rename_the_tag(self):
        self.oracle.tag = f"tag{next(self.numbers)}"
        self.configure()

    def configure(self):
        types = [FactType("sure", ("y", "n")), FactType(RELATIONS)]
        xml = label_config([label.name for label in self.oracle.labels], types)
        head, _, _ = xml.replace('name="label"', f'name="{self.oracle.tag}"').rpartition("</View>")
        self.served.configure(f"{head}{CLAUSES}{KIND}</View>")

    @precondition(lambda self: self.unambiguous())
    @rule(old=PICK, new=st.lists(PICK, max_size=2))
    def say_what_became_of_a_label(self, old, new):
        old = pick(old, self.unambiguous())
        old.heirs = [pick(number, self.oracle.labels) for number in new]
        names = [heir.name for heir in old.heirs]
        rename(self.served.settings, 1, old.name, names, drop=not names)

    # Running nextspan.

    @rule(job=st.sampled_from(["review", "corpus", "aggregate"]), restarts=st.booleans())
    def run_a_background_job(self, job, restarts):
        if restarts:
            self.served.restart()
        if self.served.settle()["labelled"]:
            corpus = self.served.settle(job, "review")["corpus"]
            assert not corpus or corpus["f1"] < 100 or self.oracle.has_read_everything()

    @rule(recall=st.sampled_from(["", 60, 99]))
    def set_a_target_recall(self, recall):
        self.served.press("target", {"recall": recall})

    @precondition(lambda self: self.studio.tasks)
    @rule()
    def tag_new_texts(self):
        if not self.served.settle()["labelled"]:
            return
        export = self.export()
        texts = [self.sentence(), CLAUSE]
        (path := self.served.folder / "new.txt").write_text("\n".join(texts))
        out = self.served.folder / f"tagged-{next(self.numbers)}.jsonl"
        assert tag(export, path, out) == 0
        tagged = [line["spans"] for line in lines_of(out)]
        assert tagged == load(export).tag(texts)
        labels = {span["label"] for spans in tagged for span in spans}
        assert labels <= self.oracle.labels_with_an_example()

    @rule(label=PICK)
    def give_a_phrase(self, label):
        name = pick(label, self.oracle.labels).name
        self.served.settle()
        self.served.press("phrases", {"label": name, "phrases": "a wet day"})

    @invariant()
    def all_holds(self):
        oracle = self.oracle
        users_work = self.users_work()
        status = self.served.settle("refresh")
        written = b""
        try:
            out = self.export()
        except NextspanError as error:
            assert "no tagger" in str(error) and not status["labelled"]
        else:
            written = b"".join(path.read_bytes() for path in out.rglob("*") if path.is_file())
            self.check_export(out)
            assert labels_in_rows(self.serving.order()).keys() <= oracle.labels_with_an_example()
        oracle.check_nothing_redacted_in(written + self.served.stored())
        assert self.users_work() == users_work
        assert all(id in project.tasks for (id, _), (project, *_) in self.drafts.items())
        for project in self.studio.projects.values():
            if project.tasks is oracle.passages or project.tasks is oracle.audited:
                drafted = {id for id, _ in self.drafts}
                oracle.check_our_copies(project.tasks, drafted, status["warnings"])
        assert not any(task["predictions"] for task in oracle.audited.values())

    def export(self):
        return self.served.export()[1]

    def users_work(self):
        copies = *self.oracle.passages.values(), *self.oracle.audited.values()
        labelled = (task for task in copies if task["annotations"])
        documents = [(task["data"], task["annotations"]) for task in self.studio.tasks.values()]
        return json.dumps([documents, [task["annotations"] for task in labelled]])

    def check_export(self, out):
        oracle = self.oracle
        oracle.check_imports(json.loads((out / "label-studio.json").read_text()))
        check_no_test_text_is_trained_on(out)
        lines = {line["id"]: line for line in lines_of(out / "corpus.jsonl")}
        for line, row in zip(lines.values(), rows_of(out / "documents.csv"), strict=True):
            oracle.check_line(line)
            oracle.check_row(row, line)
            guessed = (s["label"] for s in line["spans"] if s.get("by", line["by"]) == "model")
            assert set(guessed) <= oracle.labels_with_an_example()
        for work in oracle.work():
            if not work.has_read:
                oracle.check_visit(work, lines[work.task["id"]])
        self.check_redaction(out, lines)

    def check_redaction(self, export, lines):
        """No word of any span is left in its document, whoever gave the span."""
        out = self.served.folder / "redacted"
        try:
            redact(export, None, out)
        except NextspanError as error:
            assert "Say what became of that label" in str(error) and self.gone
            return
        redacted = {line["id"]: line["text"] for line in lines_of(out / "redacted.jsonl")}
        assert redacted.keys() == lines.keys()
        for id, line in lines.items():
            spans = " ".join(line["text"][span["start"] : span["end"]] for span in line["spans"])
            assert set(NAME.findall(spans)).isdisjoint(NAME.findall(redacted[id]))


class LifeInPassages(Life):
    """People are served passages of documents, until the lead goes back to whole ones."""

    sentences = 9

    def __init__(self):
        super().__init__()
        self.serve_passages()
        self.label_the_next_tasks(0, 3, with_relations=False)
        self.exports = count()

    def export(self):
        """Every fifth export also works out its F1, which takes longer than all else in a step."""
        if next(self.exports) % 5 == 4:
            return super().export()
        with mock.patch.object(Snapshot, "_review", Review(corpus=CorpusFigures())):
            return super().export()

    @precondition(lambda self: self.serving is self.studio)
    @rule()
    def serve_passages(self):
        self.served.start()
        self.serving = self.served.passages
        if self.oracle.passages is not self.serving.tasks:  # they were put back under today's names
            today = {label.name: label for label in self.oracle.labels}
            for _, annotation in self.annotations(self.serving):
                for region in (r for r in annotation["result"] if r["type"] == "labels"):
                    name, *others = self.oracle.may_be_called(region) or [None]
                    if name in today and not others:
                        self.oracle.meant[region["meant"]] = today[name]
        self.oracle.passages = self.serving.tasks

    @precondition(lambda self: self.serving is not self.studio)
    @rule(deletes=st.booleans(), comes_back=st.booleans())
    def serve_whole_documents(self, deletes, comes_back):
        if deletes:
            del self.studio.projects[self.serving.project["id"]]
            self.drop_drafts(lambda _, project: project is self.serving)
        else:
            stop_passages(self.served.settings, 1)
        self.serving = self.studio
        if comes_back:
            self.serve_passages()

    @precondition(lambda self: self.serving is not self.studio and self.studio.tasks)
    @rule(task=PICK, number=PICK, draws=st.booleans(), is_draft=st.booleans())
    def answer_a_documents_choice(self, task, number, draws, is_draft):
        """Someone leaves the pre-filled spans unread, and may draw two and relate them."""
        document = pick(task, self.studio.tasks.values())
        if document["annotations"]:
            return
        shown = [r for row in document["predictions"] for r in editor.on_screen(row)]
        shown = [r for r in shown if r.get("from_name") != "kind"]  # they answer that themselves
        for region in (result for result in shown if result["type"] == "labels"):
            (name,) = region["value"]["labels"]
            self.oracle.meant.append(next(x for x in (*self.oracle.labels, DUTY) if x.name == name))
            region["meant"] = len(self.oracle.meant) - 1
        marked = " ".join(result["value"]["text"] for result in shown if "value" in result)
        free = [name for name in NAME.finditer(document["data"]["text"]) if name[0] not in marked]
        drawn = []
        if draws and len(free) > 1:
            drawn = [self.region(free[0], number), self.region(free[-1], number)]
        result = [self.kind(changed=[region["value"]["text"] for region in drawn]), *shown, *drawn]
        if drawn:
            result.append(editor.relation(*drawn) | {"own": True})
        if is_draft:
            self.draft(self.studio, document, result, 2)
        else:
            self.oracle.visits.add(self.studio.annotate(document["id"], result)["id"])


class LifeWithAModel(LifeInPassages):
    """A fine-tuned model tags too, and is trained again whenever nobody labels."""

    def __init__(self):
        super().__init__()
        assert self.nobody_labels()["tagger"] == "tuned"

    def nobody_labels(self):
        self.served.settle("aggregate", "review", "refresh", "tune")
        return self.served.settle()

    @rule()
    def a_night_passes(self):
        self.nobody_labels()


def live(life, number, lives, steps):
    seeded = seed(2 * int(os.environ.get("LIFE_SEED") or 0) + number)(
        type(life.__name__, (life,), {})
    )
    chosen = settings(
        max_examples=lives,
        stateful_step_count=steps,
        derandomize=False,
        phases=[Phase.generate],  # a life takes too long to be shrunk
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seeded, settings=chosen)


@pytest.mark.slow
def test_all_holds_with_a_fine_tuned_model(tiny_encoder, monkeypatch):
    monkeypatch.setattr(Life, "settings", {"tagger": "tuned", "encoder": str(tiny_encoder)})
    monkeypatch.setattr(tune, "IDLE_SECONDS", 0)
    monkeypatch.setattr(tune._Job, "_must_give_way", lambda _: False)
    monkeypatch.setattr(tuning, "_FEWEST_TOKENS", 0)
    monkeypatch.setattr(tuning, "_FEWEST_HELD_OUT", 1)
    monkeypatch.setattr(tuning.Trial, "is_no_worse", True)
    monkeypatch.setattr(data, "_PEOPLES_TOKENS", 1)
    live(LifeWithAModel, 0, lives=max(int(os.environ.get("LIVES") or 0), 2), steps=6)


@pytest.mark.slow
@pytest.mark.parametrize("half", [0, 1])  # so that two workers share them
@pytest.mark.parametrize("life", [Life, LifeInPassages])
def test_all_holds_through_a_life(life, half):
    live(life, half, lives=int(os.environ.get("LIVES") or 6) // 2, steps=20)
