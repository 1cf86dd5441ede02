"""How good the whole corpus would be if it were exported now, and how far the target is."""

from collections.abc import Mapping
from typing import NamedTuple

from nextspan.files import Json
from nextspan.model.tagger import Tagger
from nextspan.review.folds import Opinion
from nextspan.review.forecast import Check, Forecast, forecast
from nextspan.review.foresight import foresee
from nextspan.service.jobs.train import reads_alike
from nextspan.service.project import foreseen
from nextspan.service.project.folder import Project
from nextspan.service.project.journal import Journal
from nextspan.service.project.material import Material, Ready
from nextspan.service.project.sample import Sample
from nextspan.service.project.state import Link
from nextspan.text.spans import aligned

_FEWEST_TOKENS = 2000  # of a pool that is not all encoded yet


class Outlook(NamedTuple):
    pool: Forecast | None
    checked: int  # labelled tasks behind it
    drawn: int  # those of them that came at random
    unlabelled: int


def outlook(
    project: Project,
    material: Material,
    ready: Ready,
    tagger: Tagger | None,
    opinions: Mapping[int, Opinion],
) -> Outlook:
    """`opinions` are by place in the lesson. They stand in for tasks that we did not choose."""
    sample, labelled, lesson = Sample.of(project), material.exported, ready.lesson
    chosen, drawn = {*sample.ranked} - {*sample.drawn}, {*sample.drawn}
    crossed = {
        id: each.foresight for n, each in opinions.items() if (id := ready.ids[n]) not in chosen
    }
    found = crossed | foreseen.current(project, labelled)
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
    if tagger and read and enough and reads_alike(tagger, Link.of(project)):
        learned, scale = len(lesson.labelled), max(sum(map(len, rest)) / read, 1)
        pool = forecast(checks, foresee(tagger, batch, learned), learned, scale)
    return Outlook(pool, len(checks), sum(check.drawn for check in checks), len(rest))


def described(found: Outlook, material: Material, target: float | None) -> Json:
    """`f1`, `low` and `high` are missing while nothing can be said."""
    labelled = material.exported.values()
    spans, tokens = sum(len(aligned(e)) for e in labelled), sum(len(e.document) for e in labelled)
    about = {name: getattr(found, name) for name in ("checked", "drawn", "unlabelled")}
    if not found.unlabelled and labelled:
        return about | {"f1": 100, "low": 100, "high": 100, "target": target, "remaining": 0}
    if not found.pool:
        return about | {"target": target}
    f1, low, high, _ = found.pool.corpus(spans)
    remaining = target and min(found.pool.remaining(target, spans, tokens), found.unlabelled)
    return about | {"f1": f1, "low": low, "high": high, "target": target, "remaining": remaining}
