"""What must hold of a project, worked out from Label Studio's data and from what people meant.

It imports nothing of nextspan. Every name in a text is a word that no other text has, unless one
is a copy, so a span is known by its word and a word that was redacted shows wherever it is left.
Each result that a person makes or sees carries `meant`, the number of its label as the lead means
it, and `own` if they drew it themselves.
"""

import json
import re
from dataclasses import dataclass, field

NAME = re.compile(r"Qz\d+x\w*")
CLAUSE = "Each party shall keep all of its records dry and safe for ten years ."  # a long span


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


DUTY = Label("Duty")  # the clause's label, in a tag of its own


@dataclass
class Work:
    """One submitted annotation."""

    task: dict
    annotation: dict
    has_read: bool  # the whole of its task, and not only what it changed
    words: set  # the names that its maker read
    changed: set  # those that they marked in a text that they did not read

    @property
    def regions(self):
        """The spans that its maker vouches for."""
        spans = (r for r in self.annotation["result"] if r["type"] == "labels")
        return [region for region in spans if self.has_read or region.get("own")]

    @property
    def attributes(self):
        answers = (r for r in self.annotation["result"] if r.get("from_name") == "sure")
        vouched = (answer for answer in answers if answer.get("origin") != "prediction")
        return {(answer["value"]["text"], *answer["value"]["choices"]) for answer in vouched}

    @property
    def relations(self):
        results = self.annotation["result"]
        words = {r["id"]: r["value"]["text"] for r in results if r["type"] == "labels"}
        vouched = (
            r for r in results if r["type"] == "relation" and (self.has_read or r.get("own"))
        )
        return {(words[relation["from_id"]], words[relation["to_id"]]) for relation in vouched}


@dataclass
class Oracle:
    documents: dict  # the user's tasks, by id
    labels: list
    tag: str = "label"
    passages: dict = field(default_factory=dict)  # the passage project's, also once it is deleted
    audited: dict = field(default_factory=dict)  # the audit project's
    meant: list = field(default_factory=list)
    notes: list = field(default_factory=list)  # the words read and changed, by a result's `note`
    words: set = field(default_factory=set)  # all that any text has ever had
    copied_words: set = field(default_factory=set)  # that two documents have had
    edited: set = field(default_factory=set)  # annotations whose text was edited since, by id
    visits: set = field(default_factory=set)  # those made on a document beside its passages
    rulings: list = field(default_factory=list)  # each a chosen result, and all that there were

    def work(self):
        tasks = (*self.documents.values(), *self.passages.values(), *self.audited.values())
        return [
            Work(
                task,
                annotation,
                annotation["id"] not in self.visits,
                *self.notes[annotation["result"][0]["note"]],
            )
            for task in tasks
            for annotation in task["annotations"]
            if not annotation["was_cancelled"]
        ]

    def may_be_called(self, region):
        label = self.meant[region["meant"]]
        names = label.names_today()
        if None not in names:
            return names
        is_taken = any(other.name == label.name for other in self.labels)
        return {f"{region['from_name']}:{label.name}" if is_taken else label.name}

    def labels_with_an_example(self):
        regions = (region for work in self.work() for region in work.regions)
        return {name for region in regions for name in self.meant[region["meant"]].names_today()}

    def check_line(self, line):
        """A line of `corpus.jsonl` credits people with what they did, and with nothing else."""
        text = line["text"]
        assert text == self.documents[line["id"]]["data"]["text"]
        spans = [
            span | {"word": text[span["start"] : span["end"]], "by": span.get("by", line["by"])}
            for span in line["spans"]
        ]
        related = {
            (spans[r["from"]]["word"], spans[r["to"]]["word"]): "score" not in r
            for r in line["relations"]
        }
        names = set(NAME.findall(text))
        works = [
            work
            for work in self.work()
            if work.task is self.documents[line["id"]]
            or ("source_start" in work.task["data"] and work.words & names)
        ]
        self._nothing_is_credited_falsely(line, spans, related, works)
        if not names & self.copied_words:
            for work in self._deciding(works):
                self._nothing_is_lost(work, spans, related, names, works)

    def _nothing_is_credited_falsely(self, line, spans, related, works):
        regions = [region for work in works for region in work.regions]
        attributes = {pair for work in works for pair in work.attributes}
        for span in spans:
            if span["by"] == "people":
                made = (region for region in regions if region["value"]["text"] == span["word"])
                assert span["label"] in {name for r in made for name in self.may_be_called(r)}
            answer = span.get("attributes", {}).get("sure")
            if answer and "sure" not in span.get("attribute_scores", {}):
                assert (span["word"], answer) in attributes
        by_people = {pair for pair, is_peoples in related.items() if is_peoples}
        assert by_people <= {pair for work in works for pair in work.relations}

        read = {word for work in works for word in work.words}
        for start, end in line.get("read_ranges", ()):
            # A word that an edit brought lies in a range that was read, and is marked unknown.
            assert {w for w in NAME.findall(line["text"][start:end]) if w.endswith("x")} <= read
        if line["by"] == "people" and not line.get("unknown_ranges"):
            assert set(NAME.findall(line["text"])) <= read

    def _deciding(self, works):
        """The annotations that nobody contradicts, or that the lead has chosen."""
        readers = [work for work in works if work.has_read]
        for work in readers:
            rivals = [other for other in readers if other is not work and other.words & work.words]
            results = [other.annotation["result"] for other in (work, *rivals)]
            is_chosen = any(
                chosen == results[0] and _unordered(among) == _unordered(results)
                for chosen, among in self.rulings
            )
            if not rivals or is_chosen:
                yield work

    def _nothing_is_lost(self, work, spans, related, names, works):
        changed = {word for other in works for word in other.changed}
        by_people = {(span["word"], span["label"]) for span in spans if span["by"] == "people"}
        answers = {(span["word"], span.get("attributes", {}).get("sure")) for span in spans}
        kept = set()
        for region in work.regions:
            word = region["value"]["text"]
            called = self.may_be_called(region)
            if (word in names - changed or word == CLAUSE) and len(called) == 1:
                assert (word, *called) in by_people
                kept.add(word)
        assert {pair for pair in work.attributes if pair[0] in kept} <= answers
        assert all(related.get(pair) for pair in work.relations if kept.issuperset(pair))
        marked = {region["value"]["text"] for region in work.regions}
        assert not {word for word, _ in by_people} & (work.words - marked - changed)
        if work.annotation["updated_by"] and not changed:  # so they were asked for relations
            assert {pair for pair in related if kept.issuperset(pair)} <= work.relations

    def check_visit(self, work, line):
        """What a person drew in a document is in its line, unless later work has overruled it."""
        later = (
            o for o in self.work() if o.annotation["updated_at"] > work.annotation["updated_at"]
        )
        overruled = {word for o in later for word in (*o.words, *o.changed)}
        words = set(NAME.findall(line["text"])) - overruled - self.copied_words
        by_people = {
            (line["text"][span["start"] : span["end"]], span["label"])
            for span in line["spans"]
            if span.get("by", line["by"]) == "people"
        }
        for region in work.regions:
            called = self.may_be_called(region)
            if region["value"]["text"] in words and len(called) == 1:
                assert (region["value"]["text"], *called) in by_people

    def check_row(self, row, line):
        """A row of `documents.csv` has its line's spans, and denies none that nobody looked for."""
        for label in (label.name for label in (*self.labels, DUTY)):
            spans = (span for span in line["spans"] if span["label"] == label)
            texts = {
                _spaced(line["text"][span["start"] : span["end"]])
                for span in spans
                if not span.get("for_recall")
            }
            if texts:
                assert set(row[label].split("\n")) == texts
            elif row[f"{label}_by"] == "people":
                read = {word for work in self.work() for word in work.words}
                assert row[label] == "none found" and set(NAME.findall(line["text"])) <= read
            elif label not in self.labels_with_an_example():
                assert row[label] == "not known"

    def check_imports(self, exported):
        """`label-studio.json` has every result of every annotation, a document's choice too."""
        for found, task in zip(exported, self.documents.values(), strict=True):
            by_id = {annotation["id"]: annotation["result"] for annotation in found["annotations"]}
            assert found["data"] == task["data"] and len(by_id) == len(task["annotations"])
            for annotation in task["annotations"]:
                is_edited = annotation["id"] in self.edited
                for ours, theirs in zip(by_id[annotation["id"]], annotation["result"], strict=True):
                    self._is_the_same(ours, theirs, task["data"]["text"], is_edited)

    def _is_the_same(self, ours, theirs, text, is_edited):
        """But for what was renamed, and for where an edit has moved its word."""
        if "start" in theirs.get("value", ()):
            ours = ours | {"value": dict(ours["value"])}
            given = theirs["value"]
            if "labels" in given:
                assert {*ours["value"]["labels"]} <= {*given["labels"], *self.may_be_called(theirs)}
                assert ours["from_name"] in (self.tag, theirs["from_name"])
                ours |= {"from_name": theirs["from_name"]}
                ours["value"]["labels"] = given["labels"]
            if is_edited:
                covered = text[ours["value"]["start"] : ours["value"]["end"]]
                assert covered == ours["value"]["text"] and f" {covered} " in f" {_spaced(text)} "
                assert covered == given["text"] or given["text"] not in text
                ours["value"] |= {name: given[name] for name in ("start", "end", "text")}
        assert ours == theirs

    def redacted(self):
        texts = " ".join(task["data"]["text"] for task in self.documents.values())
        return self.words - set(NAME.findall(texts))

    def check_nothing_redacted_in(self, content):
        assert [word for word in self.redacted() if word.encode() in content] == []

    def check_our_copies(self, copies, drafted, warnings):
        """A redacted word stays only in a passage that someone worked on, and we say so."""
        redacted = self.redacted()
        holding = [task for task in copies.values() if redacted & {*NAME.findall(json.dumps(task))}]
        assert all(task["annotations"] or task["id"] in drafted for task in holding)
        about_words = " ".join(warning for warning in warnings if "delete the tasks" in warning)
        named = {*map(int, re.findall(r"#(\d+)", about_words))}
        assert {task["id"] for task in holding} <= named or "…" in about_words

    def has_read_everything(self):
        read = {word for work in self.work() for word in work.words}
        texts = " ".join(task["data"]["text"] for task in self.documents.values())
        return {word for word in NAME.findall(texts) if word.endswith("x")} <= read


def check_no_test_text_is_trained_on(out):
    train, test = (
        {
            tuple(line.split("\t")[0] for line in block.split("\n"))
            for block in filter(None, (out / f"{name}.conll").read_text().split("\n\n"))
        }
        for name in ("train", "test")
    )
    assert not train & test


def _spaced(text):
    return " ".join(text.split())


def _unordered(results):
    return sorted(json.dumps(result, sort_keys=True) for result in results)
