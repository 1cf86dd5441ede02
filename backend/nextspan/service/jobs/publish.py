"""From a round's ranking to what Label Studio holds: the queue, and the reserve behind it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property, partial
from itertools import islice

import numpy as np

from nextspan import files
from nextspan.errors import NextspanError, suggestion
from nextspan.files import Json
from nextspan.labelstudio.client import client_for
from nextspan.labelstudio.ledger import Ledger
from nextspan.labelstudio.ordering import Order, is_low
from nextspan.labelstudio.passthrough import of_the_whole_task, prefilled
from nextspan.labelstudio.predictions import Predictions
from nextspan.learning import Round
from nextspan.model.tagger import Tagger
from nextspan.service.project import agenda
from nextspan.service.project.folder import Project
from nextspan.service.project.journal import Task
from nextspan.service.project.material import Material, Ready
from nextspan.service.project.sample import Sample
from nextspan.service.project.state import Link, Progress
from nextspan.settings import Settings
from nextspan.text.spans import Span, spellings

_SHORTEST, _LONGEST = 5, 60
_MANY_MISPLACED = 0.2  # for each of a model's spans that can be used
_ACTIVE = timedelta(minutes=10)
_WORTH_AN_IMPORT = 150  # tasks, while more are on their way from the encoder
# An import has Label Studio count every task again: for over a minute, with 100,000 of them.
_MOST_IMPORTED_INTO = 20_000
_LEAST_RESERVE, _ADDED_SINGLY = 2 * _LONGEST, 10  # rows at once, and then in each round


def predictions_of(project: Project, settings: Settings, ledger: Ledger) -> Predictions:
    """A writer of predictions that raises `ImportUnderWayError` while imports are arriving."""
    before_write = partial(agenda.check_no_import, project.store)
    return Predictions(client_for(settings), project.id, ledger, before_write)


def queue_length(tasks: Mapping[int, Task], material: Material, progress: Progress) -> int:
    """Enough for everyone at work, and for what they took during the last round."""
    recent = [each for id in list(material.labelled)[:200] for each in tasks[id].annotations]
    times = [datetime.fromisoformat(each.updated) for each in recent]
    since = max(times) - _ACTIVE if times else None
    active = {a.annotator for a, time in zip(recent, times, strict=True) if since and time > since}
    taken = sum(id in material.labelled for id in progress.queue)
    return min(max(_SHORTEST, 2 * len(active), len(active) + round(1.5 * taken)), _LONGEST)


def check_version(link: Link, ledger: Ledger) -> None:
    if link.connection.orders and ledger.shared:
        raise NextspanError(
            f"Another model's predictions have the version {link.connection.title!r}, which is "
            "this backend's name. Rename the backend under Settings > Model."
        )


def hidden_predictions(link: Link, versions: Mapping[str, int]) -> str | None:
    """`versions` counts each other model's tasks."""
    others = sum(count for name, count in versions.items() if not link.settings.learns_from(name))
    if not others or not link.settings.able.writes:
        return None
    return (
        f"{others} predictions of other models are kept, but neither learned from nor shown, "
        f"because `teachers` is {link.settings.teachers!r}."
    )


def unknown_labels(link: Link, material: Material) -> str | None:
    labels, learns_from = link.config.labels, link.settings.learns_from
    given = Counter(
        (version, span.label)
        for own in material.predicted.values()
        for version, spans in own.items()
        for span in spans
    )
    meant = spellings(labels)
    for (version, label), count in given.most_common():
        if label and not meant(label) and learns_from(version):
            return (
                f"The model {version!r} gives {label!r} to {count:,} spans. The config has no such "
                f"label, so they are neither shown nor learned.{suggestion(label, labels)}"
            )
    return None


def misquoting_teacher(link: Link, material: Material) -> str | None:
    """A warning, if many of a model's spans have offsets that are far from the words it quotes."""
    given = Counter(
        (version, bool(span.label))
        for own in material.predicted.values()
        for version, spans in own.items()
        for span in spans
    )
    for version in sorted({version for version, _ in given if link.settings.learns_from(version)}):
        if given[version, False] > _MANY_MISPLACED * given[version, True]:
            return (
                f"Many spans of the model {version!r} have no label, or offsets far from the text "
                "that they quote. They are not learned. Offsets count characters from 0, and the "
                "end is not included."
            )
    return None


@dataclass
class Publisher:
    """Writes nothing in a project whose order is not ours to set."""

    project: Project
    link: Link
    progress: Progress
    predictions: Predictions
    project_size: int  # its tasks, read or not
    tasks: Mapping[int, Task]
    material: Material
    ready: Ready
    result: Round
    tagger: Tagger | None  # the round's, or after a collapse the last sound one

    def publish_queue(self, length: int) -> None:
        """Tasks drawn at random lead, and come without spans: people accept what they are shown."""
        progress, sample = self.progress, Sample.of(self.project)
        queued, progress.queue, progress.drawn = len(progress.queue), [], []
        if self.link.connection.orders:
            share, ranked = self.link.settings.random_share, self._order.scores
            asked = files.read_disposable(self.project.asked_draws)
            drawn = sample.advance(
                self.tasks, self.material, share=share, queued=queued, ranked=ranked, asked=asked
            )
            sample.save(self.project)
            chosen = [id for id in self._useful[:length] if id not in drawn]
            results = self._results(chosen)
            queue = {id: self._unaided(id) for id in drawn} | {
                id: results.get(id, []) for id in chosen
            }
            self._order.lead_with(queue, progress.round)
            progress.queue, progress.drawn = list(queue), drawn
        for name, warning in self.material.answers.warnings(sample.drawn).items():
            progress.notice(name, warning)

    def tend_reserve(self) -> bool:
        """Returns whether it has left some of that to the next round."""
        if not self.link.connection.orders:
            return False
        material, queue, useful = self.material, self.progress.queue, self._useful
        last = [*self._servable(self.result.ranking[self.result.useful :].tolist()), *material.last]
        if self._order.demote(set(last) - set(queue)):
            agenda.ask(self.project, force=True)
        # A window moves on and leaves ranked tasks behind it, which count as reserve too.
        closed = {*material.labelled, *material.answers.unjudged, *last}
        waiting = self._order.scores.keys() - closed
        complete = material.whole_pool and len(self.result.ranking) == len(material.pool)
        unranked = len(useful) - len(waiting.intersection(useful))
        done, total = self.progress.encoded
        wanted = len(waiting) < 4 * len(queue) or done == total or unranked >= _WORTH_AN_IMPORT
        scores = self._order.reserve(queue, useful, last * complete) if is_low(len(waiting)) else {}
        if self.project_size > _MOST_IMPORTED_INTO:
            more = _ADDED_SINGLY * (self.progress.reading is None)  # a backlog is read first
            some = dict(islice(scores.items(), max(_LEAST_RESERVE - len(waiting), more)))
            self._order.add_singly(some, self._results(some), self.progress.round)
            return len(some) < len(scores)
        if scores and wanted:
            self._order.top_up(scores, self._results(scores), self.progress.round)
        return False

    @cached_property
    def _order(self) -> Order:
        return Order(self.predictions, self.link.connection.title)

    @cached_property
    def _useful(self) -> list[int]:
        return self._servable(self.result.ranking[: self.result.useful].tolist())

    def _servable(self, places: Iterable[int]) -> list[int]:
        closed = set(self.material.answers.unjudged)
        return [id for place in places if (id := self.ready.ids[place]) not in closed]

    def _results(self, tasks: Iterable[int]) -> dict[int, list[Json]]:
        """Of those tasks that can be tagged now."""
        tagger, config, settings = self.tagger, self.link.config, self.link.settings
        if not settings.able.prefills:
            return {}
        places = {id: place for place, id in enumerate(self.ready.ids)}
        encoded = [id for id in tasks if id in places]
        batch = self.ready.lesson.tasks.take(np.array([places[id] for id in encoded], np.int64))
        found: Sequence[list[Span] | None] = tagger.tag(batch) if tagger else [None] * len(batch)
        nests = bool(tagger and tagger.nests)
        return {
            task.id: prefilled(task.page(config), spans, task.shown_too(settings), nests=nests)
            for task, spans in zip(map(self.tasks.__getitem__, encoded), found, strict=True)
        }

    def _unaided(self, id: int) -> list[Json]:
        task = self.tasks[id]
        return of_the_whole_task(task.shown_too(self.link.settings), task.page(self.link.config))
