"""Texts that wait for the encoder, in slices that any worker may take between rounds."""

import random
from collections.abc import Iterator
from dataclasses import asdict
from itertools import chain, zip_longest
from pathlib import Path

from nextspan import files
from nextspan.model.cache import Cache
from nextspan.model.encoding import Encoding
from nextspan.service.project.folder import Project
from nextspan.service.project.material import Material, cache_of, shuffled
from nextspan.text.document import Document
from nextspan.text.slices import first_slice, in_slices

_SLICE_TOKENS = 1000
_NEW_LABEL_TOKENS = 2000  # what a round encodes itself before it trains, at most
_FEWEST_SLICES, _MOST_SLICES = 6, 64


def encode_first(material: Material, cache: Cache) -> None:
    """What a round cannot do without: the newest labels, and something to rank."""
    newest = (example.document for example in material.labelled.values())
    recent = first_slice(newest, _NEW_LABEL_TOKENS)
    cache.fill(recent)
    ready = (document for document in material.pool.values() if document in cache)
    if sum(map(len, first_slice(ready, _SLICE_TOKENS))) < _SLICE_TOKENS:
        cache.fill(first_slice(material.pool.values(), _SLICE_TOKENS))


def missing(material: Material, cache: Cache) -> list[Document]:
    """Labelled tasks and the pool in turns, each in seeded random order."""
    labelled = (material.labelled[id].document for id in sorted(material.labelled, key=shuffled))
    sides = [
        [each for each in side if each not in cache] for side in (labelled, material.pool.values())
    ]
    return [each for each in chain.from_iterable(zip_longest(*sides)) if each is not None]


def slices(project: Project) -> list[Path]:
    return sorted((project.folder / "backlog").glob("*.json"))


def refill(project: Project, documents: list[Document], encoding: Encoding, done: int) -> None:
    """Leave about as much work as is done already, so that the rounds in between are few."""
    count = min(max(done // _SLICE_TOKENS, _FEWEST_SLICES), _MOST_SLICES)
    # Texts of one length encode fastest together.
    by_length = sorted(first_slice(documents, count * _SLICE_TOKENS), key=len)
    groups = list(in_slices(by_length, _SLICE_TOKENS))
    random.Random(done).shuffle(groups)
    for number, group in enumerate(groups):
        content = {"encoding": asdict(encoding), "texts": [document.text for document in group]}
        files.write_json(project.folder / "backlog" / f"{number:02}.json", content)


def discard(project: Project) -> None:
    for path in slices(project):
        path.unlink(missing_ok=True)


def free_slices(project: Project) -> Iterator[str]:
    """The names of the slices that no worker holds."""
    return (path.stem for path in slices(project) if not project.is_busy(f"encode-{path.stem}"))


def encode_slice(project: Project, name: str, cache_dir: Path) -> None:
    path = project.folder / "backlog" / f"{name}.json"
    content = files.read_disposable(path)  # the next round lists a lost slice again
    if content and (cache := cache_of(project, cache_dir, Encoding(**content["encoding"]))):
        cache.fill(map(Document.from_text, content["texts"]))
    # Woken first, so that the project never looks idle between its last slice and the round.
    if slices(project) == [path]:
        project.wake()
    path.unlink(missing_ok=True)
    if not slices(project):
        project.wake()
