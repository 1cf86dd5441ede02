"""Drawing items at random, and choosing those of them that can score a tagger."""

from collections.abc import Collection, Container, Sequence
from itertools import pairwise

from nextspan.core import Document
from nextspan.service.data.project_data import ProjectData
from nextspan.service.store import Sample
from nextspan.service.store.sample import AskedDraws

# The test split's share of the labelled items is capped at the random share, within these bounds.
_LEAST_TEST_SHARE = 0.2
_MOST_TEST_SHARE = 0.5

Sentence = tuple[str, ...]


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
    closed = labelled | {
        *data.last,
        *data.answers.skipped,
        *data.answers.unjudged,
        *data.items.finished,
    }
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
    not taken if most of its sentences, or another item of its document, are among the rest.
    """
    labelled = data.exported
    room = int(len(labelled) * min(max(share, _LEAST_TEST_SHARE), _MOST_TEST_SHARE))
    drawn = [id for id in unaided(sample, data) if not labelled[id].labels.is_partial][:room]
    sentences = {id: _sentences_of(example.document) for id, example in labelled.items()}
    test = set(drawn)
    while True:  # an item that leaves the test split is trained on, and may take others with it
        train = labelled.keys() - test
        documents = {data.tasks[id].item.document for id in train}
        known = {sentence for id in train for sentence in sentences[id]}
        leaked = {
            id
            for id in test
            if data.tasks[id].item.document in documents or _is_mostly_in(sentences[id], known)
        }
        if not leaked:
            return test
        test -= leaked


def _sentences_of(document: Document) -> list[Sentence]:
    edges = pairwise(document.sentences.tolist())
    return [tuple(document.words[first:stop]) for first, stop in edges]


def _is_mostly_in(sentences: Sequence[Sentence], known: Container[Sentence]) -> bool:
    shared = sum(len(sentence) for sentence in sentences if sentence in known)
    return 2 * shared > sum(map(len, sentences))
