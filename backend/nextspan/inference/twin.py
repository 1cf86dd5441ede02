"""An export's tagger trained anew without its random tasks, so that those can score it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from nextspan.active import learning
from nextspan.core import Document, Example, known_tags
from nextspan.evaluation.intervals import FEWEST_SPANS, FEWEST_TASKS
from nextspan.models import Batch, Tagger
from nextspan.settings import Method

Reader = Callable[[list[Document]], Batch]


def twin_of(
    tagger: Tagger,
    labelled: Sequence[Example],
    held_out: Sequence[Example],
    pool: Sequence[Document],
    encoded: Reader,
) -> Tagger | None:
    """Train on `labelled`, with no fine-tuned model; `None` if too few are held out to score it."""
    if len(held_out) < FEWEST_TASKS or sum(len(e.spans) for e in held_out) < FEWEST_SPANS:
        return None
    batch = encoded([*(example.document for example in labelled), *pool])
    places = np.arange(len(batch))
    dataset = learning.Dataset(
        tasks=batch,
        layers=tagger.layers,
        labelled=places[: len(labelled)],
        allowed=known_tags(labelled, tagger.layers)[0],
        pool=places[len(labelled) :],
        spans=dict(enumerate(example.spans for example in labelled)),
    )
    encoding = tagger.spec.encoding
    encoder = encoding.encoder if encoding else None
    method = Method(tagger=tagger.spec.name, encoder=encoder, strategy="RS")
    twin = learning.run_round(dataset, method, seed=0, batch=1).tagger
    return twin and replace(twin, spec=tagger.spec, facts=tagger.facts)
