"""Other models' predictions, as votes on each token. `supervision` finds their weights."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nextspan.core import Array, Labels, Layer, join, offsets_of, ranges, spellings, tags
from nextspan.models.batch import Batch

SILENT = -1
# A teacher's weight is capped at this on tasks that a better teacher has predicted.
_SECOND_VOICE = 0.35


class Teacher(NamedTuple):
    version: str
    weight: float  # 0 once it has stopped counting
    # Its tags x true tags: the evidence that each of its tags gives for each true one.
    table: Sequence[Sequence[float]]
    labels: Sequence[str] = ()  # of the layer's, those that it gives


def vote(teachers: Sequence[Teacher], batch: Batch, layer: Layer, emissions: Array) -> None:
    """Add the teachers' votes to the emissions. The best teacher comes first."""
    has_vote = np.zeros(len(emissions), bool)
    for version, weight, table, _ in teachers:
        if weight and batch.predicted:
            teachers_tags = said(batch, version, layer)
            voted = np.flatnonzero(teachers_tags != SILENT)
            weights = np.where(has_vote[voted], min(weight, _SECOND_VOICE), weight)
            votes = np.array(table)[teachers_tags[voted]]
            unasked = unasked_tags(batch, version, layer)
            if unasked is not None:
                is_open = unasked[voted] & (teachers_tags[voted] == tags.OUTSIDE)[:, None]
                votes = np.where(is_open, votes[:, [tags.OUTSIDE]], votes)
            emissions[voted] += weights[:, None] * votes
            has_vote[voted] = True


def unasked_tags(batch: Batch, version: str, layer: Layer) -> Array | None:
    """A tokens x tags mask of the labels that came after a model's answer; `None` if none did."""
    unseen = [
        by_version[version].unseen_labels if version in by_version else ()
        for by_version in batch.predicted
    ]
    if not any(unseen):
        return None
    by_class = np.array([[False, *(label in later for label in layer.labels)] for later in unseen])
    by_tag = by_class[:, tags.classes(np.arange(tags.count(len(layer.labels))))]
    return np.repeat(by_tag, batch.lengths, axis=0)


def said(batch: Batch, version: str, layer: Layer) -> Array:
    """The tag that a model gave each token; `SILENT` off its tasks, and under an unknown label.

    Spans are widened to whole tokens. Of those that overlap, the first and longest counts.
    """
    predicted = batch.predicted or [{}] * len(batch)
    teachers_tags = np.repeat(
        [tags.OUTSIDE if version in p else SILENT for p in predicted], batch.lengths
    )
    sizes = [len(document.text) + 1 for document in batch.documents]
    bases = offsets_of(sizes)
    meant = spellings(layer.labels)
    numbers = {label: number for number, label in enumerate(layer.labels)}
    listed = [
        (base + span.start, base + span.end, numbers.get(meant(span.label) or "", SILENT))
        for by_version, base, size in zip(predicted, bases.tolist(), sizes, strict=False)
        for span in by_version.get(version, Labels()).spans
        if 0 <= span.start < span.end < size
    ]
    if not listed:
        return teachers_tags.astype(np.int64)
    shift = np.repeat(bases[:-1], batch.lengths)
    (start, end, label) = np.array(listed).T
    first: Array = (join(document.ends for document in batch.documents) + shift).searchsorted(
        start, "right"
    )
    stop: Array = (join(document.starts for document in batch.documents) + shift).searchsorted(end)
    unknown = (first < stop) & (label == SILENT)
    teachers_tags[ranges(first[unknown], (stop - first)[unknown])] = SILENT
    order = np.lexsort((-stop, first))
    order = order[((first < stop) & ~unknown)[order]]
    for depth in range(layer.depth + 1):
        begins = first[order]
        ends = stop[order]
        leads = begins >= np.maximum.accumulate(np.append(0, ends))[:-1]
        holds = (ends[1:] <= ends[:-1]) & (np.diff(ends - begins) < 0)
        order = order[leads if depth == layer.depth else ~(leads & np.append(holds, False))]
    lengths = (stop - first)[order]
    teachers_tags[ranges(first[order], lengths)] = np.repeat(tags.inside(label[order]), lengths)
    firsts = np.append(first[order], batch.breaks(layer)[:-1])
    firsts = firsts[firsts < len(teachers_tags)]
    firsts = firsts[teachers_tags[firsts] > tags.OUTSIDE]
    teachers_tags[firsts] = tags.begin(tags.classes(teachers_tags[firsts]) - 1)
    return teachers_tags
