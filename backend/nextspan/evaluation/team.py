"""Who is reliable and how each one errs, against the merged labels; and how far people agree."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
from scipy import sparse

from nextspan.core import Array, Example, Json, Span, offsets_of, overlap, trimmed
from nextspan.core.labels import Examples
from nextspan.core.scores import Counts, counts_by_label, overall
from nextspan.evaluation.intervals import interval
from nextspan.supervision.aggregation import FEWEST_TASKS, AggregatedLabels, as_marked

FEWEST_SPANS = 10  # for a person's or a pair's figures
_EXAMPLES = 3
_PAIRS = 20

Error = tuple[str, str, str]  # its kind, the merged label, and the person's


def annotators(examples: Examples, aggregated: Mapping[int, AggregatedLabels]) -> list[Json]:
    """A row for each source, the least reliable first."""
    tasks = Counter(answer.source for example in examples.values() for answer in example.answers)
    judged = _judged(examples, aggregated)
    rows = [{"source": who, "tasks": count, **judged.get(who, {})} for who, count in tasks.items()]
    rows.sort(key=lambda row: (row.get("f1", 101), -row["tasks"]))
    # The worst stands out if its interval lies below that of the middle one of the others.
    if len(judged) > 1 and rows[0]["high"] < rows[(len(judged) + 1) // 2]["low"]:
        rows[0]["stands_out"] = True
    return rows


def _judged(examples: Examples, aggregated: Mapping[int, AggregatedLabels]) -> dict[str, Json]:
    """Each annotator's scores with their 90% intervals, and their commonest error."""
    counts = defaultdict(list)
    errors = defaultdict[str, list[tuple[Error, int, str]]](list)
    unsure = defaultdict[str, float](float)
    has_taggers = len({examples[task].document.key for task in aggregated}) >= FEWEST_TASKS
    for task, aggregate in aggregated.items():
        document = (example := examples[task]).document
        truth = trimmed(example.with_spans(as_marked(example, aggregate.labels.spans)))
        # With no tagger's vote, it takes a third answer or a ground truth to tell who is right.
        can_tell = len(example.answers) > 2 or any(answer.is_truth for answer in example.answers)
        if not can_tell and not has_taggers:
            continue
        for answer in (answer for answer in examples[task].answers if not answer.is_truth):
            known = [span for span in truth if span.label not in answer.labels.unseen_labels]
            spans = trimmed(answer.on(document))
            counts[answer.source].append(overall(counts_by_label([known], [spans], example.layers)))
            unsure[answer.source] += aggregate.errors
            errors[answer.source] += (
                (error, task, document.text[span.start : span.end])
                for error, span in _errors(known, spans)
            )
    return {
        source: _scores(np.array(of_source), unsure[source]) | {"error": _commonest(errors[source])}
        for source, of_source in counts.items()
        if max(np.sum(of_source, axis=0)) >= FEWEST_SPANS
    }


def agreement(examples: Examples) -> Json:
    """Where tasks overlap: the F1 of one person's spans against another's, by pair and by label."""
    shared = [
        ({a.source: trimmed(a.on(example.document)) for a in example.answers}, example.layers)
        for example in examples.values()
        if len(example.answers) > 1
    ]
    by_label = defaultdict[str, Array](lambda: np.zeros(3))
    for answers, _ in shared:  # counted by span, since a crowd's pairs are too many
        for span, users in Counter(s.key for spans in answers.values() for s in {*spans}).items():
            by_label[span[2]] += np.array([users - 1, *[len(answers) - 1] * 2]) * users / 2
    pairs = []
    for one, other in _commonest_pairs([answers.keys() for answers, _ in shared]):
        counts = [
            overall(counts_by_label([by_source[one]], [by_source[other]], layers))
            for by_source, layers in shared
            if one in by_source and other in by_source
        ]
        f1 = _f1(Counts(*np.sum(counts, axis=0).tolist()))
        pairs.append({"who": (one, other), "tasks": len(counts), "f1": f1})
    return {
        "overlapping": len(shared),
        "disagreeing": sum(map(disagree, examples.values())),
        "pairs": pairs,
        "labels": [
            {"label": n, "f1": _f1(Counts(*by_label[n].tolist()))} for n in sorted(by_label)
        ],
    }


def _commonest_pairs(groups: Sequence[Collection[str]]) -> list[tuple[str, str]]:
    """The pairs of people who are together in the most groups."""
    people, columns = np.unique([who for group in groups for who in group], return_inverse=True)
    parts = np.ones(len(columns)), columns, offsets_of(map(len, groups))
    members = sparse.csr_matrix(parts, shape=(len(groups), len(people)))
    together = sparse.triu(members.T @ members, 1).tocoo()
    best = np.lexsort((together.col, together.row, -together.data))[:_PAIRS]
    return [(str(people[together.row[n]]), str(people[together.col[n]])) for n in best]


def disagree(example: Example) -> bool:
    answers = example.answers if len(example.answers) > 1 else ()
    return len({frozenset(trimmed(answer.on(example.document))) for answer in answers}) > 1


def _f1(counts: Counts) -> float | None:
    return counts.f1 if max(counts) >= FEWEST_SPANS else None


def _scores(counts: Array, unsure: float) -> Json:
    """One person's scores, with intervals widened by the `unsure` errors in the merged labels."""
    whole = Counts(*counts.sum(axis=0).tolist())
    right, marked, wanted = counts.T
    # With equal numbers on both sides, an F1 is a plain share.
    share = min(unsure / max(whole.gold, 1), 1)
    precision, recall = (
        (low * (1 - share), high + (100 - high) * share / 2)
        for low, high in (interval(np.column_stack([right, n, n])) for n in (marked, wanted))
    )
    low, high = interval(counts)
    return {
        "f1": whole.f1,
        "low": low,
        "high": high,
        "precision": [whole.precision, *precision],
        "recall": [whole.recall, *recall],
    }


def _errors(truth: Sequence[Span], marked: Sequence[Span]) -> Iterator[tuple[Error, Span]]:
    extra = [span for span in marked if span not in truth]
    for span in (span for span in truth if span not in marked):
        near = [other for other in extra if overlap(other, span)]
        if not near:
            yield ("missed", span.label, ""), span
        elif near[0].label != span.label:
            yield ("mislabelled", span.label, near[0].label), span
        else:
            yield ("edges", span.label, ""), near[0]
    for span in extra:
        if not any(overlap(true_span, span) for true_span in truth):
            yield ("invented", "", span.label), span


def _commonest(errors: Sequence[tuple[Error, int, str]]) -> Json | None:
    for error, count in Counter(error for error, *_ in errors).most_common(1):
        shown = [(task, text[:80]) for kind, task, text in errors if kind == error][:_EXAMPLES]
        return dict(zip(("kind", "merged", "given"), error, strict=True)) | {
            "count": count,
            "examples": shown,
        }
    return None
