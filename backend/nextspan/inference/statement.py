"""What is stated of a redaction: its recall, and the texts that are likeliest to leak."""

import heapq
import json
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nextspan.core import Array
from nextspan.evaluation.recall import Recall, RecallEstimate
from nextspan.inference import runs
from nextspan.inference.thresholds import Thresholds, in_words, shortfall

TEXTS = "redacted.jsonl"
STATEMENT = "statement.html"
_LISTED = 20  # documents that are likeliest to leak
_NAMED = 5  # of them in the terminal


class Redaction(NamedTuple):
    """What is stated of a redaction."""

    documents: int
    left_out: int
    target: float
    recall: Recall | None
    shortfall: str | None
    likeliest_to_leak: list[int]  # ids

    def in_words(self, out: Path) -> str:
        lines = [f"{out / TEXTS} has {self.documents:,} redacted texts."]
        if self.left_out:
            lines.append(f"{self.left_out:,} more were too long or unreadable, and are left out.")
        if self.recall:
            lines.append(f"In them, {in_words(self.recall)}.")
        if self.shortfall:
            lines.append(self.shortfall)
        if likeliest := ", ".join(map(str, self.likeliest_to_leak[:_NAMED])):
            lines.append(f"Read these first, as they are the likeliest to leak: {likeliest}.")
        lines.append(f"{out / STATEMENT} has the figures by label, and the method.")
        return "\n".join(lines)


def stated(
    thresholds: Thresholds,
    estimate: RecallEstimate | None,
    target: float,
    counts: Counter[str],
    risks: Path,
) -> Redaction:
    """What holds of the redacted texts. `estimate` is for these very texts."""
    recall = None
    leaks = np.array([1.0, 0.0])  # in the tagger's part and in people's
    if estimate and thresholds.estimate:
        step = thresholds.estimate.step_for(target)
        # A few short texts very likely have no leak at all, but no tagger has earned that claim.
        recall = estimate.at(step).no_surer_than(thresholds.estimate.at(step))
        # Repeats are hidden beyond what the estimate knows. They all count as other words.
        repeated = counts["repeated"] / max(counts["readable"] + counts["repeated"], 1)
        hidden = min(recall.other_words_hidden + 100 * repeated, 100)
        recall = replace(recall, other_words_hidden=hidden, target=target)
        leaks = np.array([np.mean(estimate.taggers(step).leaks), np.mean(estimate.peoples.leaks)])
    is_confirmed = recall and recall.low >= target
    return Redaction(
        documents=counts["documents"],
        left_out=counts[runs.ERRORS],
        target=target,
        recall=recall,
        shortfall=None if is_confirmed else _shortfall(thresholds.estimate, target),
        likeliest_to_leak=_likeliest_to_leak(risks, leaks),
    )


def _likeliest_to_leak(risks: Path, leaks: Array) -> list[int]:
    """The texts with the largest shares of the leaks in the tagger's part and in people's."""
    totals = sum((json.loads(line)[1:] for line in runs.lines_of(risks)), np.zeros(2))
    weights = leaks / np.maximum(totals, 1e-9)
    by_text = ((row[0], weights @ row[1:]) for row in map(json.loads, runs.lines_of(risks)))
    return [id for id, risk in heapq.nlargest(_LISTED, by_text, key=lambda pair: pair[1]) if risk]


def _shortfall(in_general: RecallEstimate | None, target: float) -> str:
    if in_general and in_general.for_target(target).low >= target:
        return (
            f"A recall of {target:g} is confirmed over many texts like the project's. These "
            "are too few, or too much harder, to confirm it for them alone."
        )
    return shortfall(in_general, target)
