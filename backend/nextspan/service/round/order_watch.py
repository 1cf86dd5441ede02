"""Noticing that people's submits do not follow our order.

Label Studio does not tell how a task was opened. But one that it served in our order was in a
recent queue, or else at the front of the order when the last round ended.
"""

import heapq
from collections.abc import Mapping

from nextspan.service.store import RoundState, Task

_WATCHED = 5  # submits
# If more of the watched submits miss the queue, the order counts as ignored.
_MOST_MISSED = 3
_REMEMBERED = 120  # tasks of recent queues


def note_submits(state: RoundState, tasks: Mapping[int, Task], scores: Mapping[int, float]) -> None:
    """Note whether each new submit followed the order. `scores` are those of the last round."""
    firsts = [
        (task.annotations[0], task.id) for task in tasks.values() if len(task.annotations) == 1
    ]
    new = sorted(
        (annotation.updated, id)
        for annotation, id in firsts
        if annotation.id > state.newest_annotation
        and annotation.seconds
        and not annotation.imported
    )
    submitted = {id for _, id in new}
    waiting = (id for id in scores if id in submitted or not _is_done(tasks.get(id)))
    front = heapq.nsmallest(
        len(new) + max(len(state.queue), _WATCHED), waiting, key=scores.__getitem__
    )
    recent = [*dict.fromkeys([*state.queue, *state.open, *front, *state.recently_queued])]
    if recent:
        state.followed = [*state.followed, *(id in recent for _, id in new)][-_WATCHED:]
    state.recently_queued = recent[:_REMEMBERED]
    ids = (annotation.id for task in tasks.values() for annotation in task.annotations)
    state.newest_annotation = max(ids, default=0)


def is_order_ignored(state: RoundState) -> bool:
    return state.followed.count(False) > _MOST_MISSED


def _is_done(task: Task | None) -> bool:
    return not task or bool(task.annotations)
