"""What is stored of a project, and what is made of it."""

import pytest

from nextspan.core import DEFAULT_SEGMENTER
from nextspan.errors import NextspanError
from nextspan.labelstudio.config.parsing import parse_config
from nextspan.service.commands.connect import forget
from nextspan.service.data import Items, draws
from nextspan.service.data.annotations import AnnotationSummary
from nextspan.service.data.documents import Documents
from nextspan.service.data.project_data import ProjectData
from nextspan.service.serving.task_pool import TaskPool
from nextspan.service.store import ProjectRecord, Sample, Store, Task, TaskTable
from nextspan.service.store.sample import AskedDraws
from tests.support.datasets import EXAMPLES
from tests.support.stored import annotation, stored_project, tasks_of
from tests.support.studio import CONFIG, region

ANNA = [(0, 4, "Person")]


def data_of(tasks, tokens=10**6):
    record = ProjectRecord(xml=CONFIG)
    documents = Documents(DEFAULT_SEGMENTER, tasks)
    summary = AnnotationSummary.of(tasks, record.config)
    items = Items(tasks, summary, TaskPool(tasks, summary, documents, tokens))
    return ProjectData.of(items, record, documents)


def answers(*by_task):
    tasks = {id: Task(id, "Anna ran", list(each)) for id, each in enumerate(by_task, 1)}
    return AnnotationSummary.of(tasks, parse_config(CONFIG))


def test_fifty_projects_each_keep_their_tasks_in_memory(tmp_path):
    projects = [Store(tmp_path).project(id) for id in range(1, 51)]
    for project in projects:
        ProjectRecord().save(project)
    tables = [*map(TaskTable.of, projects)]
    assert all(TaskTable.of(p) is table for p, table in zip(projects, tables, strict=True))


def test_a_copied_prediction_is_nobodys_label():
    copy = annotation([], 9, lead_time=None, parent_prediction=7)
    found = answers([copy], [annotation(ANNA), copy], [annotation(ANNA, parent_prediction=7)])
    assert (
        found.copied == [1] and [each.copied for (each,) in found.counted.values()] == [False] * 2
    )
    assert "task #1 were copied" in found.warnings()["copied"] and not found.warnings()["blank"]
    assert "#1 has no spans" in found.warnings(drawn=[1, 2])["blank"]


@pytest.mark.parametrize(
    "fault", [region(0, 4, "Person", from_name="ner"), region("O", 4, "Person")]
)
def test_spans_that_cannot_be_read_do_not_teach_that_there_are_none(fault):
    found = answers([annotation(result=[fault])])
    assert (
        not found.counted and found.unjudged == [1] and "'label'" in found.warnings()["unreadable"]
    )


def test_a_ground_truth_that_overrules_a_correction_is_named():
    truth = annotation(ANNA, 1, ground_truth=True)
    found = answers([truth, annotation([], 2)], [truth, annotation(ANNA, 2)], [annotation(), truth])
    assert "In task #1, a later annotation" in found.warnings()["overruled"]


def test_each_task_has_its_place():
    tasks = tasks_of([*EXAMPLES[:6], EXAMPLES[2]], 2)
    tasks[3].annotations.append(annotation(was_cancelled=True))
    tasks[4].annotations.append(annotation(lead_time=None, parent_prediction=1))
    found = data_of(tasks | {8: Task(8, " ", []), 9: Task(9, "", [], "too_long")})
    assert (
        [*found.labelled] == [2, 1]
        and sorted(found.pool) == [4, 5, 6]
        and found.items.pool.is_whole
    )
    assert found.last[:2] == [3, 7] and sorted(found.last[2:]) == [8, 9]
    assert found.adjusted == {"copied": 1, "too_long": 1}


def test_a_window_moves_on_with_each_label():
    first, later = (data_of(tasks_of(EXAMPLES[:100], n), tokens=100) for n in (0, 3))
    assert not first.items.pool.is_whole and 100 <= sum(map(len, first.pool.values())) < 140
    assert later.pool.keys() - first.pool.keys()


def test_one_served_task_in_ten_is_drawn_and_the_test_split_stays_small():
    tasks, sample, served = tasks_of(EXAMPLES[:200], 0), Sample(), []
    while pool := (found := data_of(tasks)).pool:
        drawn = draws.advance(sample, found, share=0.1, queued=10, ranked=tasks, asked=AskedDraws())
        served += drawn
        for id in [*dict.fromkeys([*drawn, *sorted(pool)])][:10]:
            tasks[id].annotations.append(annotation())
        assert len(draws.test_split(sample, found, 0.1)) <= len(found.labelled) / 5
    assert len(served) == 19 and len(sample.drawn) > 40
    assert draws.test_split(sample, found, 0.1) == set(sample.drawn[:40])
    one = data_of({served[0]: tasks[served[0]]})
    assert len(draws.test_split(sample, found, 1)) <= 100 and not draws.test_split(sample, one, 1)


def test_only_a_project_that_has_ended_is_forgotten(tmp_path):
    project, record, settings = stored_project(tmp_path, tasks_of(EXAMPLES[:3], 1))
    with pytest.raises(NextspanError, match="nextspan disconnect"):
        forget(settings, 1)
    record.deleted = True
    record.save(project)
    forget(settings, 1)
    assert not [*tmp_path.glob("projects/*")]
