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
    spans = [found for _, found in _spans_in(result, page)]
    is_learned = len(spans) == len(result) and not any(each.misquoted for each in spans)
    if is_learned and not _within_others(spans):
        return []
    return [without_lost_words(each, page) for each in result]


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
    theirs = [each for each in map(page.renamed, theirs) if _is_in_config(each, page)]
    spans = _spans_in(theirs, page)
    rest = [each for each in theirs if not any(each is region for region, _ in spans)]
    rest = [each for each in rest if fact_type_of(each, page.config) not in learned]
    anchors = {str(each[key]) for each in rest for key in ("id", "from_id", "to_id") if key in each}
    inner = set() if nests else _within_others([found for _, found in spans])
    shown = [*(ours or Labels()).spans]
    ids = dict[Span, str]()
    kept = []
    meant = spellings(page.config.labels)
    for region, found in spans:
        labels = {*map(meant, found.labels)}
        layer = next((each.labels for each in page.config.layers if labels & {*each.labels}), ())
        rivals = [span for span in shown if span.label in layer]
        is_anchor = str(region.get("id")) in anchors
        if same := [span for span in rivals if span.offsets == found.offsets]:
            ids |= {same[0]: region["id"]} if is_anchor else {}
        elif layer and (ours is None or is_anchor or found.misquoted or found.offsets in inner):
            kept.append(region)
            shown = [span for span in shown if span not in rivals or not _clash(span, found, inner)]
    passed_on = {fact_type_of(each, page.config) for each in rest}
    facts = [fact for fact in (ours or Labels()).facts if fact.type not in passed_on]
    regions = page.regions(Labels(shown, facts=facts), ids)
    there = {str(each.get("id")) for each in (*regions, *kept)}
    lost = {str(region.get("id")) for region, _ in spans if "id" in region} - there
    hanging = (r for r in rest if not lost & {str(r.get(k)) for k in ("id", "from_id", "to_id")})
    return [*regions, *kept, *hanging]


def of_the_whole_task(theirs: Sequence[Json], page: TaskText) -> list[Json]:
    """The results that give no span away, for a task that is labelled unaided."""
    result = (each for each in map(page.renamed, theirs) if _is_in_config(each, page))
    return list(filter(is_of_the_whole_task, result))


def _spans_in(result: Sequence[Json], page: TaskText) -> list[tuple[Json, RegionSpan]]:
    ours = learned_regions(result, page)
    return [(region, found) for region in ours if (found := placed(region, page))]


def _is_in_config(region: Json, page: TaskText) -> bool:
    return region.get("type") == "relation" or region.get("from_name") in page.config.names


def _within_others(spans: Sequence[RegionSpan]) -> set[tuple[int, int]]:
    """The ranges that lie within another or around one, which a flat tagger cannot both give."""
    ranges = sorted({(s.start, s.end) for s in spans}, key=lambda r: (r[0], -r[1]))
    found = set()
    outer = (0, 0)
    for each in ranges:
        if each[1] <= outer[1]:
            found |= {outer, each}
        else:
            outer = each
    return found


def _clash(ours: Span, theirs: RegionSpan, nested: set[tuple[int, int]]) -> bool:
    """Whether our span is dropped for the other model's. A misplaced one never displaces ours."""
    is_theirs_too = ours.offsets in nested and theirs.offsets in nested
    return overlap(ours, theirs) and not is_theirs_too and not theirs.misquoted
