"""Drawing items at random, and choosing those of them that can score a tagger."""

from collections.abc import Collection

from nextspan.service.data.project_data import ProjectData
from nextspan.service.store import Sample
from nextspan.service.store.sample import AskedDraws

_LEAST_TEST_SHARE = 0.2  # the bounds of the most that an export sets aside
_MOST_TEST_SHARE = 0.5


def advance(
    sample: Sample,
    data: ProjectData,
    *,
    share: float,
    queued: int,
    ranked: Collection[int],
    asked: AskedDraws,
) -> list[int]:
    """Account for what was served since the last round. Returns the draws that wait."""
    labelled = data.labelled.keys()
    # Tasks imported with their labels were not served, so no more count than a queue held.
    served = 1 if sample.counted is None else min(len(labelled) - sample.counted, queued)
    sample.counted = len(labelled)
    sample.ranked = sorted(labelled & {*sample.ranked, *ranked})
    sample.drawn = [id for id in sample.drawn if id in data.tasks]
    closed = labelled | {*data.last, *data.answers.unjudged}
    more = share * max(served, 0)
    if asked.time is not None and asked.time != sample.answered:
        more += max(asked.tasks - sample.wanted, 0)
        sample.answered = asked.time
        sample.wanted = max(sample.wanted, asked.tasks)
    shuffled = data.items.pool.shuffled(seed=len(sample.drawn)) if sample.is_due(more) else []
    waiting = sample.draw(shuffled, closed, more)
    sample.wanted = min(sample.wanted, len(waiting))
    if share or sample.wanted:
        return waiting
    sample.drawn = [id for id in sample.drawn if id in closed]
    return []


def unaided(sample: Sample, data: ProjectData) -> list[int]:
    """The draws that were labelled with no span on show. People accept what they are shown."""
    return [
        id
        for id in sample.drawn
        if id in data.given and not any(a.is_aided for a in data.answers.counted[id])
    ]


def test_split(sample: Sample, data: ProjectData, share: float) -> set[int]:
    """The first unaided draws that are fully labelled and have no copy among the other items.

    Only the first are taken, since late in a project the draws are half of the labels. An item is
    not taken if another of its document is among the rest.
    """
    labelled = data.exported
    room = int(len(labelled) * min(max(share, _LEAST_TEST_SHARE), _MOST_TEST_SHARE))
    drawn = [id for id in unaided(sample, data) if not labelled[id].labels.is_partial][:room]
    words = {id: tuple(example.document.words) for id, example in labelled.items()}
    other_texts = {words[id] for id in words.keys() - {*drawn}}
    test = {id for id in drawn if words[id] not in other_texts}
    trained_on = {data.tasks[id].item.document for id in labelled.keys() - test}
    return {id for id in test if data.tasks[id].item.document not in trained_on}
