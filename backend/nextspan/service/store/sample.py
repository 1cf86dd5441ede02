"""A project's random draws as they are stored, and which labelled tasks we chose on purpose."""

import time
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field

from nextspan.core import Json
from nextspan.evaluation.random_sample import RandomSample
from nextspan.service.store.folder import Project
from nextspan.service.store.project_data import ProjectData

MOST_ASKED = 100  # draws at a time
_TEST_SHARES = (0.2, 0.5)  # the bounds of the most that an export sets aside


@dataclass
class Sample(RandomSample):
    counted: int | None = None  # labelled tasks at the last draw
    ranked: list[int] = field(default_factory=list)  # labelled tasks that were in our order
    answered: float = 0  # the time of the lead's last request for draws that was met
    wanted: int = 0  # of the draws that wait, those that the lead asked for

    @staticmethod
    def ask(project: Project, tasks: int) -> None:
        """Have the next round make so many draws wait. Only a round writes the sample itself."""
        project.db.write("asked_draws", {"tasks": tasks, "time": time.time()})

    @classmethod
    def of(cls, project: Project) -> "Sample":
        return cls(**project.db.read("sample"))

    def save(self, project: Project) -> None:
        project.db.write("sample", asdict(self))

    def advance(
        self,
        data: ProjectData,
        *,
        share: float,
        queued: int,
        ranked: Collection[int],
        asked: Json,
    ) -> list[int]:
        """Account for what was served since the last round. Returns the draws that wait."""
        labelled = data.labelled.keys()
        # Tasks imported with their labels were not served, so no more count than a queue held.
        served = 1 if self.counted is None else min(len(labelled) - self.counted, queued)
        self.counted, self.ranked = len(labelled), sorted(labelled & {*self.ranked, *ranked})
        self.drawn = [id for id in self.drawn if id in data.tasks]
        closed = labelled | {*data.last, *data.answers.unjudged}
        more = share * max(served, 0)
        if asked.get("time", self.answered) != self.answered:
            more, self.answered = more + max(asked["tasks"] - self.wanted, 0), asked["time"]
            self.wanted = max(self.wanted, asked["tasks"])
        shuffled = data.shuffled(seed=len(self.drawn)) if self.is_due(more) else []
        waiting = self.draw(shuffled, closed, more)
        self.wanted = min(self.wanted, len(waiting))
        if share or self.wanted:
            return waiting
        self.drawn = [id for id in self.drawn if id in closed]
        return []

    def forget(self, tasks: Collection[int]) -> None:
        """SQLite gives a deleted task's id to a later task, which was neither drawn nor ranked."""
        self.drawn = [id for id in self.drawn if id not in tasks]
        self.ranked = [id for id in self.ranked if id not in tasks]

    def renumber(self, ids: Mapping[int, int]) -> None:
        """Follow passages that have new ids."""
        self.drawn = [ids.get(id, id) for id in self.drawn]
        self.ranked = [ids.get(id, id) for id in self.ranked]

    def unaided(self, data: ProjectData) -> list[int]:
        """The draws that can score a tagger: labelled, and with no span pre-filled."""
        return [*filter(data.is_unaided, self.drawn)]

    def test_split(self, data: ProjectData, share: float) -> set[int]:
        """The first of those draws that are fully labelled and have no copy among the other tasks.

        Only the first are taken, since late in a project the draws are half of the labels. A
        passage is not taken if another of its document is among the rest.
        """
        labelled, (least, most) = data.exported, _TEST_SHARES
        room = int(len(labelled) * min(max(share, least), most))
        drawn = [id for id in self.unaided(data) if not labelled[id].labels.is_partial][:room]
        words = {id: tuple(each.document.words) for id, each in labelled.items()}
        others = {words[id] for id in words.keys() - {*drawn}}
        test = {id for id in drawn if words[id] not in others}
        sources = {id: item.task for id in labelled if (item := data.tasks[id].source)}
        trained_on = {document for id, document in sources.items() if id not in test}
        return {id for id in test if sources.get(id) not in trained_on}
