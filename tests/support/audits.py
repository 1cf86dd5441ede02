"""People who keep pre-fills, read an audit and settle its differences, on a stand-in."""

import html
import json
import re

import pytest

from nextspan.models import learners
from nextspan.service.commands.audit import audit
from tests.support import editor
from tests.support.passages import ServedInPassages, answer_to, gold_in
from tests.support.scoring import f1_of
from tests.support.studio import region, spans_in


def _word_and_case(word):
    return [word[0].lower(), f"title={word[0].istitle()}"]


@pytest.fixture(autouse=True)
def few_features(monkeypatch):
    """These tests train hundreds of taggers, and none of them needs to be good."""
    monkeypatch.setitem(learners.LEARNERS, "lexical", learners.CRFsuite(_word_and_case))


class ServedWithAudits(ServedInPassages):
    @property
    def queue(self):
        return getattr(self, "passages", self.studio)

    def label_next(self, count, keeps=lambda task: False, person=1):
        """Correct each pre-fill, or leave it as it is where `keeps` says so."""
        for _ in range(count // 10):
            for row in self.queue.order()[:10]:
                task = self.queue.tasks[row["task"]]
                result = editor.on_screen(row)
                if not result or not keeps(task):
                    shown = spans_in(result)
                    result = [
                        region | {"origin": "prediction" if span in shown else "manual"}
                        for region in true_result(task)
                        for span in spans_in([region])
                    ]
                more = {"parent_prediction": row["id"], "completed_by": person}
                self.queue.annotate(task["id"], result, **more)
            self.settle()

    def draw_audit(self, count=None, **options):
        """Returns what the command says."""
        said = audit(self.settings, 1, count, **options)
        self.audit = self.studio.projects[int(re.search(r"project (\d+)", said)[1])]
        self.settle()
        return said

    def unread(self):
        return [task for task in self.audit.tasks.values() if not task["annotations"]]

    def read_audit(self, answer=None, **more):
        for task in self.unread():
            self.audit.annotate(task["id"], (answer or true_result)(task), **more)
        return self.settle("review")

    def page(self, view="overview"):
        return html.unescape(self.routes.get(f"/projects/1?view={view}").text)

    def buttons(self, route, view="review"):
        """The bodies that a page's buttons would send to a route."""
        page = self.routes.get(f"/projects/1?view={view}").text
        bodies = re.findall(rf"data-post=\"{route}\" data-body='(.*?)'", page)
        return [json.loads(html.unescape(body)) for body in bodies]

    def press(self, route, body):
        answer = self.routes.post(f"/projects/1/{route}", json=body)
        assert answer.status_code == 200, answer.json
        return answer.json["message"]

    def settle_differences(self, right="second"):
        """Say that one side is right everywhere, and that readings of the tagger's part are."""
        while bodies := [body for body in self.buttons("ruled") if body["right"] == right]:
            for body in bodies:
                self.press("ruled", body)
        while "The reading is right" in self.page("review"):
            self.press("dismissed", self.buttons("dismissed")[0])
        return self.settle("review")

    def audit_without_a_slip(self, count):
        """Draw an audit of whole tasks, read it and settle it. Returns the status."""
        self.draw_audit(count)
        self.read_audit(
            lambda task: [
                region(*span.key) for span in self.gold[task["data"]["source_task"]].spans
            ]
        )
        return self.settle_differences()

    def true_f1(self):
        lines = self.corpus().values()
        return f1_of([gold_in(line["text"]) for line in lines], [line["spans"] for line in lines])


def true_result(task):
    return answer_to({"context_before": "", "context_after": ""} | task["data"])
