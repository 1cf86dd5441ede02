"""The file in an export from which a threshold is chosen for a recall, and what we say of it."""

import math
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from pydantic import TypeAdapter

from nextspan.core import NextspanError, files
from nextspan.evaluation.intervals import FEWEST_SPANS
from nextspan.evaluation.recall import Recall, RecallEstimate, fewest_spans_for
from nextspan.evaluation.recall_evidence import FEWEST_DOCUMENTS, Losses
from nextspan.models.thresholds import CAUTIOUS, THRESHOLDS
from nextspan.settings import ProjectSettings

_NAME = "recall.json"


@dataclass(frozen=True)
class Thresholds:
    """What held-out labels tell of each threshold, for a corpus or for new texts."""

    estimate: RecallEstimate | None = None  # none while they are too few
    target: float | None = None  # the project's
    # Labels that had left the config, so that the tagger gives none of their spans.
    undecided_labels: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, folder: Path) -> "Thresholds":
        try:
            return TypeAdapter(cls).validate_python(files.read_json(folder / _NAME))
        except (FileNotFoundError, NotADirectoryError):
            return cls()
        except ValueError:
            raise NextspanError(f"{folder / _NAME} is damaged. Export the project again.") from None

    def write(self, folder: Path) -> None:
        files.write_json(folder / _NAME, asdict(self))

    def losing(self, losses: Losses) -> "Thresholds":
        """These thresholds for a fast tagger."""
        if not self.estimate:
            return self
        evidence = replace(self.estimate.evidence, losses=losses)
        return replace(self, estimate=replace(self.estimate, evidence=evidence))

    def for_target(self, target: float | None) -> float:
        """The probability from which words are added. It is infinite if none need be."""
        if not self.estimate:
            return CAUTIOUS if target else math.inf
        return float(THRESHOLDS[self.estimate.step_for(target)])


def as_target(recall: object) -> float:
    """A target recall in percent, as a user may write it."""
    try:
        if target := ProjectSettings().overridden(target_recall=recall).target_recall:
            return target
    except NextspanError:
        pass
    raise NextspanError(f"The recall should be a percentage below 100, such as 99, not {recall!r}.")


def in_words(recall: Recall) -> str:
    low = math.floor(10 * min(recall.low, 99.9)) / 10
    return (
        f"at least {low:.1f}% of the true spans are covered, with 95% confidence, and about "
        f"{recall.other_words_hidden:.1f}% of the other words"
    )


def shortfall(estimate: RecallEstimate | None, target: float) -> str:
    """Why a target is not confirmed, and how much more it needs."""
    if not estimate:
        return (
            f"The recall cannot be told yet, so {target:g} is not confirmed. A figure needs an "
            f"export with {FEWEST_SPANS} labelled spans in {FEWEST_DOCUMENTS} documents, all with "
            f"the config's labels. This target needs {fewest_spans_for(target):,} spans at least."
        )
    if needed := estimate.spans_needed(target):
        remedy = f"About {needed:,} more labelled spans could confirm it."
    else:
        remedy = "It is too far off to tell how many more labels it needs."
    rests_on_people = estimate.peoples.spans or min(estimate.evidence.noticed) < 1
    if rests_on_people and not estimate.evidence.is_audited:
        remedy += (
            " The limit allows for spans that people miss, and `nextspan audit` measures those."
        )
    return f"A recall of {target:g} is not confirmed. {remedy}"
