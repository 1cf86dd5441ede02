"""A team's export, in `merge` and in the simulator."""

import json

import pytest

from nextspan.errors import NextspanError
from nextspan.formats.corpus import read_corpus
from nextspan.labelstudio.files.export_files import examples_in
from nextspan.service.commands.merge import merge
from nextspan.settings import Settings
from nextspan.simulation.plan import Plan
from nextspan.simulation.runner import Simulation
from tests.support.backend import nextspan
from tests.support.datasets import EXAMPLES, example
from tests.support.studio import region
from tests.support.teams import answered, two_careful_and_cy


def exported(path, examples):
    tasks = [
        {
            "id": 900 - place,
            "data": {"text": each.document.text},
            "annotations": [
                {
                    "id": number,
                    "completed_by": {"id": source, "email": f"{source}@example.com"},
                    "result": [region(*span[:3]) for span in labels.spans],
                    "ground_truth": len(each.answers) > 1,  # as an import leaves them
                }
                for number, (source, labels, _) in enumerate(each.answers)
            ],
        }
        for place, each in enumerate(examples)
    ]
    path.write_text(json.dumps(tasks))
    return path


def spans(listed):
    return [(each["start"], each["end"], each["label"]) for each in listed]


@pytest.mark.slow
def test_merge_writes_a_line_a_task_and_a_page(tmp_path, cache_dir):
    markup = example("Anna wrote <script>x</script> in Oslo.")
    team = [*two_careful_and_cy(EXAMPLES[:40]), answered(markup, cy=[]), EXAMPLES[41]]
    path, out = exported(tmp_path / "a.json", team), tmp_path / "out"
    done = nextspan("merge", path, "--out", out, NEXTSPAN_DATA_DIR=cache_dir.parent)
    assert "has 41 tasks. 40 were labelled by several people, who disagreed on" in done.stdout
    assert "not labelled: 1" in done.stderr
    *lines, lone = map(json.loads, (out / "labelled.jsonl").read_text().splitlines())
    assert [line["id"] for line in lines] == [*range(900, 860, -1)]
    for line, each, truth in zip(lines, team, EXAMPLES, strict=False):
        assert spans(line["spans"]) == [span[:3] for span in truth.spans]
        own = {one["annotator"]: spans(one["spans"]) for one in line["annotations"]}
        assert own == {source: [s.key for s in given.spans] for source, given, *_ in each.answers}
    assert lone["spans"] == [] and (33, 37, "Place") in spans(lone["corrected"])
    page = (out / "report.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page
    assert page.index("cy@example.com") < page.index("Least reliable") < page.index("ann@example")


def test_merge_refuses_what_is_no_export_and_what_is_not_its_own(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "a", "spans": []}')
    with pytest.raises(NextspanError, match="a.jsonl: this is no export"):
        merge(tmp_path / "a.jsonl", tmp_path / "out", Settings(), "utf-8", None)
    (tmp_path / "labelled.jsonl").write_text("mine")
    with pytest.raises(NextspanError, match="is not from a merge"):
        merge(tmp_path / "a.jsonl", tmp_path, Settings(), "utf-8", None)


def test_the_simulator_learns_and_scores_on_merged_answers(tmp_path):
    def f1(name, examples):
        pool, test = (
            read_corpus(exported(tmp_path / "a.json", part), read_tasks=examples_in)
            for part in (examples[:25], examples[25:])
        )
        method = Settings(tagger="lexical")
        return Simulation(pool, test, method, Plan(), out=tmp_path / name, cache=tmp_path).full_f1

    alone = [answered(each, ann=each.spans) for each in EXAMPLES[:50]]
    assert f1("team", two_careful_and_cy(EXAMPLES[:50])) == f1("alone", alone) > 0
