"""What an idle worker does at its start, so that the first round need not."""

import contextlib

import numpy as np

from nextspan import learning
from nextspan.model.batch import Batch
from nextspan.model.vectors import Vectors
from nextspan.settings import Settings
from nextspan.text.document import Document
from nextspan.text.layers import known_tags
from nextspan.text.spans import Example, Layer, Span


def warm_up(settings: Settings) -> None:
    """Loads the encoder and the compiled code while nobody waits. A round reports any fault."""
    with contextlib.suppress(Exception):
        if encoding := settings.recipe.encoding:
            documents, layer = [Document.from_text("A trial.")], Layer(("A",))
            batch = Batch.of(documents, Vectors.of(encoding.load().encode(documents)))
            allowed, _ = known_tags([Example(documents[0], [Span(2, 7, "A")])], [layer])
            lesson = learning.Lesson(batch, [layer], np.arange(1), allowed, np.arange(0))
            learning.run_round(lesson, settings.overridden(strategy="RS"), seed=0, batch=1)
