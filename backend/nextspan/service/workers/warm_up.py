"""What an idle worker does at its start, so that the first round need not."""

import numpy as np

from nextspan.active import learning
from nextspan.core import Document, Example, Labels, Layer, Span, known_tags
from nextspan.core.languages import ENGLISH, identifier
from nextspan.models import Batch
from nextspan.service.store import ProjectRecord, Store
from nextspan.settings import Settings


def warm_up(settings: Settings) -> None:
    """Load the language identifier, the encoder and the compiled code while nobody waits."""
    identifier()
    is_named = bool(settings.encoder or settings.languages)
    settings = settings.overridden(languages=settings.languages or _likely_languages(settings))
    # The texts decide which encoder is needed, so none is downloaded on a guess.
    encoding = settings.spec.encoding
    if encoding and (is_named or encoding.is_downloaded):
        documents = [Document.from_text("A trial.")]
        layer = Layer(("A",))
        batch = Batch.of(documents, encoding.vectors(documents))
        allowed, _ = known_tags([Example(documents[0], Labels([Span(2, 7, "A")]))], [layer])
        dataset = learning.Dataset(batch, [layer], np.arange(1), allowed, np.arange(0))
        learning.run_round(dataset, settings.overridden(strategy="RS"), seed=0, batch=1)


def _likely_languages(settings: Settings) -> str:
    """Those of the project that was connected last."""
    records = [ProjectRecord.of(project) for project in Store(settings.data_dir).projects()]
    newest = max(records, key=lambda record: record.first_seen, default=None)
    return newest.languages if newest and newest.languages else ENGLISH
