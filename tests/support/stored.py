"""Projects in a data folder, made with no server."""

from nextspan.demo.studio import free_port
from nextspan.labelstudio.api.connection import Connection
from nextspan.labelstudio.config.parsing import parse_config
from nextspan.labelstudio.results.annotations import annotation_of
from nextspan.labelstudio.results.task_text import TaskText
from nextspan.service.store import ProjectRecord, Store, Task, TaskTable
from nextspan.settings import Settings
from tests.support.studio import CONFIG, region


def page(text="", config=CONFIG):
    return TaskText(parse_config(config), [text])


def annotation(spans=(), at=0, config=CONFIG, **record):
    """`at` orders annotations in time."""
    record = {"result": [region(*span[:3]) for span in spans], "lead_time": 2, **record}
    return annotation_of(record | {"updated_at": f"2026-01-01T00:00:00.{at:06}Z"}, page("", config))


def tasks_of(examples, labelled):
    """By id, from 1."""
    return {
        id: Task(id, each.document.text, [annotation(each.spans, id)] if id <= labelled else [])
        for id, each in enumerate(examples, 1)
    }


def stored_project(folder, tasks, config=CONFIG, **chosen):
    """With its link, and settings whose Label Studio does not answer."""
    nowhere = {"label_studio_url": f"http://127.0.0.1:{free_port()}", "label_studio_api_key": "x"}
    project = Store(folder).project(1)
    record = ProjectRecord(xml=config, chosen=chosen, connection=Connection(1, titles=["ours"]))
    record.save(project)
    TaskTable.of(project).put(tasks)
    return project, record, Settings(data_dir=folder, **nowhere)
