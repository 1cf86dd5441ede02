"""The store under damage, kills, a full disk, a wrong clock and several Label Studios."""

import contextlib
import errno
import os
import random
import shutil
import sqlite3
import time

import pytest

from nextspan.core import files
from nextspan.core.labels import Labels
from nextspan.errors import NextspanError
from nextspan.migrations.data_folder import writable
from nextspan.service.commands.connect import disconnect
from nextspan.service.commands.export import export
from nextspan.service.commands.rename import rename
from nextspan.service.export import corpus as corpus_export
from nextspan.service.store import schedule, studios
from nextspan.service.store.database import Database
from nextspan.service.store.project_record import ProjectRecord
from nextspan.service.store.round_state import RoundState
from nextspan.service.store.tasks import TaskTable
from nextspan.service.workers.watch import Watch
from tests.support.backend import python
from tests.support.datasets import EXAMPLES
from tests.support.standin import Served, lines_of
from tests.support.stored import annotation, stored_project, tasks_of
from tests.support.studio import CONFIG


@pytest.fixture
def served(tmp_path):
    served = Served(tmp_path, EXAMPLES[:14], 8, audit_share=0.5)
    served.settle()
    return served


def labelled(served, **settings):
    out = served.folder / "export"
    export(served.settings.model_copy(update=settings), 1, out)
    return lines_of(out / "labelled.jsonl")


@pytest.mark.slow
@pytest.mark.parametrize("life", ["killed", "full_disk", "killed_upgrade"])
def test_no_label_is_lost_in_a_hard_life(tmp_path, life):
    done = python("-m", "tests.support.hard_lives", life, tmp_path)
    assert not done.returncode, done.stderr[-3000:]


def test_another_process_reads_the_same_tasks_and_what_is_unchanged_is_not_written(tmp_path):
    tasks = tasks_of(EXAMPLES[:5], 3)
    project, *_ = stored_project(tmp_path, tasks)
    edited = annotation()._replace(labels=Labels([], unknown=((1, 2),)), rewritten=((1, 2),))
    tasks[2] = tasks[2]._replace(annotations=[edited], predicted={"m": EXAMPLES[1].labels})
    TaskTable.of(project).put({2: tasks[2], tasks.pop(1).id: None})
    project.release_memory()
    table = TaskTable.of(project)
    assert (table.tasks, table.annotations) == (tasks, 2)
    before = project.db.path.read_bytes()
    table.put(tasks)
    assert project.db.path.read_bytes() == before


def test_a_transaction_is_written_whole_or_not_at_all(served):
    db, before = served.project.db, RoundState.of(served.project)
    with pytest.raises(ZeroDivisionError), db.transaction(write=True):
        RoundState(round=99).save(served.project)
        db.replace("predictions", {1: 1 / 0})
    assert RoundState.of(served.project) == before and db.rows("predictions")


def damages(content):
    rng, used = random.Random(0), [place for place, byte in enumerate(content) if byte]
    yield from (b"", content[:3000], content[:-4096], bytes(4096) + content[4096:])
    yield content.replace(b"Curie", b"Curia")
    for page in rng.sample(range(4096, len(content), 4096), 5):
        yield content[:page] + bytes(4096) + content[page + 4096 :]
    for place in rng.sample(used, 15):
        yield (
            content[:place] + bytes([content[place] ^ 1 << rng.randrange(8)]) + content[place + 1 :]
        )


def test_any_damage_ends_with_every_label_exported_or_an_error_that_names_it(served, tmp_path):
    expected, project, root = labelled(served), served.project, served.settings.data_dir
    shutil.copytree(root, tmp_path / "sound")
    for content in damages(project.db.path.read_bytes()):
        shutil.rmtree(root)
        shutil.copytree(tmp_path / "sound", root)
        project.db.path.write_bytes(content)
        served.restart()
        try:
            assert labelled(served, label_studio_url=None) == expected
        except NextspanError as error:
            assert "project.sqlite was damaged" in str(error)
        assert labelled(served) == expected
        assert [path.read_bytes() for path in project.damaged_files()] in ([], [content])


@pytest.mark.parametrize("damage", [lambda path: path.write_text("?"), os.remove])
@pytest.mark.slow
def test_a_lost_database_costs_neither_the_rulings_nor_the_sound_tagger(tmp_path, damage):
    served = Served(tmp_path, EXAMPLES[:200], 40, audit_share=0.5)
    served.settle()
    served.configure(CONFIG.replace('"Place"', '"Town"/><Label value="Dose"'))
    rename(served.settings, 1, "Place", ["Town"], drop=False)
    served.settle()
    for id in range(41, 190):
        served.studio.annotate(id, [])
    assert "collapsed" in str(served.settle()["warnings"])
    project, lines, rows = served.project, labelled(served), len(served.studio.rows())
    sound = RoundState.of(project).sound.model

    damage(project.db.path)
    status = served.status()
    assert status["state"] == "failed" and "project.sqlite is damaged" in status["error"]
    status = served.settle()
    assert "fetched again" in status["last_fault"]["message"] and status["labelled"] == 189
    assert "collapsed" in str(status["warnings"]) and RoundState.of(project).sound.model == sound
    assert labelled(served) == lines and len(served.studio.rows()) == rows
    disconnect(served.settings, 1)
    assert served.studio.project["sampling"] == "Sequential sampling"


def test_a_damaged_file_goes_once_a_text_in_it_has_left_label_studio(served):
    path = served.project.db.path
    path.write_bytes(path.read_bytes().replace(b"Toyota", b"Toyoda"))
    served.restart()
    labelled(served)
    assert served.project.damaged_files()
    del served.studio.tasks[1]
    served.settle()
    assert b"Curie" not in served.stored()


def test_another_limit_on_a_tasks_length_loses_nothing(served):
    served.studio.edit(1, text="Then " + served.studio.tasks[1]["data"]["text"])
    expected, settings = labelled(served), served.settings
    served.settings = settings.model_copy(update={"max_task_characters": 20})
    assert served.settle()["tasks"] == 14
    served.settings = settings
    assert served.settle()["labelled"] == 8 and labelled(served) == expected


def test_a_round_does_not_wait_for_an_export(served, monkeypatch):
    write = corpus_export.write

    def with_a_round(*arguments):
        served.label(9)
        assert served.settle()["labelled"] == 9
        return write(*arguments)

    monkeypatch.setattr(corpus_export, "write", with_a_round)
    assert "8 labelled tasks" in served.export()[0]


def test_files_reach_the_disk_before_their_names(tmp_path, monkeypatch):
    flushed, path = [], tmp_path / "a.json"
    monkeypatch.setattr(
        os, "fsync", lambda file: flushed.append((os.fstat(file).st_ino, path.exists()))
    )
    files.write_json(path, {})
    assert flushed == [(path.stat().st_ino, False), (tmp_path.stat().st_ino, True)]


def test_rounds_go_on_after_the_clock_is_set_back(served):
    schedule.pause_writes(served.project.store, 3600)
    for marker in served.project.schedule.iterdir():
        os.utime(marker, (time.time() + 3600,) * 2)
    watch = Watch(served.settings, ["round"])
    assert watch.free_jobs() == [("round", 1)]


def test_setup_answers_while_the_database_is_locked(served):
    def setup():
        return served.routes.post("/setup", json={"project": 1}).json

    answers = [setup()]
    with contextlib.closing(sqlite3.connect(served.project.db.path)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        answers.append(setup())
    assert answers == [{"model_version": "nextspan"}] * 2


def test_a_folder_that_cannot_be_written_is_named_and_can_be_exported(served, monkeypatch):
    expected, root, before = labelled(served), str(served.settings.data_dir), served.stored()
    monkeypatch.setattr(os, "access", lambda path, _: not str(path).startswith(root))
    status = served.status()
    assert status["state"] == "failed" and "Cannot write to" in status["error"]
    with writable(served.settings, 1) as settings:
        assert labelled(served, data_dir=settings.data_dir) == expected
    assert served.stored() == before


def test_a_full_disk_is_named_by_a_route(served, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Database, "write", full)
    answer = served.routes.post("/projects/1/draws", json={"tasks": 5})
    assert answer.status_code == 507 and "The disk is full" in answer.json["error"]


def test_two_label_studios_share_a_data_folder(served, tmp_path):
    expected, other = labelled(served), Served(tmp_path, EXAMPLES[20:30], 3)
    other.studio.project["created_at"] = "2020-01-01T00:00:00Z"
    other.project = studios.identify(other.settings, register=True).project(1)
    for _ in range(2):
        assert (other.settle()["labelled"], served.settle()["labelled"]) == (3, 8)
    assert labelled(served) == expected and len(labelled(other)) == 3
    with pytest.raises(NextspanError, match="Several Label Studios"):
        labelled(served, label_studio_url=None)


def test_a_second_label_studio_that_was_away_at_the_start_touches_nothing(served, tmp_path):
    other, before = Served(tmp_path, EXAMPLES[20:30], 3), served.project.db.path.read_bytes()
    other.studio.project["created_at"] = "2020-01-01T00:00:00Z"
    other.run("round")
    other.project = studios.store_for(other.settings).project(1)
    assert other.settle()["labelled"] == 3 and served.project.db.path.read_bytes() == before


def test_a_label_studio_that_has_moved_keeps_its_projects(served, tmp_path):
    moved = Served(tmp_path)
    vars(moved.studio).update(vars(served.studio))
    assert labelled(moved) == labelled(served)
    assert moved.settle()["round"] == served.status()["round"]


def test_a_project_that_another_replaced_at_one_address_comes_back_whole(served):
    expected, first = labelled(served), dict(vars(served.studio))
    second = Served(served.folder / "other", EXAMPLES[20:30], 3).studio
    second.project["created_at"] = "2020-01-01T00:00:00Z"
    second.backends[0]["model_version"] = served.project.store.placeholder
    for studio, count in ((vars(second), 3), (first, 8)):
        vars(served.studio).update(studio)
        assert served.settle()["labelled"] == count
    assert labelled(served) == expected
    assert ProjectRecord.of(served.project).connection.earlier["sampling"] == "Sequential sampling"
