"""The errors to expect where a passage's edge may have cut a span, such as a name with a full stop.

People mark only the piece that they see, so no second reading finds these. A long span's pieces are
joined again, and all that is in doubt there is whether two sentences were one span.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from nextspan.core import Example, Layer, trimmed
from nextspan.core.passages.joining import open_ends
from nextspan.evaluation.calibration import SAMPLES
from nextspan.evaluation.error_estimate import Errors

# The prior, as a Beta distribution, for the share of the spans that meet at an edge and are one.
_ONE_SPAN = 2, 1.2
_OF_A_CUT = np.array([1.7, 0.7])  # the wrong and the missed spans. One may be cut several times
_OF_A_LOOSE_END = np.array([1, 0.3])  # the same where the tagger has the other side
_PRIOR_ENDS = 10  # that are assumed not to go on, before any is seen
# The prior for the share of long spans that meet at a full stop, and are wrongly joined or parted.
_MISJUDGED = 2, 4
_OF_A_MISJUDGEMENT = np.array([1.4, 1.4])


class CutSpans(NamedTuple):
    meetings: int  # edges with a span of one label on both sides
    errors: Errors


def cut_spans(passages: Iterable[Example], long_labels: Collection[str] = ()) -> CutSpans:
    """Estimate the errors at the edges of labelled passages. A whole text has none."""
    # By document and token, the labels of the spans that reach an edge from the left, or the right.
    sides: tuple[dict[tuple[int, int], set[str]], ...] = ({}, {})
    long_layers = [Layer((label,), is_long=True, runs_on=True) for label in long_labels]
    long_ends = Counter[tuple[int, int, str]]()
    for passage in passages:
        document = passage.document
        if not len(document):
            continue
        for end in open_ends(document, passage.spans, long_layers) if long_layers else ():
            long_ends[id(document.whole), end.token, end.span.label] += end.has_full_stop
        spans = [span for span in trimmed(passage) if span.label not in long_labels]
        stop = document.first_token + len(document)
        if stop < len(document.whole):
            last = document.starts[-1]
            sides[0][id(document.whole), stop] = {s.label for s in spans if s.end > last}
        if document.first_token:
            edge = id(document.whole), document.first_token
            sides[1][edge] = {s.label for s in spans if s.start < document.ends[0]}
    left, right = sides
    shared = left.keys() & right.keys()
    meetings = sum(len(left[edge] & right[edge]) for edge in shared)
    seen_ends = sum(len(side[edge]) for side in sides for edge in shared)
    loose_ends = sum(len(side[edge]) for side in sides for edge in side.keys() - shared)

    rng = np.random.default_rng(5)
    is_one = rng.beta(*_ONE_SPAN, SAMPLES)
    goes_on = is_one * rng.beta(2 * meetings + 0.2, seen_ends - 2 * meetings + _PRIOR_ENDS, SAMPLES)
    errors = np.outer(_OF_A_CUT, rng.binomial(meetings, is_one))
    errors += np.outer(_OF_A_LOOSE_END, rng.binomial(loose_ends, goes_on))
    at_full_stops = sum(ends > 1 for ends in long_ends.values())
    misjudged = rng.binomial(at_full_stops, rng.beta(*_MISJUDGED, SAMPLES))
    errors += np.outer(_OF_A_MISJUDGEMENT, misjudged)
    return CutSpans(meetings + at_full_stops, Errors(0, *errors))
