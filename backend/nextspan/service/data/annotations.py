"""Which annotations of each task count, and what the lead must be told of the others."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from nextspan.core import CONCEPTS, FactType
from nextspan.core.fact_types import are_concept_ids
from nextspan.labelstudio import Config
from nextspan.labelstudio.results.annotations import Annotation, effective
from nextspan.service.store.rulings import Choice, states_of
from nextspan.service.store.tasks import Task

_COMMON = 0.02  # the share of misplaced spans that earns a warning
_NAMED = 5  # tasks in a warning


@dataclass
class AnnotationSummary:
    """The annotations of some tasks. Its keys and lists are the ids of items."""

    config: Config
    tasks: Mapping[int, Task]
    counted: dict[int, list[Annotation]] = field(default_factory=dict)  # the `effective` ones
    # The ids of annotations that count only where their makers changed something.
    visited: dict[int, list[int]] = field(default_factory=dict)
    skipped: list[int] = field(default_factory=list)
    copied: list[int] = field(default_factory=list)  # from predictions, with nobody looking
    blank_copies: list[int] = field(default_factory=list)
    unreadable: list[int] = field(default_factory=list)
    textless: list[int] = field(default_factory=list)  # too long, or their file is not served
    replaced: list[int] = field(default_factory=list)  # by another text, after they were labelled
    several: list[int] = field(default_factory=list)
    overruled: list[int] = field(default_factory=list)  # a later annotation, by a ground truth
    lapsed: list[int] = field(default_factory=list)  # changed since the lead settled them
    has_free_text: bool = False  # whether the config's text field holds no ids of concepts
    strays: set[str] = field(default_factory=set)  # the names of tags that the config lacks
    superseded: int = 0  # annotations, by later ones

    @classmethod
    def of(
        cls, tasks: Mapping[int, Task], config: Config, read_whole: Collection[int] = ()
    ) -> "AnnotationSummary":
        """Sort the annotations. Those in `read_whole` are of all the text, by the lead's word."""
        summary = cls(config, tasks)
        summary.add(tasks, read_whole)
        return summary

    def add(self, tasks: Mapping[int, Task], read_whole: Collection[int] = ()) -> None:
        for id, task in tasks.items():
            if task.annotations:
                self._add(id, task, read_whole)

    def settle(self, choices: Mapping[int, Choice]) -> None:
        """Make each annotation that the lead chose its item's only ground truth."""
        for id, choice in choices.items():
            annotations = self.counted.get(id, [])
            if not choice.holds_for(states_of(annotations)):
                self.lapsed.append(id)
                continue
            self.counted[id] = effective(
                annotation._replace(
                    ground_truth=annotation.annotator == choice.annotator, provisional=False
                )
                for annotation in annotations
            )

    def drop_free_text(self, has_vocabulary: bool) -> None:
        """Leave out what people typed in a text field, unless that is known to hold concepts' ids.

        A tagger stores the ids that it has learned, and free text may be personal.
        """
        is_doubtful = any(control.is_free_text for control in self.config.fact_controls)
        if has_vocabulary or not is_doubtful:
            return
        facts = (fact for annotation in self.annotations for fact in annotation.labels.facts)
        if are_concept_ids([fact.value for fact in facts if fact.type == CONCEPTS]):
            return
        self.drop_concepts()

    def drop_concepts(self) -> None:
        self.has_free_text = True
        for task, annotations in self.counted.items():
            self.counted[task] = [*map(_without_concepts, annotations)]

    @property
    def has_concepts(self) -> bool:
        return any(
            f.type == CONCEPTS for annotation in self.annotations for f in annotation.labels.facts
        )

    @property
    def fact_types(self) -> list[FactType]:
        """The config's types of fact that are learned."""
        types = self.config.fact_types
        return [type for type in types if type.name != CONCEPTS or not self.has_free_text]

    @property
    def annotations(self) -> list[Annotation]:
        return [annotation for annotations in self.counted.values() for annotation in annotations]

    @property
    def unjudged(self) -> list[int]:
        """The tasks that Label Studio no longer serves, and that yet have no usable labels."""
        visited = (id for id in self.visited if id not in self.counted)
        return [*self.copied, *self.unreadable, *self.textless, *self.replaced, *visited]

    @property
    def held(self) -> Counter[str]:
        """The number of spans of each label that the config lacks. The tagger ignores them."""
        spans = (span for a in self.annotations if a.labels.unknown for span in a.labels.spans)
        return Counter(span.label for span in spans if span.label not in self.config.labels)

    @property
    def counts(self) -> Counter[str]:
        learned = self.annotations
        return +Counter(
            copied=len(self.copied),
            unreadable_annotation=len(self.unreadable),
            replaced_text=len(self.replaced),
            several_annotations=len(self.several),
            edited_text=sum(first.rewritten is not None for first, *_ in self.counted.values()),
            misplaced=sum(annotation.misplaced for annotation in learned),
            unlabelled=sum(annotation.unlabelled for annotation in learned),
            elsewhere=sum(sum(annotation.elsewhere.values()) for annotation in learned),
        )

    def warnings(self, drawn: Iterable[int] = ()) -> dict[str, str | bool]:
        """Each warning's message by its name, or false where it does not apply."""

        def listing(items: Iterable[int]) -> str:
            return tasks_in_words(self.tasks[id].id for id in items)

        blank = {*drawn} & {*self.blank_copies}
        misplaced = [
            id for id, annotations in self.counted.items() if any(a.misplaced for a in annotations)
        ]
        lost = self.counts["misplaced"]
        spans = sum(len(a.labels.spans) for a in self.annotations)
        names = ", ".join(map(repr, sorted(self.strays)[:_NAMED]))
        ours = " or ".join(repr(control.name) for control in self.config.controls)
        return {
            "copied": bool(self.copied)
            and f"The annotations of {listing(self.copied)} were copied from predictions in bulk. "
            "Nobody checked them, so they are not learned, scored or exported as labels. To make "
            "one count, open it, correct it and press Update.",
            "blank": bool(blank)
            and f"The copy in {listing(blank)} has no spans, whatever the text holds: a task that "
            "is drawn at random has an empty prediction, so that people label it unaided.",
            "strays": bool(self.strays)
            and f"Some annotations have spans whose from_name is {names}, where the config's "
            f"<Labels> is named {ours}. Those spans are not learned. Say which label each "
            "stands for, with `nextspan rename`, or import them again with the tag's name.",
            "unreadable": bool(self.unreadable)
            and f"The annotations of {listing(self.unreadable)} are not learned. Each span needs "
            f'the from_name {ours}, and whole numbers for "start" and "end"'
            + ("." if self.config.is_plain else ", or a place that its page has."),
            "misplaced": lost > _COMMON * (lost + spans)
            and f"In {listing(misplaced)}, a span's offsets point at another text than it quotes. "
            "Such spans are not learned. The text may have been edited, or the offsets counted in "
            "bytes or UTF-16 units.",
            "overruled": bool(self.overruled)
            and f"In {listing(self.overruled)}, a later annotation differs from the ground truth, "
            "and the ground truth is learned. If the later one is right, correct or delete the "
            "earlier.",
        }

    def _add(self, id: int, task: Task, read_whole: Collection[int]) -> None:
        if task.left_out:
            self.textless.append(id)
            return
        submitted = [annotation for annotation in task.annotations if not annotation.skip]
        judged = [annotation for annotation in submitted if not annotation.copied]
        if visits := [a.id for a in judged if a.changes and a.id not in read_whole]:
            self.visited[id] = visits
            judged = [annotation for annotation in judged if annotation.id not in visits]
            if not judged:
                return
        if not judged:
            (self.copied if submitted else self.skipped).append(id)
            if not all(annotation.labels.spans for annotation in submitted):
                self.blank_copies.append(id)
            return
        of_this_text = [a for a in judged if not _is_of_another_text(a, task.text)]
        if not of_this_text:
            self.replaced.append(id)
        elif readable := list(filter(self._is_readable, of_this_text)):
            self._count(id, readable)
        else:
            self.unreadable.append(id)

    def _is_readable(self, annotation: Annotation) -> bool:
        """Whether its spans can be read. Otherwise it would teach that the text has none."""
        strays = annotation.elsewhere.keys() - {*self.config.names}
        self.strays |= strays
        return not annotation.unreadable and bool(annotation.labels.spans or not strays)

    def _count(self, id: int, readable: list[Annotation]) -> None:
        counted = self.counted[id] = effective(readable)
        if len(readable) > 1:
            self.several.append(id)
        self.superseded += len(readable) - len(counted)
        chosen = counted[0]
        later = (annotation for annotation in readable if annotation.updated > chosen.updated)
        has_one_truth = sum(annotation.ground_truth for annotation in counted) == 1
        if has_one_truth and any({*a.labels.spans} != {*chosen.labels.spans} for a in later):
            self.overruled.append(id)


def _without_concepts(annotation: Annotation) -> Annotation:
    facts = tuple(fact for fact in annotation.labels.facts if fact.type != CONCEPTS)
    return annotation._replace(labels=replace(annotation.labels, facts=facts))


def _is_of_another_text(annotation: Annotation, text: str) -> bool:
    """Whether an edit has taken all its spans, and most of the text that it was made on."""
    changed = sum(end - start for start, end in annotation.rewritten or ())
    return not annotation.labels.spans and 2 * changed > len(text)


def tasks_in_words(ids: Iterable[int]) -> str:
    listed = sorted(ids)
    named = ", ".join(f"#{id}" for id in listed[:_NAMED])
    if len(listed) > _NAMED:
        named += ", …"
    return f"task {named}" if len(listed) == 1 else f"{len(listed):,} tasks ({named})"
