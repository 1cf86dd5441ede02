"""A stand-in that serves passages, and a perfect annotator for the sample's."""

import re

from nextspan.service.commands.passages import make_passage_project
from tests.support.standin import Served, lines_of
from tests.support.studio import SAMPLE, region


def gold_in(text):
    """The sample's spans in any text that is made of its sentences, found by their words alone."""
    return sorted(
        (match.start() + span.start, match.start() + span.end, span.label)
        for each in SAMPLE
        if each.document.text in text
        for match in re.finditer(re.escape(each.document.text), text)
        for span in each.spans
    )


def answer_to(data, key="text", **names):
    """A perfect annotator's regions on a passage, who reads its context too."""
    for gap in (" ", "\n\n"):
        before = data["context_before"] + gap
        whole = gold_in(f"{before}{data[key]}{gap}{data['context_after']}")
        spans = [(start - len(before), end - len(before), label) for start, end, label in whole]
        if inside := [span for span in spans if span[0] >= 0 and span[1] <= len(data[key])]:
            return [region(*span, **names) for span in inside]
    return []


def peoples_words(line):
    spans = (span for span in line["spans"] if span.get("by", line["by"]) == "people")
    return sorted((line["text"][span["start"] : span["end"]], span["label"]) for span in spans)


class ServedInPassages(Served):
    def start(self):
        """Returns what `nextspan passages` says."""
        self.settle()
        said = make_passage_project(self.settings, 1)
        self.passages = self.studio.projects[int(re.search(r"project (\d+)", said)[1])]
        self.settle()
        return said

    def label_passages(self, count, at_once=5, **names):
        """Returns the labelled tasks."""
        done = []
        while len(done) < count and (
            rows := self.passages.order()[: min(at_once, count - len(done))]
        ):
            for task in (self.passages.tasks[row["task"]] for row in rows):
                self.passages.annotate(task["id"], answer_to(task["data"], **names))
                done.append(task)
            self.settle()
        return done

    def corpus(self):
        return {line["id"]: line for line in lines_of(self.export()[1] / "corpus.jsonl")}
