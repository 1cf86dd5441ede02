"""A project's life in any order, and what must hold after each step."""

import json
import shutil
import tempfile
from itertools import count
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from nextspan.demo.configs import LABELS, label_config
from nextspan.errors import NextspanError
from nextspan.service.commands.rename import rename
from tests.support.standin import Served, labels_in_rows, lines_of

PICK = st.integers(0, 99)  # which task, annotation or label, among those that there are


class Life(RuleBasedStateMachine):
    """Each text has three words that no other has, so a text that is left behind shows."""

    def __init__(self):
        super().__init__()
        self.served = Served(Path(tempfile.mkdtemp()), audit_share=0.5)
        self.studio, self.numbers = self.served.studio, count(1000)
        self.labels, self.tag = [*LABELS], "label"
        self.heirs = {}  # of each label that has gone: all that it could have been taken for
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
        """Two spans, a relation between them, and a choice on the first."""
        words, regions = text.split(), []
        for place in (0, -2):
            start = text.index(words[place])
            value = {"start": start, "end": start + len(words[place]), "text": words[place]}
            value["labels"] = [self.pick(seed + place, self.labels)]
            names = {"id": f"r{next(self.numbers)}", "from_name": self.tag, "to_name": "text"}
            regions.append(names | {"type": "labels", "value": value})
        value = {k: v for k, v in regions[0]["value"].items() if k != "labels"} | {"choices": ["y"]}
        choice = regions[0] | {"from_name": "sure", "type": "choices", "value": value}
        ends = {"from_id": regions[0]["id"], "to_id": regions[1]["id"]}
        return [*regions, choice, {"type": "relation", "direction": "right", **ends}]

    def annotations(self):
        return [(task, each) for task in self.studio.tasks.values() for each in task["annotations"]]

    @rule(size=st.integers(1, 4), labelled=st.booleans())
    def import_tasks(self, size, labelled):
        for number in range(size):
            text = f"{self.word()} saw {self.word()} in {self.word()} ."
            made = [{"result": self.result(text, number)}] * (labelled and number % 2 == 0)
            self.studio.add({"text": text}, made)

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
        words = chosen["data"]["text"].split()
        words[place] = f"{self.word()}yy"
        self.studio.edit(chosen["id"], text=" ".join(words))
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
        """Add, remove, rename, split or merge."""
        first, new = label % len(self.labels), [f"L{next(self.numbers)}" for _ in range(added)]
        if labels := [*self.labels[:first], *new, *self.labels[first + gone :]]:
            for old in {*self.labels} - {*labels}:
                self.heirs[old] = (
                    {*new} if len(new) == len({*self.labels} - {*labels}) == 1 else set()
                )
            self.labels = labels
            self.configure()

    @rule()
    def rename_the_tag(self):
        self.tag = f"tag{next(self.numbers)}"
        self.configure()

    def configure(self):
        self.served.configure(
            label_config(self.labels).replace('name="label"', f'name="{self.tag}"')
        )

    @precondition(lambda self: self.heirs)
    @rule(old=PICK, new=st.lists(PICK, max_size=2))
    def say_what_became_of_a_label(self, old, new):
        old, new = self.pick(old, sorted(self.heirs)), [self.pick(n, self.labels) for n in new]
        rename(self.served.settings, 1, old, new, drop=not new)
        self.heirs[old] = {*new}

    @rule()
    def restart(self):
        self.served.restart()

    @rule(job=st.sampled_from(["review", "corpus", "refine"]))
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
            guessed = {
                s["label"] for e in lines for s in e["spans"] if s.get("by", e["by"]) == "model"
            }
            assert guessed <= self.labels_with_an_example()
        assert labels_in_rows(predicted).keys() <= self.labels_with_an_example()
        texts = " ".join(task["data"]["text"] for task in self.studio.tasks.values())
        held = written + self.served.stored()
        assert [word for word in self.words if word not in texts and word.encode() in held] == []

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
                assert {*ours["value"]["labels"]} <= self.could_be(*given["labels"])
                assert ours["from_name"] in (self.tag, theirs["from_name"])
                ours |= {"from_name": theirs["from_name"]}
                ours["value"]["labels"] = given["labels"]
            if is_edited:
                covered = text[ours["value"]["start"] : ours["value"]["end"]]
                assert covered == ours["value"]["text"] and covered in text.split()
                assert covered == given["text"] or given["text"] not in text
                ours["value"] |= {name: given[name] for name in ("start", "end", "text")}
        assert ours == theirs

    def could_be(self, label):
        return {label}.union(*map(self.could_be, self.heirs.get(label, ())))

    def labels_with_an_example(self):
        results = (each["result"] for _, each in self.annotations() if not each["was_cancelled"])
        used = labels_in_rows({"result": result} for result in results)
        return {*self.labels} & set().union(*map(self.could_be, used))

    def no_test_text_is_trained_on(self, out):
        train, test = (
            {
                tuple(line.split("\t")[0] for line in block.split("\n"))
                for block in filter(None, (out / f"{name}.conll").read_text().split("\n\n"))
            }
            for name in ("train", "test")
        )
        assert not train & test


Life.TestCase.settings = settings(max_examples=6, stateful_step_count=20)
TestLife = pytest.mark.slow(Life.TestCase)
