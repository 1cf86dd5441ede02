"""From a round's ranking to what Label Studio holds: the queue, and the reserve behind it."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from nextspan import files
from nextspan.files import Json
from nextspan.labelstudio.client import LabelStudio
from nextspan.labelstudio.ordering import Ledger, Order
from nextspan.labelstudio.results import regions
from nextspan.learning import Round
from nextspan.service.project.folder import Project, State
from nextspan.service.project.material import Material, Ready
from nextspan.service.project.mirror import Task

_SHORTEST, _LONGEST = 5, 60
_ACTIVE = timedelta(minutes=10)
_WORTH_AN_IMPORT = 150  # tasks, while more are on their way from the encoder

# A ledger may come from a restored backup, so each process checks it once.
_checked: set[Path] = set()


def queue_length(tasks: Mapping[int, Task], material: Material, state: State) -> int:
    """Enough for everyone at work, and for what they took during the last round."""
    recent = [each for id in list(material.labelled)[:200] for each in tasks[id].annotations]
    times = [datetime.fromisoformat(each.updated) for each in recent]
    since = max(times) - _ACTIVE if times else None
    active = {a.annotator for a, time in zip(recent, times, strict=True) if since and time > since}
    taken = sum(id in material.labelled for id in state.queue)
    return min(max(_SHORTEST, 2 * len(active), len(active) + round(1.5 * taken)), _LONGEST)


class Publisher:
    """Writes nothing in a project whose order is not ours to set."""

    def __init__(self, project: Project, state: State, client: LabelStudio, record: Json):
        self.project, self.state = project, state
        self.path = project.folder / "ledger.json"
        self.order = Order(client, project.id, self._stored())
        self.disturbed = False  # whether our predictions are not as we left them
        ledger, title = self.order.ledger, state.connection.title
        agrees = (ledger.version, ledger.total) == (title, record["total_predictions_number"])
        if state.connection.orders and not (agrees and self.path in _checked):
            before = ledger.rows
            self.order.read(title)
            self.disturbed = before != ledger.rows
            self._save()
            _checked.add(self.path)
        state.notice(
            "others",
            state.connection.orders
            and ledger.others > 0
            and f"{ledger.others} predictions of other models are kept, but annotators now see "
            "nextspan's in their place.",
        )

    @contextlib.contextmanager
    def writing(self, ready: Ready, result: Round, material: Material) -> Iterator[None]:
        self.ready, self.result, self.material = ready, result, material
        self.ranking = [ready.ids[place] for place in result.ranking.tolist()]
        self.path.unlink(missing_ok=True)  # after a crash, Label Studio is asked what it holds
        yield
        self._save()

    def publish_queue(self, length: int, drawn: list[int]) -> list[int]:
        """Tasks drawn at random lead, and come without spans: people accept what they are shown."""
        if not self.state.connection.orders:
            return []
        chosen = [id for id in self.ranking[: min(length, self.result.useful)] if id not in drawn]
        self.order.lead_with([*drawn, *chosen], [[] for _ in drawn] + self._results(chosen))
        return [*drawn, *chosen]

    def tend_reserve(self, queue: list[int]) -> None:
        if not self.state.connection.orders:
            return
        useful = self.ranking[: self.result.useful]
        last = [*self.ranking[self.result.useful :], *self.material.last]
        if self.order.demote(set(last) - set(queue)):
            self.project.wake(force=True)
        # A window moves on and leaves ranked tasks behind it, which count as reserve too.
        waiting = self.order.ledger.rows.keys() - self.material.labelled.keys() - set(last)
        complete = self.material.whole_pool and len(self.ranking) == len(self.material.pool)
        unranked = len(useful) - len(waiting.intersection(useful))
        urgent = len(waiting) < 4 * len(queue) or self.state.encoded[0] == self.state.encoded[1]
        if self.order.is_low(waiting) and (urgent or unranked >= _WORTH_AN_IMPORT):
            self.order.top_up(queue, useful, last if complete else [], self._results)

    def _results(self, tasks: Sequence[int]) -> list[list[Json]]:
        tagger, config = self.result.tagger, self.state.config
        if tagger is None or self.state.settings.mode != "full":
            return [[] for _ in tasks]
        places = {id: place for place, id in enumerate(self.ready.ids)}
        encoded = [id for id in tasks if id in places]
        batch = self.ready.lesson.tasks.take(np.array([places[id] for id in encoded], np.int64))
        found = {
            id: regions(spans, document.text, config)
            for id, spans, document in zip(encoded, tagger.tag(batch), batch.documents, strict=True)
        }
        return [found.get(id, []) for id in tasks]

    def _stored(self) -> Ledger:
        stored = files.read_disposable(self.path)
        rows = {int(task): (row, score) for task, (row, score) in stored.pop("rows", {}).items()}
        return Ledger(**stored, rows=rows)

    def _save(self) -> None:
        files.write_json(self.path, vars(self.order.ledger))
