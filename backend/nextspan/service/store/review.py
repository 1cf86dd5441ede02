"""The review job's result, and whether it still speaks of the project as it is."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from nextspan.active.costs import Costs
from nextspan.core import Json, files
from nextspan.evaluation.advice import Advice
from nextspan.evaluation.recall import Recall, RecallEstimate
from nextspan.service.store.folder import Project
from nextspan.service.store.project_record import ProjectRecord
from nextspan.service.store.records import Record
from nextspan.service.store.round_state import RoundState
from nextspan.service.store.rulings import Rulings
from nextspan.service.store.tasks import TaskHeader

_DRIFT = 0.2  # the share by which the tasks, or those labelled, may grow before a new review


class TaskAddress(NamedTuple):
    """Where Label Studio has an item."""

    project: int
    task: int


@dataclass
class Inputs:
    """The settings, round and counts that a review was computed for."""

    setup: str
    round: int
    tasks: int
    labelled: int

    @classmethod
    def of(cls, record: ProjectRecord, state: RoundState) -> "Inputs":
        method = record.chosen | {"target_f1": None, "tagger": record.settings.tagger}
        method.pop("target_recall", None)
        setup = files.digest(record.labels_version, record.config.fields, method, state.collapsed)
        return cls(setup, state.round, state.tasks, state.labelled)

    def still_hold_for(self, now: "Inputs") -> bool:
        sizes = (self.tasks, now.tasks), (self.labelled, now.labelled)
        is_alike = all(before <= size <= (1 + _DRIFT) * before for before, size in sizes)
        return is_alike and self.setup == now.setup


@dataclass
class PartFigures:
    """The part of the corpus that people labelled, or the tagger's. The ranges are of 90%."""

    spans: int
    f1: float
    low: float
    high: float
    fewest_errors: int  # wrong and missed spans
    most_errors: int


@dataclass
class CorpusFigures:
    """The whole corpus's F1, and what it rests on. The status has these fields."""

    f1: float | None = None  # with its interval, unless it is too early to say
    low: float | None = None
    high: float | None = None
    # If some labels are long: those `labels`, and the `f1`, `low` and `high` with them by overlap.
    by_overlap: Json | None = None
    labels_without_examples: list[str] = field(default_factory=list)  # which no figure counts
    target: float | None = None
    remaining: int | None = None  # items to label or to audit for the target; 0 once it is reached
    recall: Recall | None = None  # with the spans that its target adds
    target_recall: float | None = None
    is_recall_reached: bool = False
    peoples_part: PartFigures | None = None
    taggers_part: PartFigures | None = None
    maybe_cut: int = 0  # passages' edges with a span of one label on both sides
    is_audited: bool = False  # whether second readings have checked enough of people's part
    is_as_good_as_people: bool = False  # whether the tagger's part is
    if_all_were_labelled: Json | None = None  # the `f1`, `low` and `high` of that, once audited
    checked: int = 0  # labelled items on which the tagger was tried
    checked_spans: int = 0
    drawn: int = 0  # those of them that came at random, and were labelled unaided
    unlabelled: int = 0
    waiting: int | None = None  # those that Label Studio can still serve
    spans: int = 0  # by people
    partial: int = 0  # labelled items that leave something open
    left_out: int = 0  # tasks that are too long or cannot be read
    waits_for_rename: bool = False


@dataclass
class FactFigures:
    """The score of one attribute or choice, of the concepts or of the relations."""

    name: str
    given: int
    is_flag: bool
    score: Json | None
    reached: bool
    between_passages: bool = False  # whether pairs of spans in two passages went unasked


@dataclass
class Review(Record):
    """All that the dashboard and the status show of the labels. It names items by their ids."""

    key = "review"
    inputs: Inputs | None = None
    subject: str = ""  # as `subject_of` gives it
    labelled: int = 0
    addresses: dict[int, TaskAddress] = field(default_factory=dict)  # of items that we copied
    costs: Costs | None = None  # once they are fitted
    audit_read: int = 0  # the audit's items that had been read
    settled: int = 0  # the audit's differences that had been settled
    drawn: dict[str, int] = field(default_factory=dict)
    held: dict[str, int] = field(default_factory=dict)  # uses of names that the config lacks
    curve: list[Json] = field(default_factory=list)
    corpus_curve: list[Json] = field(default_factory=list)
    lapsed: list[int] = field(default_factory=list)  # items that changed since they were settled
    visited: dict[int, list[int]] = field(default_factory=dict)  # as in `AnnotationSummary`
    has_free_text: bool = False
    names: dict[str, str | None] = field(default_factory=dict)  # by annotator
    agreement: Json | None = None
    weighed: int = 0
    llm: Json | None = None
    terms: list[Json] = field(default_factory=list)
    term_file: str | None = None

    # The figures, which `latest` withholds once they are outdated.
    is_outdated: bool = False
    score: Json | None = None
    corpus: CorpusFigures | None = None
    advice: Advice | None = None
    # The counts behind the figures of recall, from which an export chooses its thresholds.
    recall_in_corpus: RecallEstimate | None = None
    recall_in_new_texts: RecallEstimate | None = None
    error_rates: list[list[float]] | None = None  # as in `Outlook`
    audited: list[Json] = field(default_factory=list)  # what second readings tell of each person
    trend: Json | None = None
    labels: list[Json] = field(default_factory=list)
    layers: list[FactFigures] = field(default_factory=list)
    teachers: list[Json] = field(default_factory=list)

    # The parts that quote tasks. They are `None` until they are worked out.
    items: list[Json] | None = None  # the first entries of the review list
    listed: int | None = None  # all its entries
    differences: list[Json] | None = None  # the first places at which an audit differs
    differing: int = 0  # all those places
    disagreements: list[Json] | None = None
    annotators: list[Json] | None = None

    @classmethod
    def latest(cls, project: Project, record: ProjectRecord, state: RoundState) -> "Review":
        """The stored review, without its figures if the tagger or the corpus has changed much."""
        review = cls.of(project)
        if not review.inputs or review.inputs.still_hold_for(Inputs.of(record, state)):
            return review
        return replace(
            review,
            is_outdated=True,
            score=None,
            corpus=None,
            advice=None,
            recall_in_corpus=None,
            recall_in_new_texts=None,
            error_rates=None,
            trend=None,
            labels=[],
            layers=[],
            teachers=[],
        )

    def drop_quotes(self) -> None:
        """Remove the words of tasks, since one may have been deleted or redacted."""
        self.items = self.listed = self.differences = self.disagreements = self.annotators = None

    def task_id(self, item: int) -> int:
        """The id under which users know an item."""
        return self.addresses[item].task if item in self.addresses else item


def fingerprint(project: Project, record: ProjectRecord) -> str:
    """A cheap fingerprint of the tasks, annotations and config, to tell a download is outdated."""
    headers = [
        TaskHeader.of(project.store.project(id)) for id in (project.id, *record.own_projects)
    ]
    rulings = Rulings.of(project)
    decided: list[object] = [rulings.settled, rulings.read_whole, rulings.differences]
    if target_recall := rulings.targets(record).recall:  # which adds spans
        decided.append(target_recall)
    return files.digest(record.xml, record.labels_version, headers, *decided)


def subject_of(project: Project, record: ProjectRecord, state: RoundState) -> str:
    """A fingerprint of the labels and the tagger, to tell whether figures are exactly theirs."""
    return files.digest(fingerprint(project, record), state.models[-1:], state.collapsed)
