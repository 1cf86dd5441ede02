"""A project's stored taggers: the last three, and the last sound one."""

import contextlib
import uuid
from collections.abc import Iterable, Sequence

from nextspan import files
from nextspan.files import Json
from nextspan.labelstudio.page import Page
from nextspan.labelstudio.passthrough import prefilled
from nextspan.model.batch import Batch
from nextspan.model.tagger import DamagedModelError, Tagger
from nextspan.service.project.folder import Project, names_in
from nextspan.service.project.material import cache_of
from nextspan.service.project.state import Progress
from nextspan.settings import Settings
from nextspan.text.document import Document
from nextspan.text.spans import Predicted

_KEPT = 3


def add(project: Project, progress: Progress, tagger: Tagger) -> list[str]:
    """Save the next round's tagger, and return the next list of models."""
    for name in {*names_in(project.models)} - {*progress.models, progress.sound.get("model")}:
        files.remove(project.models / name)
    name = f"{progress.round + 1:06}-{uuid.uuid4().hex[:6]}"
    tagger.save(project.models / name)
    return [*progress.models, name][-_KEPT:]


def newest(project: Project, names: Iterable[str]) -> Tagger | None:
    """The last of these that is whole."""
    for name in reversed([*names]):
        with contextlib.suppress(DamagedModelError):
            return Tagger.load(project.models / name)
    return None


def best(project: Project, progress: Progress) -> Tagger | None:
    """The newest, or after a collapse the last sound one."""
    return newest(
        project, [*progress.models, *[progress.sound.get("model", "")] * progress.collapsed]
    )


def stamp(project: Project, progress: Progress) -> list[int | None]:
    """Changes when the newest model's files do, and costs far less than loading them."""
    folders = (project.models / name for name in progress.models[-1:])
    return [files.stamp(folder / name) for folder in folders for name in sorted(names_in(folder))]


def predict(
    project: Project,
    settings: Settings,
    tagger: Tagger,
    texts: Sequence[tuple[Page, Predicted, Sequence[Json]]],
) -> list[list[Json]]:
    """Each text's result. It comes with other models' spans, and the results to pass on."""
    documents = [Document.from_text(page.text) for page, *_ in texts]
    cache = cache_of(project, settings, tagger.recipe.encoding)
    batch = Batch.of(documents, cache.vectors(documents) if cache else None)
    found = tagger.tag(batch.hearing(predicted for _, predicted, _ in texts))
    return [
        prefilled(page, spans, theirs, nests=tagger.nests)
        for spans, (page, _, theirs) in zip(found, texts, strict=True)
    ]
