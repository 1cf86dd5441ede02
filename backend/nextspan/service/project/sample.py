"""A project's random sample, and which of its labelled tasks we chose on purpose."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field

from nextspan import files
from nextspan.review.draws import Draws
from nextspan.service.project.folder import Project, State
from nextspan.service.project.material import Material, shuffled
from nextspan.service.project.mirror import Task
from nextspan.settings import LIVE_AUDIT_SHARE


@dataclass
class Sample(Draws):
    counted: int | None = None  # labelled tasks at the last draw
    ranked: list[int] = field(default_factory=list)  # labelled tasks that were in our order

    @classmethod
    def of(cls, project: Project) -> "Sample":
        """The order of draws is seeded, so after a loss the same tasks are drawn again."""
        return cls(**files.read_disposable(project.folder / "sample.json"))

    def save(self, project: Project) -> None:
        files.write_json(project.folder / "sample.json", asdict(self))

    def advance(
        self, tasks: Mapping[int, Task], material: Material, state: State, ranked: Collection[int]
    ) -> list[int]:
        """Account for what was served since the last round. Returns the draws that wait."""
        share = state.settings.audit_share
        share = LIVE_AUDIT_SHARE if share is None else share
        labelled = material.labelled.keys()
        # Tasks imported with their labels were not served, so no more count than a queue held.
        served = 1 if self.counted is None else min(len(labelled) - self.counted, len(state.queue))
        self.counted, self.ranked = len(labelled), sorted(labelled & {*self.ranked, *ranked})
        self.drawn = [id for id in self.drawn if id in tasks]
        closed, more = labelled | set(material.last), share * max(served, 0)
        due = self.owed + more > 1 - 1e-9
        waiting = self.draw(sorted(tasks, key=shuffled) if due else [], closed, more)
        if not share:
            self.drawn = [id for id in self.drawn if id in closed]
        return waiting if share else []
