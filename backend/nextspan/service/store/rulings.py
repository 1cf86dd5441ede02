"""What the lead has decided on the dashboard. Label Studio cannot give it back."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from nextspan.core import Json, files
from nextspan.evaluation.advice import Targets
from nextspan.labelstudio import Annotation
from nextspan.service.store.project_record import ProjectRecord
from nextspan.service.store.records import Record

# For each annotator, the time at which their annotation was saved and a hash of its labels.
# Annotations' ids would not do, since they change when a passage project is made anew.
AnnotationStates = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Choice:
    """The person whose annotation the lead chose as right, among those that the item had then."""

    annotator: str
    among: AnnotationStates

    def holds_for(self, states: AnnotationStates) -> bool:
        """Whether the chosen annotation is there, and nobody has added or corrected one since."""

        def is_unchanged(annotator: str) -> bool:
            saved, content = states[annotator]
            saved_then, content_then = self.among.get(annotator, (None, None))
            return saved == saved_then or content == content_then

        return self.annotator in states and all(map(is_unchanged, states))


@dataclass(frozen=True)
class Target:
    """The dashboard's targets, each with the one that the settings had at that time."""

    f1: float | None
    setting: float | None
    recall: float | None = None
    recall_setting: float | None = None


@dataclass
class Rulings(Record):
    key = "rulings"
    target: Target | None = None
    settled: dict[int, Choice] = field(default_factory=dict)  # by item, the newest last
    dismissed: dict[int, str] = field(default_factory=dict)  # by item, the key of its answers
    # By document, the annotations whose makers read all of it although passages were served.
    read_whole: dict[int, list[int]] = field(default_factory=dict)
    # By item and by the key of a difference, whether an audit's second reading is right there.
    differences: dict[int, dict[str, bool]] = field(default_factory=dict)

    def targets(self, record: ProjectRecord) -> Targets:
        """The dashboard's targets, unless the settings have been given others since."""
        settings = record.settings
        target = self.target or Target(None, None)
        is_recall_as_then = target.recall_setting == settings.target_recall
        return Targets(
            f1=target.f1 if target.setting == settings.target_f1 else settings.target_f1,
            recall=target.recall if is_recall_as_then else settings.target_recall,
        )

    def set_targets(self, targets: Targets, record: ProjectRecord) -> None:
        settings = record.settings
        self.target = Target(targets.f1, settings.target_f1, targets.recall, settings.target_recall)

    @property
    def settled_differences(self) -> int:
        return sum(map(len, self.differences.values()))

    def open_differences(self, listed: Iterable[Json]) -> list[Json]:
        return [e for e in listed if e["key"] not in self.differences.get(e["task"], ())]

    def open_entries(self, review_list: Iterable[Json]) -> Iterator[Json]:
        """The review list's entries that are not dismissed or settled. A new answer reopens one."""
        for entry in review_list:
            choice = self.settled.get(entry["task"])
            is_settled = choice and ("among" not in entry or choice.holds_for(entry["among"]))
            if not is_settled and self.dismissed.get(entry["task"]) != entry["key"]:
                yield entry


def states_of(annotations: Iterable[Annotation]) -> AnnotationStates:
    states = {}
    for annotation in annotations:
        labels = annotation.labels
        content = files.digest(sorted(labels.spans), sorted(map(str, labels.facts)))
        states[annotation.annotator] = annotation.updated, content
    return states
