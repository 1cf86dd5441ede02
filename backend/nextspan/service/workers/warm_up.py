"""What an idle worker does at its start, so that the first round need not."""

import numpy as np

from nextspan.active import learning
from nextspan.core import Document, Example, Labels, Layer, Span, known_tags
from nextspan.models import Batch
from nextspan.settings import Settings


def warm_up(settings: Settings) -> None:
    """Load the encoder and the compiled code while nobody waits."""
    if encoding := settings.spec.encoding:
        documents, layer = [Document.from_text("A trial.")], Layer(("A",))
        batch = Batch.of(documents, encoding.vectors(documents))
        allowed, _ = known_tags([Example(documents[0], Labels([Span(2, 7, "A")]))], [layer])
        dataset = learning.Dataset(batch, [layer], np.arange(1), allowed, np.arange(0))
        learning.run_round(dataset, settings.overridden(strategy="RS"), seed=0, batch=1)
