"""How good the whole corpus would be if it were exported now, and how far the target is."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from nextspan.files import Json
from nextspan.model.tagger import Tagger
from nextspan.review.completion import Completion, decided
from nextspan.review.folds import Opinion
from nextspan.review.forecast import FEWEST_CHECKED, Check, Forecast, expected_errors, forecast
from nextspan.review.foresight import foresee
from nextspan.service.jobs.train import reads_alike
from nextspan.service.project import foreseen
from nextspan.service.project.folder import Project
from nextspan.service.project.journal import Journal
from nextspan.service.project.material import Material, Ready
from nextspan.service.project.sample import Sample
from nextspan.service.project.state import Link
from nextspan.text.scores import Counts
from nextspan.text.spans import trimmed

_FEWEST_TOKENS = 2000  # of a pool that is not all encoded yet
_MOST_HELD = 0.01  # of people's spans, with a label that the config lacks; these count as wrong


class Outlook(NamedTuple):
    pool: Forecast | None
    checked: int  # labelled tasks behind it
    drawn: int  # those of them that came at random, and were labelled unaided
    unlabelled: int


def outlook(
    project: Project,
    link: Link,
    material: Material,
    ready: Ready,
    tagger: Tagger | None,
    opinions: Mapping[int, Opinion],
) -> Outlook:
    """`opinions` are by place in the lesson. They stand in for tasks that we did not choose."""
    sample, labelled, lesson = Sample.of(project), material.exported, ready.lesson
    drawn = {*sample.unaided(material)}
    chosen = {*sample.ranked} - drawn
    crossed = {
        id: each.foresight for n, each in opinions.items() if (id := ready.ids[n]) not in chosen
    }
    found = crossed | foreseen.current(project, link.config, labelled)
    checks = [
        c for id, each in found.items() if (c := Check.of(each, labelled[id], drawn=id in drawn))
    ]
    rest = [
        t.text
        for id, t in Journal.of(project).tasks.items()
        if id not in labelled and t.text.strip()
    ]
    batch, pool = lesson.tasks.take(lesson.pool), None
    read = sum(len(document.text) for document in batch.documents)
    enough = len(lesson.pool) == len(material.pool) or len(batch.words) >= _FEWEST_TOKENS
    if tagger and read and enough and reads_alike(tagger, link):
        learned, scale = len(lesson.labelled), max(sum(map(len, rest)) / read, 1)
        pool = forecast(checks, foresee(tagger, batch, learned), learned, scale)
    return Outlook(pool, len(checks), sum(check.drawn for check in checks), len(rest))


def described(
    found: Outlook, completion: Completion, material: Material, target: float | None
) -> Json:
    """`f1`, `low` and `high` are missing while nothing can be said."""
    labelled, held = material.exported.values(), material.answers.held.total()
    spans = sum(len(trimmed(replace(each, spans=decided(each)))) for each in labelled)
    partial = sum(each.is_partial for each in labelled)
    about = {name: getattr(found, name) for name in ("checked", "drawn", "unlabelled")}
    about |= {"partial": partial, "target": target, "waits_for_rename": held > _MOST_HELD * spans}
    about["left_out"] = material.adjusted["too_long"] + material.adjusted["unreadable_file"]
    can_fill = len(completion.filled) == partial and len(completion.checks) >= FEWEST_CHECKED
    if about["waits_for_rename"] or (found.unlabelled and not found.pool) or not labelled:
        return about
    if partial and not can_fill:
        return about | {"checked": len(completion.checks)}
    if not found.unlabelled and not partial:
        return about | {"f1": 100, "low": 100, "high": 100, "remaining": 0}
    parts = [found.pool] if found.pool else []
    if partial:
        parts.append(expected_errors(completion.checks, [*completion.filled.values()]))
    both, people = reduce(Forecast.plus, parts), Counts(spans - held, spans, spans)
    f1, low, high, _ = both.corpus(people)
    tokens = sum(len(each.document) for each in labelled)
    remaining = target and min(both.remaining(target, people, tokens), found.unlabelled + partial)
    return about | {"f1": f1, "low": low, "high": high, "remaining": remaining}
