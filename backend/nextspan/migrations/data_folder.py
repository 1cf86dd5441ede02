"""Bringing every project of a data folder up to today's format."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from nextspan.core import files
from nextspan.migrations import format_5, json_files
from nextspan.service.store import Project, Store, studios
from nextspan.service.store.folder import stores_in
from nextspan.settings import Settings


def upgrade_data_folder(root: Path) -> None:
    """It is safe to kill, and to run twice at once."""
    for store in stores_in(root):
        for project in store.projects():
            if not os.access(project.folder, os.W_OK):  # `export` upgrades a copy
                continue
            json_files.move_replaced_projects(project)
            for stored in (project, *project.earlier_projects()):
                with contextlib.suppress(files.NewerFormatError):  # the project's status says so
                    json_files.upgrade(stored)
                    format_5.upgrade(stored)
    instance = root / "instance.json"
    if os.access(instance, os.W_OK) and 0 < json_files.format_of(instance) < files.FORMAT:
        files.write_json(instance, files.read_json(instance))
        files.remove(root / "bell")


@contextlib.contextmanager
def writable(settings: Settings, project_id: int) -> Iterator[Settings]:
    """The settings, or for a read-only data folder, those of a temporary copy of the project."""
    source = studios.project_for(settings, project_id)
    if os.access(source.folder, os.W_OK) or not source.exists():
        yield settings
        return
    with tempfile.TemporaryDirectory() as root:
        # Its database may need a journal rolled back or an upgrade, so only the copy is opened.
        for project in map(source.store.project, (project_id, *_linked_to(source))):
            copy = Store(Path(root)).project(project.id)
            for path in filter(Path.is_file, project.folder.rglob("*")):
                target = copy.folder / path.relative_to(project.folder)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, target)
        yield settings.model_copy(update={"data_dir": Path(root)})


def _linked_to(project: Project) -> list[int]:
    """The projects that we made for a project, or its owner, by the backup of any format."""
    record = files.read_disposable(project.db.backup / "project.json")
    owner = files.read_disposable(project.db.backup / "owner.json")
    links = record.get("passages"), record.get("audit"), owner
    today = [link.get("project") for link in links if link]
    in_format_5 = record.get("passage_project"), record.get("documents_project")
    return list(filter(None, (*today, *in_format_5)))
