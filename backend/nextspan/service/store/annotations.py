"""Which annotations of each task count, and what the lead must be told of the others."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from nextspan.core import CONCEPTS, FactType
from nextspan.core.fact_types import are_concept_ids
from nextspan.labelstudio import Config
from nextspan.labelstudio.results.annotations import Annotation, effective
from nextspan.service.store.rulings import Ruling, states_of
from nextspan.service.store.tasks import Task

_COMMON = 0.02  # the share of misplaced spans that earns a warning
_NAMED = 5  # tasks in a warning


@dataclass
class AnnotationSummary:
    config: Config
    counted: dict[int, list[Annotation]] = field(default_factory=dict)  # the `effective` ones
    # The rest hold tasks' ids.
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
    def of(cls, tasks: Mapping[int, Task], config: Config) -> "AnnotationSummary":
        answers = cls(config)
        for task in tasks.values():
            if task.annotations:
                answers._add(task)
        return answers

    def settle(self, rulings: Mapping[int, Ruling]) -> None:
        """Make each annotation that the lead chose its task's only ground truth."""
        for task, ruling in rulings.items():
            annotations = self.counted.get(task, [])
            if not ruling.holds_for(states_of(annotations)):
                self.lapsed.append(task)
                continue
            flagged = (
                each._replace(ground_truth=each.id == ruling.annotation, provisional=False)
                for each in annotations
            )
            self.counted[task] = effective(flagged)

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
        self.has_free_text = True
        for task, annotations in self.counted.items():
            self.counted[task] = [*map(_without_concepts, annotations)]

    @property
    def fact_types(self) -> list[FactType]:
        """The config's types of fact that are learned."""
        types = self.config.fact_types
        return [type for type in types if type.name != CONCEPTS or not self.has_free_text]

    @property
    def annotations(self) -> list[Annotation]:
        return [each for own in self.counted.values() for each in own]

    @property
    def unjudged(self) -> list[int]:
        """The tasks that Label Studio no longer serves, and that yet have no usable labels."""
        return [*self.copied, *self.unreadable, *self.textless, *self.replaced]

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
            misplaced=sum(each.misplaced for each in learned),
            unlabelled=sum(each.unlabelled for each in learned),
            elsewhere=sum(sum(each.elsewhere.values()) for each in learned),
        )

    def warnings(self, drawn: Iterable[int] = ()) -> dict[str, str | bool]:
        """Each warning's message by its name, or false where it does not apply."""
        blank = {*drawn} & {*self.blank_copies}
        misplaced = [id for id, own in self.counted.items() if any(a.misplaced for a in own)]
        lost, spans = self.counts["misplaced"], sum(len(a.labels.spans) for a in self.annotations)
        names = ", ".join(map(repr, sorted(self.strays)[:_NAMED]))
        ours = " or ".join(repr(each.name) for each in self.config.controls)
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

    def _add(self, task: Task) -> None:
        if task.left_out:
            self.textless.append(task.id)
            return
        submitted = [each for each in task.annotations if not each.skip]
        judged = [each for each in submitted if not each.copied]
        if judged and not (judged := [a for a in judged if not _is_of_another_text(a, task.text)]):
            self.replaced.append(task.id)
            return
        readable = []
        for each in judged:
            strays = each.elsewhere.keys() - {*self.config.names}
            self.strays |= strays
            # Otherwise it would teach that the text has no entity there.
            if not each.unreadable and (each.labels.spans or not strays):
                readable.append(each)
        if submitted and not judged and not all(each.labels.spans for each in submitted):
            self.blank_copies.append(task.id)
        if not (counted := effective(readable)):
            kind = self.unreadable if judged else self.copied if submitted else self.skipped
            kind.append(task.id)
            return
        self.counted[task.id], chosen = counted, counted[0]
        if len(readable) > 1:
            self.several.append(task.id)
        self.superseded += len(readable) - len(counted)
        later = (each for each in readable if each.updated > chosen.updated)
        settles = sum(each.ground_truth for each in counted) == 1
        if settles and any({*each.labels.spans} != {*chosen.labels.spans} for each in later):
            self.overruled.append(task.id)


def _without_concepts(annotation: Annotation) -> Annotation:
    facts = tuple(fact for fact in annotation.labels.facts if fact.type != CONCEPTS)
    return annotation._replace(labels=replace(annotation.labels, facts=facts))


def _is_of_another_text(annotation: Annotation, text: str) -> bool:
    """Whether an edit has taken all its spans, and most of the text that it was made on."""
    changed = sum(end - start for start, end in annotation.rewritten or ())
    return not annotation.labels.spans and 2 * changed > len(text)


def listing(ids: Iterable[int]) -> str:
    """Some tasks, in words."""
    listed = sorted(ids)
    named = ", ".join(f"#{id}" for id in listed[:_NAMED]) + ", …" * (len(listed) > _NAMED)
    return f"task {named}" if len(listed) == 1 else f"{len(listed):,} tasks ({named})"
