"""Encoding: a round does what it needs, and leaves slices that any worker may take."""

import random
import time
from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import chain, zip_longest

from nextspan import files
from nextspan.model.cache import Cache, evict
from nextspan.model.encoding import Encoding
from nextspan.service.project import agenda
from nextspan.service.project.folder import Project
from nextspan.service.project.material import Material, cache_of, in_turn
from nextspan.service.project.state import Link, Progress
from nextspan.settings import Settings
from nextspan.text.document import Document
from nextspan.text.slices import first_slice, in_slices

_SLICE_TOKENS = 1000
_NEW_LABEL_TOKENS = 2000  # what a round encodes itself before it trains, at most
_FEW_TOKENS = 250  # the same, while the encoder has a backlog
_BUSY_SECONDS = 2
_ENOUGH_POOL = 20_000  # tokens
_FEWEST_SLICES, _MOST_SLICES = 6, 64
_UNFAMILIAR = 0.5  # the share of letters that an encoder may fail to know before we say so


def prepare(
    project: Project, link: Link, progress: Progress, material: Material, settings: Settings
) -> Cache | None:
    """A round's part."""
    if not (cache := cache_of(project, settings, link.settings.recipe.encoding)):
        discard(project)
        progress.encoded = 0, 0
        progress.notice("script", None)
        progress.notice("cache", None)
        return None
    encoding = cache.encoding
    documents = [*material.pool.values(), *(each.document for each in material.labelled.values())]
    _encode_first(material, cache, _FEW_TOKENS if project.slices() else _NEW_LABEL_TOKENS)
    missing = _missing(material, cache)
    total = sum(map(len, documents))
    progress.encoded = total - sum(map(len, missing)), total
    if progress.encoding != (key := files.digest(encoding.key(), len(documents).bit_length())):
        progress.encoding = key
        discard(project)
        progress.notice(
            "script",
            encoding.load().unfamiliar_share(documents[:50]) > _UNFAMILIAR
            and f"The encoder {encoding.encoder} does not know the script of these texts. Set "
            "NEXTSPAN_ENCODER to a multilingual one, such as FacebookAI/xlm-roberta-base.",
        )
    if not project.slices():
        cache.keep(documents)
        full = evict(settings.cache_dir, settings.cache_gb * 1e9) > settings.cache_gb * 1e9
        progress.notice(
            "cache",
            full
            and "The cache is full of texts in use, so no more of the pool is encoded. Raise "
            "NEXTSPAN_CACHE_GB, or lower NEXTSPAN_POOL_TOKENS.",
        )
        if full:
            missing = _missing(replace(material, pool={}), cache)
        _refill(project, missing, encoding, progress.encoded[0])
    return cache


def has_more(progress: Progress) -> bool:
    """Whether the last round left texts that a later one can take in."""
    done, total = progress.encoded
    return progress.learned < progress.labelled or (
        done < total and "cache" not in progress.notices
    )


def is_starting(project: Project, progress: Progress) -> bool:
    """Whether the first slices are still under way. The last of them asks for a round."""
    return progress.encoded[0] < _FEWEST_SLICES * _SLICE_TOKENS and bool(project.slices())


def discard(project: Project) -> None:
    for name in project.slices():
        project.slice(name).unlink(missing_ok=True)


def free_slices(project: Project) -> Iterator[str]:
    """The names of the slices that no worker holds."""
    return (name for name in project.slices() if not project.is_busy(f"encode-{name}"))


def run(project: Project, settings: Settings, name: str) -> None:
    content = files.read_disposable(project.slice(name))  # the next round lists a lost one again
    if content and (cache := cache_of(project, settings, Encoding(**content["encoding"]))):
        documents = map(Document.from_text, content["texts"])
        # Small steps are slower, and pay only while rounds follow each other closely.
        is_busy = time.time() < agenda.facts_of(project).rests_until("round") + _BUSY_SECONDS
        step = _FEW_TOKENS if is_busy else _SLICE_TOKENS
        if not cache.fill_until(documents, lambda: _round_waits(project), step):
            return
    # Asked first too, so that the project never looks idle between its last slice and the round.
    if project.slices() == [name]:
        agenda.ask(project)
    project.slice(name).unlink(missing_ok=True)
    if not project.slices():
        agenda.ask(project)


def _round_waits(project: Project) -> bool:
    facts = agenda.facts_of(project)
    start = max(facts.rests_until("round"), facts.importing_until)
    is_due = facts.asked("round") is not None and start < time.time()
    return is_due and not facts.is_running("round")


def _encode_first(material: Material, cache: Cache, tokens: int) -> None:
    """What a round cannot do without: the newest labels, and something to rank."""
    newest = (example.document for example in material.labelled.values())
    cache.fill(first_slice(newest, tokens))
    ready = (document for document in material.pool.values() if document in cache)
    if sum(map(len, first_slice(ready, _SLICE_TOKENS))) < _SLICE_TOKENS:
        cache.fill(first_slice(material.pool.values(), _SLICE_TOKENS))


def _missing(material: Material, cache: Cache) -> list[Document]:
    """Labelled tasks and the pool in turns, until there is enough to choose from; then labels."""
    labelled = (material.labelled[id].document for id in in_turn(material.labelled))
    pool = [*material.pool.values()]
    enough = len(first_slice(pool, _ENOUGH_POOL))
    labels, first, rest = (
        [each for each in side if each not in cache]
        for side in (labelled, pool[:enough], pool[enough:])
    )
    return [e for e in chain.from_iterable(zip_longest(labels, first)) if e is not None] + rest


def _refill(project: Project, documents: list[Document], encoding: Encoding, done: int) -> None:
    """Leave about as much work as is done already, so that the rounds in between are few."""
    count = min(max(done // _SLICE_TOKENS, _FEWEST_SLICES), _MOST_SLICES)
    # Texts of one length encode fastest together.
    by_length = sorted(first_slice(documents, count * _SLICE_TOKENS), key=len)
    groups = list(in_slices(by_length, _SLICE_TOKENS))
    random.Random(done).shuffle(groups)
    for number, group in enumerate(groups):
        content = {"encoding": asdict(encoding), "texts": [document.text for document in group]}
        files.write_json(project.slice(f"{number:02}"), content)
    agenda.ring(project.store)
