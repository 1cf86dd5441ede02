"""Documents, spans and labels, tag arithmetic and scores, and the plumbing that all else uses."""

from nextspan.core.alignment import aligned, trimmed
from nextspan.core.arrays import Array, join, look_up, offsets_of, ranges
from nextspan.core.chunks import first_chunk, in_chunks
from nextspan.core.document import Document, Item, wholes
from nextspan.core.facts import CONCEPTS, RELATIONS, Fact, FactType, Range
from nextspan.core.files import Json
from nextspan.core.labels import (
    Answer,
    Example,
    Labels,
    Layer,
    Predicted,
    Span,
    are_offsets,
    as_offsets,
    labels_in,
    overlap,
    spellings,
)
from nextspan.core.layers import in_use, known_tags, labels_of
from nextspan.core.scores import Counts, counts_by_label, overall
from nextspan.core.segmenter import DEFAULT_SEGMENTER, Segmenter
from nextspan.errors import NextspanError
