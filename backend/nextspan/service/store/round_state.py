"""The outcome of a project's last round. Only the holder of the round's lock saves it."""

from dataclasses import dataclass, field

from nextspan.service.store.records import RecordWithNotices


@dataclass
class SoundTagger:
    """The tagger to fall back on if a later one collapses."""

    model: str  # its folder's name
    round: int
    learned: int  # tasks that it was trained on
    compared: int = 0  # tasks that the last tagger to be compared with it was trained on


@dataclass
class AuditProgress:
    items: int = 0
    read: int = 0
    waiting: int = 0  # the others were skipped


@dataclass
class RoundState(RecordWithNotices):
    key = "round"
    round: int = 0
    seconds: float = 0
    has_unread: bool = False  # whether tasks are still to be read from Label Studio
    # The time that reading gets in the next round. It is 0 if that round only learns.
    reading_seconds: float = 0
    signature: str = ""  # of everything that the published round depended on
    strategy: str = ""
    tasks: int = 0
    labelled: int = 0
    adjusted: dict[str, int] = field(default_factory=dict)
    asked: dict[str, str] = field(default_factory=dict)  # by job, a hash of its last inputs
    has_long_tasks: bool = False
    labels_without_examples: list[str] = field(default_factory=list)
    passages: dict[str, int | float] = field(default_factory=dict)  # as the status has them
    audit: AuditProgress = field(default_factory=AuditProgress)

    # Label Studio's order, as the ids of its tasks. Everything else is keyed by item.
    queue: list[int] = field(default_factory=list)
    open: list[int] = field(default_factory=list)  # tasks that a team has likely been served
    # The tasks in `queue` and `open` that were drawn at random.
    drawn: list[int] = field(default_factory=list)
    recently_queued: list[int] = field(default_factory=list)  # the latest first
    # For each recent submit, whether it followed our order.
    followed: list[bool] = field(default_factory=list)
    newest_annotation: int = 0  # its id

    encoded: tuple[int, int] = (0, 0)  # tokens done, and in all
    encoding: str = ""  # changes with the encoder, and when the project doubles
    identified: str = ""  # a fingerprint of the tasks when their languages were last identified
    retry_encoder: float = 0  # the time at which to retry an encoder that failed to load

    models: list[str] = field(default_factory=list)  # the newest last
    labels_version: str = ""  # `ProjectRecord.labels_version` when the newest tagger was trained
    learned: int = 0  # tasks that the newest was trained on
    tokens_seen: int = 0  # by the newest, those of the pool too
    teachers: dict[str, float] = field(default_factory=dict)  # its weights, the best one first
    is_tuned: bool = False  # whether the newest has a fine-tuned model beside it
    sound: SoundTagger | None = None
    collapse: str | None = None  # the warning, while the newest is far worse than the sound one

    @property
    def collapsed(self) -> bool:
        return self.collapse is not None

    @property
    def may_be_open(self) -> set[int]:
        """The tasks that may be on someone's screen. Label Studio does not tell which are."""
        return {*self.queue, *self.open, *self.recently_queued}
