"""Which annotations of each task count, and what the lead must be told of the others."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from nextspan.labelstudio.config import Config
from nextspan.labelstudio.results import Annotation, voices
from nextspan.service.project.journal import Task

_COMMON = 0.02  # the share of misplaced spans that earns a warning
_NAMED = 5  # tasks in a warning


@dataclass
class Answers:
    config: Config
    heard: dict[int, list[Annotation]] = field(default_factory=dict)  # each task's `voices`
    # The rest hold tasks' ids.
    skipped: list[int] = field(default_factory=list)
    copied: list[int] = field(default_factory=list)  # from predictions, with nobody looking
    blank_copies: list[int] = field(default_factory=list)
    unreadable: list[int] = field(default_factory=list)
    several: list[int] = field(default_factory=list)
    overruled: list[int] = field(default_factory=list)  # a later annotation, by a ground truth
    strays: set[str] = field(default_factory=set)  # the names of tags that the config lacks
    superseded: int = 0  # annotations, by the same person's or by one on another text

    @classmethod
    def of(cls, tasks: Mapping[int, Task], config: Config) -> "Answers":
        answers = cls(config)
        for task in tasks.values():
            if task.annotations:
                answers._add(task)
        return answers

    @property
    def _all(self) -> list[Annotation]:
        return [each for own in self.heard.values() for each in own]

    @property
    def unjudged(self) -> list[int]:
        """Label Studio no longer serves them, and yet they tell us nothing."""
        return [*self.copied, *self.unreadable]

    @property
    def counts(self) -> Counter[str]:
        learned = self._all
        return +Counter(
            copied=len(self.copied),
            unreadable_annotation=len(self.unreadable),
            several_annotations=len(self.several),
            edited_text=sum(first.earlier_text is not None for first, *_ in self.heard.values()),
            misplaced=sum(len(each.misplaced) for each in learned),
            elsewhere=sum(sum(each.elsewhere.values()) for each in learned),
        )

    def warnings(self, drawn: Iterable[int] = ()) -> dict[str, str | bool]:
        """By name, a message or false."""
        blank = {*drawn} & {*self.blank_copies}
        misplaced = [id for id, own in self.heard.items() if any(a.misplaced for a in own)]
        lost, spans = self.counts["misplaced"], sum(len(a.spans) for a in self._all)
        names = ", ".join(map(repr, sorted(self.strays)[:_NAMED]))
        ours = " or ".join(repr(each.name) for each in self.config.controls)
        return {
            "copied": bool(self.copied)
            and f"The annotations of {_tasks(self.copied)} were copied from predictions in bulk. "
            "Nobody checked them, so they are not learned, scored or exported as labels. To make "
            "one count, open it, correct it and press Update.",
            "blank": bool(blank)
            and f"The copy in {_tasks(blank)} has no spans, whatever the text holds: a task that "
            "is drawn at random has an empty prediction, so that people label it unaided.",
            "strays": bool(self.strays)
            and f"Some annotations have spans whose from_name is {names}, where the config's "
            f"<Labels> is named {ours}. Those spans are not learned. Give the "
            "tag their name, or import them again with its name.",
            "unreadable": bool(self.unreadable)
            and f"The annotations of {_tasks(self.unreadable)} are not learned. Each span needs "
            f'the from_name {ours}, "labels", and whole numbers for "start" '
            'and "end"'
            + ("." if self.config.is_plain else ", or a place that its page has."),
            "misplaced": lost > _COMMON * (lost + spans)
            and f"In {_tasks(misplaced)}, a span's offsets point at another text than it quotes. "
            "Such spans are not learned. The text may have been edited, or the offsets counted in "
            "bytes or UTF-16 units.",
            "overruled": bool(self.overruled)
            and f"In {_tasks(self.overruled)}, a later annotation differs from the ground truth, "
            "and the ground truth is learned. Label Studio marks imported annotations as ground "
            "truth by default. If the later one is right, correct or delete the earlier.",
        }

    def _add(self, task: Task) -> None:
        submitted = [each for each in task.annotations if not each.skip]
        judged = [each for each in submitted if not each.copied]
        readable = []
        for each in judged:
            strays = each.elsewhere.keys() - {*self.config.names}
            self.strays |= strays
            # Otherwise it would teach that the text has no entity there.
            if not each.unreadable and (each.spans or not strays):
                readable.append(each)
        if submitted and not judged and not all(each.spans for each in submitted):
            self.blank_copies.append(task.id)
        if not (heard := voices(readable)):
            (self.unreadable if judged else self.copied if submitted else self.skipped).append(
                task.id
            )
            return
        self.heard[task.id], chosen = heard, heard[0]
        if len(readable) > 1:
            self.several.append(task.id)
        self.superseded += len(readable) - len(heard)
        later = (each for each in readable if each.updated > chosen.updated)
        settles = sum(each.ground_truth for each in heard) == 1
        if settles and any({*each.spans} != {*chosen.spans} for each in later):
            self.overruled.append(task.id)

    def unseen_labels(self, label_since: Mapping[str, str]) -> Callable[[Annotation], set[str]]:
        """For an annotation, the labels that did not exist yet when it was made.

        A change of the config is noticed late, and labels may be renamed in bulk. So labels that
        came together existed, at the latest, when one of them was first used.
        """
        first_use: dict[str, str] = {}
        for each in self._all if any(label_since.values()) else ():
            for since in {label_since.get(span.label, "") for span in each.spans}:
                first_use[since] = min(first_use.get(since, each.updated), each.updated)
        return lambda each: {
            label
            for label, since in label_since.items()
            if since and each.updated <= since and each.updated < first_use.get(since, "~")
        }


def _tasks(ids: Iterable[int]) -> str:
    listed = sorted(ids)
    named = ", ".join(f"#{id}" for id in listed[:_NAMED]) + ", …" * (len(listed) > _NAMED)
    return f"task {named}" if len(listed) == 1 else f"{len(listed):,} tasks ({named})"
