"""A project's life in any order, and what must hold after each step."""

import base64
import json
import os
import shutil
import tempfile
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from nextspan.core import RELATIONS, FactType
from nextspan.errors import NextspanError
from nextspan.importing.command import import_file
from nextspan.importing.configs import LABELS, label_config
from nextspan.service.commands.rename import rename
from tests.support.standin import Served, labels_in_rows, lines_of

PICK = st.integers(0, 99)  # which task, annotation or label, among those that there are


BAD_LISTS = [b"", b"term,label\n", b"term,label\nOslo,Nothing\n", b"\xff\xfe\x00"]


@dataclass(eq=False)
class Label:
    """A label as the lead means it. Its name may be given to another after it has gone."""

    name: str
    heirs: list | None = None  # once it has gone, and what became of it is known
    left_tag: str | None = None  # the name of the tag that it left

    def names_today(self):
        """The names that its spans may have in an export; `None` among them if that is open."""
        if not self.left_tag:
            return {self.name}
        if self.heirs is None:
            return {None}
        return set().union(*(heir.names_today() for heir in self.heirs))


class Life(RuleBasedStateMachine):
    """Each text has three words that no other has, so a text that is left behind shows."""

    def __init__(self):
        super().__init__()
        self.served = Served(Path(tempfile.mkdtemp()), audit_share=0.5)
        self.studio, self.numbers = self.served.studio, count(1000)
        self.labels, self.gone, self.tag = [*map(Label, LABELS)], [], "label"
        self.meant = {}  # by region's id, its label
        self.draws_relations = False
        self.configure()
        self.words = set()  # all that any text has ever had
        self.edited = set()  # annotations, by id
        self.import_tasks(6, labelled=True)

    def teardown(self):
        shutil.rmtree(self.served.folder)

    def word(self):
        self.words.add(word := f"Qz{next(self.numbers)}x")
        return word

    def pick(self, number, listed=None):
        listed = [*self.studio.tasks.values()] if listed is None else listed
        return listed[number % len(listed)]

    def result(self, text, seed):
        """Two spans, a choice on the first, and a relation once people draw those."""
        words, regions = text.split(), []
        for place in (0, -2):
            start = text.index(words[place])
            value = {"start": start, "end": start + len(words[place]), "text": words[place]}
            names = {"id": f"r{next(self.numbers)}", "from_name": self.tag, "to_name": "text"}
            label = self.meant[names["id"]] = self.pick(seed + place, self.labels)
            value["labels"] = [label.name]
            regions.append(names | {"type": "labels", "value": value})
        value = {k: v for k, v in regions[0]["value"].items() if k != "labels"} | {"choices": ["y"]}
        choice = regions[0] | {"from_name": "sure", "type": "choices", "value": value}
        ends = {"from_id": regions[0]["id"], "to_id": regions[1]["id"]}
        relations = [{"type": "relation", "direction": "right", **ends}] * self.draws_relations
        return [*regions, choice, *relations]

    def annotations(self):
        return [(task, each) for task in self.studio.tasks.values() for each in task["annotations"]]

    @rule(size=st.integers(1, 4), labelled=st.booleans())
    def import_tasks(self, size, labelled):
        for number in range(size):
            text = f"{self.word()} saw {self.word()} in {self.word()} ."
            made = [{"result": self.result(text, number)}] * (labelled and number % 2 == 0)
            self.studio.add({"text": text}, made)

    @rule(runs=st.integers(1, 2))
    def import_a_file_from_windows(self, runs):
        text = f"{self.word()} saw\r\n{self.word()} in\r\n\r\n{self.word()} ."
        (path := self.served.folder / "texts.csv").write_bytes(f'text\r\n"{text}"\r\n'.encode())
        for _ in range(runs):
            import_file(self.served.settings, path, 1, "", "utf-8", None)
        assert [task["data"]["text"] for task in self.studio.tasks.values()].count(text) == 1

    @precondition(lambda self: self.studio.order() and not self.draws_relations)
    @rule(seed=PICK)
    def give_a_first_relation(self, seed):
        self.draws_relations = True
        self.label_the_next_tasks(seed, 4)

    @rule(content=st.sampled_from(BAD_LISTS))
    def upload_a_good_list_and_then_a_bad_one(self, content):
        def upload(content):
            file = {"name": "terms.csv", "content": base64.b64encode(content).decode()}
            return self.served.routes.post("/projects/1/terms", json={"file": file}).status_code

        assert upload(f"term,label\nAtlantis,{self.labels[0].name}".encode()) == 200
        stored = self.served.project.db.read("terms")
        assert upload(content) == 400 and self.served.project.db.read("terms") == stored

    @precondition(lambda self: self.studio.tasks)
    @rule(task=PICK, person=st.integers(1, 2))
    def import_a_copy(self, task, person):
        text = self.pick(task)["data"]["text"]
        self.studio.add({"text": text}, [{"result": self.result(text, 0), "completed_by": person}])

    @precondition(lambda self: self.studio.order())
    @rule(seed=PICK, tasks=st.integers(1, 4))
    def label_the_next_tasks(self, seed, tasks):
        for row in self.studio.order()[:tasks]:
            result = self.result(self.studio.tasks[row["task"]]["data"]["text"], seed)
            self.studio.annotate(row["task"], result, parent_prediction=row["id"])

    @precondition(lambda self: self.studio.tasks)
    @rule(task=PICK, person=st.integers(1, 2), skips=st.booleans())
    def label_or_skip(self, task, person, skips):
        chosen = self.pick(task)
        result = self.result(chosen["data"]["text"], task + person)
        self.studio.annotate(chosen["id"], result, completed_by=person, was_cancelled=skips)

    @precondition(lambda self: self.annotations())
    @rule(number=PICK, updates=st.booleans())
    def update_or_delete_an_annotation(self, number, updates):
        task, annotation = self.pick(number, self.annotations())
        task["annotations"].remove(annotation)
        self.studio.edit(task["id"])
        if updates:
            self.edited.discard(annotation["id"])
            result = self.result(task["data"]["text"], number)
            self.studio.annotate(task["id"], result, id=annotation["id"])

    @precondition(lambda self: self.studio.tasks)
    @rule(task=PICK, place=st.sampled_from([0, 2, 4]))
    def redact_a_word(self, task, place):
        chosen = self.pick(task)
        text = chosen["data"]["text"]
        self.studio.edit(chosen["id"], text=text.replace(text.split()[place], f"{self.word()}yy"))
        self.edited.update(each["id"] for each in chosen["annotations"])

    @precondition(lambda self: self.studio.tasks)
    @rule(task=PICK, and_later_ones=st.booleans())
    def delete_tasks(self, task, and_later_ones):
        first = self.pick(task)["id"]
        for id in [
            id for id in self.studio.tasks if id == first or (and_later_ones and id > first)
        ]:
            del self.studio.tasks[id]

    @rule(label=PICK, gone=st.integers(0, 2), added=st.integers(0, 2))
    def change_the_labels(self, label, gone, added):
        """Add, remove, rename, split or merge, with names that tell nothing."""
        first = label % len(self.labels)
        new = [Label(f"L{next(self.numbers)}") for _ in range(added)]
        if labels := [*self.labels[:first], *new, *self.labels[first + gone :]]:
            self.offer(labels)

    @rule(number=PICK)
    def rename_a_label_and_add_another_in_one_save(self, number):
        old = self.pick(number, self.labels)
        if all(label.name != f"{old.name}s" for label in self.labels + self.gone):
            old.heirs = [Label(f"{old.name}s")]
            kept = [old.heirs[0] if label is old else label for label in self.labels]
            self.offer([*kept, Label(f"L{next(self.numbers)}")])

    def unambiguous(self):
        """The labels that have gone, and whose name no other has had."""
        names = [label.name for label in self.labels + self.gone]
        return [label for label in self.gone if names.count(label.name) == 1]

    @precondition(lambda self: self.unambiguous())
    @rule(number=PICK)
    def use_an_old_name_again(self, number):
        old = self.pick(number, self.unambiguous())
        if not old.heirs and old.left_tag == self.tag:  # it became nothing else, and so is back
            self.gone.remove(old)
            old.heirs = old.left_tag = None
            self.offer([*self.labels, old])
        else:
            self.offer([*self.labels, Label(old.name)])

    def offer(self, labels):
        for label in (label for label in self.labels if label not in labels):
            label.left_tag = self.tag
            self.gone.append(label)
        self.labels = labels
        self.configure()

    @rule()
    def rename_the_tag(self):
        self.tag = f"tag{next(self.numbers)}"
        self.configure()

    def configure(self):
        xml = label_config([label.name for label in self.labels], [FactType(RELATIONS)])
        self.served.configure(xml.replace('name="label"', f'name="{self.tag}"'))

    @precondition(lambda self: self.unambiguous())
    @rule(old=PICK, new=st.lists(PICK, max_size=2))
    def say_what_became_of_a_label(self, old, new):
        old = self.pick(old, self.unambiguous())
        old.heirs = [self.pick(number, self.labels) for number in new]
        names = [heir.name for heir in old.heirs]
        rename(self.served.settings, 1, old.name, names, drop=not names)

    @rule()
    def restart(self):
        self.served.restart()

    @rule(job=st.sampled_from(["review", "corpus", "aggregate"]))
    def run_a_background_job(self, job):
        self.served.settle(
            *[job] * any(not each["was_cancelled"] for _, each in self.annotations())
        )

    @invariant()
    def all_holds(self):
        self.served.settle("refresh")
        written, predicted = b"", self.studio.order()
        try:
            _, out = self.served.export()
        except NextspanError as error:
            assert "no tagger" in str(error) and not self.served.status()["labelled"]
            predicted = []  # those of an earlier tagger stay until there is a new one
        else:
            written = b"".join(path.read_bytes() for path in out.rglob("*") if path.is_file())
            tasks = json.loads((out / "label-studio.json").read_text())
            self.every_result_is_exported(tasks)
            self.no_test_text_is_trained_on(out)
            lines = lines_of(out / "corpus.jsonl")
            for line in lines:
                self.peoples_labels_are_their_own(line, self.studio.tasks[line["id"]])
            guessed = {
                s["label"] for e in lines for s in e["spans"] if s.get("by", e["by"]) == "model"
            }
            assert guessed <= self.labels_with_an_example()
        assert labels_in_rows(predicted).keys() <= self.labels_with_an_example()
        texts = " ".join(task["data"]["text"] for task in self.studio.tasks.values())
        held = written + self.served.stored()
        assert [word for word in self.words if word not in texts and word.encode() in held] == []

    def peoples_labels_are_their_own(self, line, task):
        """Each span by people is one that someone made, on those characters and so labelled."""
        text = task["data"]["text"]
        assert line["text"] == text
        submitted = [each for each in task["annotations"] if not each["was_cancelled"]]
        results = [result for annotation in submitted for result in annotation["result"]]
        for span in line["spans"]:
            if span.get("by", line["by"]) == "people":
                word = text[span["start"] : span["end"]]
                made = (r for r in results if r["type"] == "labels" and r["value"]["text"] == word)
                assert span["label"] in {name for r in made for name in self.may_be_called(r)}
        has_relations = any(result["type"] == "relation" for result in results)
        was_asked = submitted and all(annotation["updated_by"] for annotation in submitted)
        for relation in () if has_relations else line["relations"]:
            ends = [line["spans"][relation[end]] for end in ("from", "to")]
            is_between_peoples = all(span.get("by", line["by"]) == "people" for span in ends)
            assert "score" in relation and not (was_asked and is_between_peoples)

    def may_be_called(self, region):
        label = self.meant[region["id"]]
        names = label.names_today()
        if None not in names:
            return names
        is_taken = any(other.name == label.name for other in self.labels)
        return {f"{region['from_name']}:{label.name}" if is_taken else label.name}

    def every_result_is_exported(self, exported):
        for found, task in zip(exported, self.studio.tasks.values(), strict=True):
            by_id = {each["id"]: each["result"] for each in found["annotations"]}
            assert found["data"] == task["data"] and len(by_id) == len(task["annotations"])
            for each in task["annotations"]:
                for ours, theirs in zip(by_id[each["id"]], each["result"], strict=True):
                    self.is_the_same(ours, theirs, task["data"]["text"], each["id"] in self.edited)

    def is_the_same(self, ours, theirs, text, is_edited):
        """But for what was renamed, and for where an edit has moved its word."""
        if "value" in theirs:
            ours, given = ours | {"value": dict(ours["value"])}, theirs["value"]
            if "labels" in given:
                assert {*ours["value"]["labels"]} <= {*given["labels"], *self.may_be_called(theirs)}
                assert ours["from_name"] in (self.tag, theirs["from_name"])
                ours |= {"from_name": theirs["from_name"]}
                ours["value"]["labels"] = given["labels"]
            if is_edited:
                covered = text[ours["value"]["start"] : ours["value"]["end"]]
                assert covered == ours["value"]["text"] and covered in text.split()
                assert covered == given["text"] or given["text"] not in text
                ours["value"] |= {name: given[name] for name in ("start", "end", "text")}
        assert ours == theirs

    def labels_with_an_example(self):
        results = (each["result"] for _, each in self.annotations() if not each["was_cancelled"])
        used = {self.meant[r["id"]] for result in results for r in result if r["type"] == "labels"}
        return {name for label in used for name in label.names_today()}

    def no_test_text_is_trained_on(self, out):
        train, test = (
            {
                tuple(line.split("\t")[0] for line in block.split("\n"))
                for block in filter(None, (out / f"{name}.conll").read_text().split("\n\n"))
            }
            for name in ("train", "test")
        )
        assert not train & test


Life.TestCase.settings = settings(
    max_examples=int(os.environ.get("LIVES") or 12), stateful_step_count=20
)
TestLife = pytest.mark.slow(Life.TestCase)
