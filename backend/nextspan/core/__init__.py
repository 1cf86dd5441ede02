"""Documents, spans and labels, tag arithmetic and scores, and the plumbing that all else uses."""

from nextspan.core.arrays import Array
from nextspan.core.chunks import first_chunk, in_chunks
from nextspan.core.document import Document, Item
from nextspan.core.files import Json
from nextspan.core.labels import Answer, Example, Labels, Layer, Predicted, Range, Span
from nextspan.core.segmenter import DEFAULT_SEGMENTER, Segmenter
