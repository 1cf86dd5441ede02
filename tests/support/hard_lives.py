"""Projects whose worker is killed or runs out of disk. Each runs in a process of its own, since
forking is only safe before a library has started threads.
"""

import os
import random
import resource
import shutil
import sys
from pathlib import Path

from nextspan import migrations
from nextspan.service.jobs.table import SLOW
from nextspan.service.store import outcomes
from nextspan.service.store.database import TABLES
from nextspan.service.store.folder import Store
from tests.support.datasets import EXAMPLES
from tests.support.killing import forked
from tests.support.standin import Served, lines_of
from tests.support.studio import CONFIG

_KILLS = int(os.environ.get("KILLS") or 30)  # give hundreds after a change to the store
_UPGRADE_STEP = 1 if os.environ.get("KILLS") else 3  # between the points at which it is killed


class Life:
    """People label, edit, delete, import and rename. nextspan only ever runs in a child."""

    def __init__(self, folder):
        Served(folder / "imports", EXAMPLES[:9], 4).settle(*SLOW)
        self.served = Served(folder, EXAMPLES[:12], 4, audit_share=0.3)
        self.studio, self.rng, self.place = self.served.studio, random.Random(0), "Place"
        self.fresh, self.secrets = iter(EXAMPLES[12:]), []

    def change(self):
        served, studio, rng = self.served, self.studio, self.rng
        unlabelled = [id for id, task in studio.tasks.items() if not task["annotations"]]
        if len(unlabelled) < 5:
            unlabelled.append(served.add(next(self.fresh)))
        names = {"Person": "Person", "Organisation": "Organisation", "Place": self.place}
        served.label(rng.choice(unlabelled), names, completed_by=rng.choice([1, 1, 2]))
        if len(studio.tasks) > 16:
            del studio.tasks[rng.choice([*studio.tasks][:-1])]
        if rng.random() < 0.2:  # a word at its end is replaced, which moves no span
            self.secrets.append(f"Zq{len(self.secrets)}x")
            id = rng.choice([*studio.tasks])
            studio.edit(id, text=f"{served.gold[id].document.text} {self.secrets[-1]}")

    def work(self):
        self.served.settle(*self.rng.sample(SLOW, 2))

    def check(self):
        """Every label is in the export, the order holds, and no text that has gone is stored."""
        served, tasks = self.served, self.studio.tasks
        forked(
            lambda: (served.settle("refresh"), served.export(), served.settle()), studio=self.studio
        )
        found = {
            line["id"]: (line["text"], {(s["start"], s["end"], s["label"]) for s in line["spans"]})
            for line in lines_of(served.folder / "export/labelled.jsonl")
        }
        assert found == {
            id: (
                task["data"]["text"],
                {(*s.offsets, s.label.replace("Place", self.place)) for s in served.gold[id].spans},
            )
            for id, task in tasks.items()
            if task["annotations"]
        }
        status, order = served.status(), [row["task"] for row in self.studio.order()]
        assert status["queue"] == order[: len(status["queue"])] and len(order) == len({*order})
        assert not served.project.damaged_files() and status["state"] == "idle"
        stored, texts = served.stored(), str([task["data"] for task in tasks.values()])
        assert not [word for word in self.secrets if word not in texts and word.encode() in stored]


def killed(folder):
    life, kills = Life(folder), 0
    while kills < _KILLS:
        life.change()
        if kills == _KILLS // 2:
            life.place = "Places"
            life.served.configure(CONFIG.replace('"Place"', '"Places"'))
        if not forked(life.work, killed_at=life.rng.randint(1, 1200), studio=life.studio):
            kills += 1
            if not kills % 10:
                life.check()


def full_disk(folder):
    life, told = Life(folder), folder / "told"

    def work(limit):
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        try:
            life.work()
        except AssertionError:
            messages = [
                each.message for each in outcomes.of(life.served.project).values() if each.failures
            ]
            assert all("The disk is full" in each for each in messages), messages
            assert "The disk is full" in str(life.served.status())
            told.touch()

    for limit in range(4096, 100_000, 12_000):
        life.check()
        life.change()
        forked(lambda limit=limit: work(limit), studio=life.studio)
    life.check()
    assert told.exists()


def killed_upgrade(folder):
    """Killed at one point after another, and then run again, it gives what one whole run gives."""

    def upgraded(stored, killed_at):
        shutil.rmtree(root := folder / "data", ignore_errors=True)
        shutil.copytree(stored / "data", root)
        ended = forked(lambda: migrations.upgrade_data_folder(root), killed_at=killed_at)
        migrations.upgrade_data_folder(root)
        return ended, list(map(content_of, Store(root).projects()))

    def content_of(project):
        tables = {table: project.db.rows(table) for table in TABLES}
        for name in ("tasks", "imports"):  # a random id, and the time
            del tables["records"][name]
        del tables["records"]["project"]["first_seen"]
        tables["departed"] = sorted(map(str, tables["departed"].values()))
        return tables, sorted(path.name for path in project.folder.glob("[!.]*"))

    for name in ("format-1", "format-4", "format-5-passages"):
        stored = Path(__file__).parents[1] / "stored" / name
        if not (stored / "data").exists():
            shutil.unpack_archive(stored / "data.tar.xz", folder / name, filter="data")
            stored = folder / name
        _, whole = upgraded(stored, None)
        for point in range(1, 10_000, _UPGRADE_STEP):
            ended, found = upgraded(stored, point)
            assert found == whole, (stored.name, point)
            if ended:
                break
        assert ended and point > 100


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
