"""The texts that wait for the encoder, in chunks that any worker may take."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import NamedTuple

from nextspan.models import TaggerSpec
from nextspan.service.store import schedule
from nextspan.service.store.folder import Project
from nextspan.service.store.records import LongText


class Chunk(NamedTuple):
    spec: TaggerSpec
    texts: list[str]


def replace(project: Project, spec: TaggerSpec, chunks: Sequence[Sequence[str]]) -> None:
    rows = {
        f"encode-{number:02}": asdict(spec) | {"texts": texts}
        for number, texts in enumerate(chunks)
    }
    project.db.replace("backlog", rows)
    for name in rows:
        schedule.mark(project, name)
    schedule.wake_workers(project.store)


def chunk(project: Project, name: str) -> Chunk | None:
    for *_, row in project.db.select("backlog", "key = ?", name):
        stored = json.loads(row)
        return Chunk(TaggerSpec.from_json(stored), stored["texts"])
    return None


def discard(project: Project) -> None:
    schedule.unmark(project, *schedule.backlog(project))
    project.db.replace("backlog", {})
    LongText().save(project)
