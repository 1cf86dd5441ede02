"""What another model pre-filled and we do not learn: it goes into our prediction unchanged.

Label Studio shows one prediction, so without this, annotators would see less for our being
connected: no relations, no choices, no spans of other tags, and no spans within spans.
"""

from collections.abc import Collection, Sequence

from nextspan.core import Json, Labels, Span, overlap, spellings
from nextspan.labelstudio.results.annotations import (
    is_of_the_whole_task,
    learned_regions,
    listed,
    placed,
    version_of,
    without_lost_words,
)
from nextspan.labelstudio.results.fact_results import fact_type_of
from nextspan.labelstudio.results.task_text import RegionSpan, TaskText


def shown_before(theirs: Sequence[Json], version: str | None) -> Json | None:
    """The other model's prediction that annotators would see on a task without us."""
    newest_first = theirs[::-1]
    return next(iter([p for p in newest_first if version_of(p) == version] or newest_first), None)


def to_pass_on(prediction: Json, page: TaskText) -> list[Json]:
    """The results to keep of another model's prediction: none if all are spans that we learn."""
    result = listed(prediction.get("result"))
    spans = [region_span for _, region_span in _spans_in(result, page)]
    is_learned = len(spans) == len(result) and not any(span.misquoted for span in spans)
    if is_learned and not _within_others(spans):
        return []
    return [without_lost_words(region, page) for region in result]


def prefilled(
    page: TaskText,
    ours: Labels | None,
    theirs: Sequence[Json],
    *,
    nests: bool = False,
    learned: Collection[str] = (),
) -> list[Json]:
    """Our prediction's result: our spans, and what we do not learn of another model's result.

    Its spans stay too where an attribute or a relation hangs on them, and all stay if we have no
    tagger (`ours` is `None`). `nests` says whether the tagger has learned spans within spans,
    and `learned` which types of fact.
    """
    theirs = [entry for entry in map(page.renamed, theirs) if _is_in_config(entry, page)]
    spans = _spans_in(theirs, page)
    rest = [entry for entry in theirs if not any(entry is region for region, _ in spans)]
    rest = [entry for entry in rest if fact_type_of(entry, page.config) not in learned]
    anchors = {
        str(entry[key]) for entry in rest for key in ("id", "from_id", "to_id") if key in entry
    }
    inner = set() if nests else _within_others([region_span for _, region_span in spans])
    shown = [*(ours or Labels()).spans]
    ids = dict[Span, str]()
    kept = []
    meant = spellings(page.config.labels)
    for region, their_span in spans:
        labels = {*map(meant, their_span.labels)}
        layer = next((layer.labels for layer in page.config.layers if labels & {*layer.labels}), ())
        rivals = [span for span in shown if span.label in layer]
        is_anchor = str(region.get("id")) in anchors
        if same := [span for span in rivals if span.offsets == their_span.offsets]:
            ids |= {same[0]: region["id"]} if is_anchor else {}
        elif layer and (
            ours is None or is_anchor or their_span.misquoted or their_span.offsets in inner
        ):
            kept.append(region)
            shown = [
                span for span in shown if span not in rivals or not _clash(span, their_span, inner)
            ]
    passed_on = {fact_type_of(entry, page.config) for entry in rest}
    facts = [fact for fact in (ours or Labels()).facts if fact.type not in passed_on]
    regions = page.regions(Labels(shown, facts=facts), ids)
    there = {str(entry.get("id")) for entry in (*regions, *kept)}
    lost = {str(region.get("id")) for region, _ in spans if "id" in region} - there
    hanging = (r for r in rest if not lost & {str(r.get(k)) for k in ("id", "from_id", "to_id")})
    return [*regions, *kept, *hanging]


def of_the_whole_task(theirs: Sequence[Json], page: TaskText) -> list[Json]:
    """The results that give no span away, for a task that is labelled unaided."""
    result = (entry for entry in map(page.renamed, theirs) if _is_in_config(entry, page))
    return list(filter(is_of_the_whole_task, result))


def _spans_in(result: Sequence[Json], page: TaskText) -> list[tuple[Json, RegionSpan]]:
    ours = learned_regions(result, page)
    return [(region, region_span) for region in ours if (region_span := placed(region, page))]


def _is_in_config(region: Json, page: TaskText) -> bool:
    return region.get("type") == "relation" or region.get("from_name") in page.config.names


def _within_others(spans: Sequence[RegionSpan]) -> set[tuple[int, int]]:
    """The ranges that lie within another or around one, which a flat tagger cannot both give."""
    ranges = sorted({(s.start, s.end) for s in spans}, key=lambda r: (r[0], -r[1]))
    inner = set()
    outer = (0, 0)
    for offsets in ranges:
        if offsets[1] <= outer[1]:
            inner |= {outer, offsets}
        else:
            outer = offsets
    return inner


def _clash(ours: Span, theirs: RegionSpan, nested: set[tuple[int, int]]) -> bool:
    """Whether our span is dropped for the other model's. A misplaced one never displaces ours."""
    is_theirs_too = ours.offsets in nested and theirs.offsets in nested
    return overlap(ours, theirs) and not is_theirs_too and not theirs.misquoted
