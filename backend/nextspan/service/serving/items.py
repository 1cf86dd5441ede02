"""Gathering a project's items from its own tasks, its passages and its audit's readings."""

from collections import ChainMap
from collections.abc import Collection, Mapping, Sequence

from nextspan.core import RELATIONS, Example
from nextspan.core.passages.cutting import relation_reach, sentences_for_relations
from nextspan.core.passages.joining import is_all_read
from nextspan.service.data import Items, Pool
from nextspan.service.data.annotations import AnnotationSummary
from nextspan.service.data.documents import Documents
from nextspan.service.serving import visits
from nextspan.service.serving.copies.own_project import is_lost
from nextspan.service.serving.passage_pool import Copies, PassagePool
from nextspan.service.serving.task_pool import TaskPool
from nextspan.service.store import Mirror, Rulings, Task


def gather(
    mirror: Mirror,
    documents: Documents,
    tokens: int,
    *,
    passages: Collection[Task] = (),
    audited: Collection[Task] = (),
) -> Items:
    """The items as they are now. `passages` and `audited` are the tasks of our own projects."""
    link = mirror.record.passages
    serves_passages = bool(link and link.is_served)
    rulings = Rulings.of(mirror.project)
    annotated = {id: task for id, task in documents.tasks.items() if task.annotations}
    copied: dict[int, Task] = {}  # by item
    tasks = documents.tasks
    if link or audited:
        tasks = ChainMap(copied, annotated if serves_passages else dict(documents.tasks))
    answers = AnnotationSummary(mirror.record.config, tasks)
    answers.add(annotated, {id for ids in rulings.read_whole.values() for id in ids})

    first, second = _sort_readings(audited, passages, answers, documents.tasks)
    copies = Copies([*passages, *first], documents.tasks, whole=answers.counted)
    for id, task in copies.by_item().items():
        if serves_passages or task.annotations:
            copied[id] = task
    answers.add(copied)
    visited = visits.visits_in(answers)
    visits.correct_labelled_items(answers, visited)
    answers.settle(rulings.settled)

    parts: dict[int, list[int]] = {}
    for id in sorted(copied.keys() & answers.counted):
        parts.setdefault(copied[id].item.document, []).append(id)
    reach = _relation_reach(answers, visited, documents) if link else None
    finished: set[int] = set()
    within_pool: set[int] = set()
    pool: Pool
    if serves_passages:
        sentences = 1 if reach is None else sentences_for_relations(reach)
        pool = PassagePool(copied, copies, answers, documents, tokens=tokens, sentences=sentences)
    else:
        finished = _finished(documents.tasks, parts, copied)
        within_pool = {id for document in parts.keys() - finished for id in parts[document]}
        pool = TaskPool(_without(documents.tasks, finished), answers, documents, tokens)
    return Items(
        tasks=tasks,
        answers=answers,
        pool=pool,
        parts=parts,
        changes=visits.changes_in_force(answers, visited, parts),
        within_pool=within_pool,
        finished=finished,
        relation_reach=reach or 0,
        lost=[*copies.lost, *(task for task in audited if is_lost(task, documents.tasks))],
        superseded=copies.superseded,
        from_an_audit={task.item.id for task in first if task.item.id in answers.counted},
        second_readings={id: second[id] for id in second if id in answers.counted},
        rulings=rulings.differences,
    )


def _sort_readings(
    audited: Collection[Task],
    passages: Collection[Task],
    answers: AnnotationSummary,
    documents: Mapping[int, Task],
) -> tuple[list[Task], dict[int, list[Task]]]:
    """An audit's readings: those of the tagger's part, and the others by the item that has them.

    A reading is matched by its place, so it outlasts an edit and a change in the way of serving.
    """
    readings = _labelled([task for task in audited if not is_lost(task, documents)], answers)
    if not readings:
        return [], {}
    in_force = Copies(passages, documents, whole=answers.counted).by_item().values()
    labelled: dict[int, list[Task]] = {id: [documents[id]] for id in answers.counted}
    for passage in _labelled(in_force, answers):
        labelled.setdefault(passage.item.document, []).append(passage)
    first = []
    second: dict[int, list[Task]] = {}
    for reading in readings:
        _, document, start, end = reading.item
        items = (task.item for task in labelled.get(document, ()))
        if around := next(
            (item for item in items if item.start <= start and end <= item.end), None
        ):
            second.setdefault(around.id, []).append(reading)
        else:
            first.append(reading)
    return first, second


def _labelled(tasks: Collection[Task], answers: AnnotationSummary) -> list[Task]:
    """The tasks that have an annotation which counts."""
    counted = AnnotationSummary.of({task.id: task for task in tasks}, answers.config).counted
    return [task for task in tasks if task.id in counted]


def _relation_reach(
    answers: AnnotationSummary, visited: visits.Visits, documents: Documents
) -> int | None:
    """The most sentence ends between related spans; `None` in a project without relations."""
    labelled = [(id, a.labels) for id, counted in answers.counted.items() for a in counted]
    labelled += [(id, changes.made) for id in visited for _, changes in visited[id]]
    related = [
        Example(documents.of(answers.tasks[id]), labels)
        for id, labels in labelled
        if any(fact.target for fact in labels.facts)
    ]
    is_asked = any(type.name == RELATIONS for type in answers.config.fact_types)
    return relation_reach(related) if related or is_asked else None


def _finished(
    documents: Mapping[int, Task], parts: Mapping[int, Sequence[int]], copied: Mapping[int, Task]
) -> set[int]:
    """The documents that people have read to the end in our own projects."""
    return {
        document
        for document, ids in parts.items()
        if is_all_read(documents[document].text, [copied[id].item.offsets for id in ids])
    }


def _without(tasks: Mapping[int, Task], ids: Collection[int]) -> Mapping[int, Task]:
    return {id: task for id, task in tasks.items() if id not in ids} if ids else tasks
