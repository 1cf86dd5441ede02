"""Encoding texts: a round does what it needs, and leaves a backlog that any worker may take."""

import random
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, zip_longest

from nextspan.core import Document, files, first_chunk, in_chunks, wholes
from nextspan.encoders.cache import Cache, evict
from nextspan.models import TaggerSpec
from nextspan.service.context import Context
from nextspan.service.data.project_data import ProjectData
from nextspan.service.data.shuffling import in_turn
from nextspan.service.store import Project, RoundState, backlog, schedule
from nextspan.service.store.records import LongText

CHUNK_TOKENS = 1000
_NEW_LABEL_TOKENS = 2000  # what a round encodes itself before it trains, at most
FEW_TOKENS = 250  # the same, while the encoder has a backlog
ENOUGH_POOL = 20_000  # tokens
_FEWEST_CHUNKS = 6
_MOST_CHUNKS = 64
_UNFAMILIAR = 0.5  # the share of letters that an encoder may fail to know before we say so


class NextEncoder:
    """Another encoder, which must read some texts before it takes over from the one that serves."""

    def __init__(self, context: Context, spec: TaggerSpec, documents: Sequence[Document]):
        cache = context.cache(spec)
        assert cache
        self.cache = cache
        cache.keep(documents)
        self.missing = [document for document in documents if document not in cache]
        self.tokens_left = sum(map(len, self.missing))
        self.tokens_done = sum(map(len, documents)) - self.tokens_left

    @property
    def is_nearly_ready(self) -> bool:
        """Whether the rest can be encoded at once. Some is always left while people label."""
        return self.tokens_left <= CHUNK_TOKENS


def prepare(context: Context, data: ProjectData) -> Cache | None:
    """Encode what a round needs at once, and put more in the backlog. Returns the cache."""
    project = context.project
    state = context.state
    settings = context.settings
    cache = context.cache()
    if not cache:
        backlog.discard(project)
        state.encoded = 0, 0
        state.notice("script", None)
        state.notice("cache", None)
        return None
    encoding = cache.encoding
    documents = documents_of(data)
    LongText().save(project)  # its next turn counts it again
    _encode_first(data, cache, FEW_TOKENS if schedule.backlog(project) else _NEW_LABEL_TOKENS)
    missing = _missing(data, cache)
    total = sum(map(len, documents))
    state.encoded = total - sum(map(len, missing)), total
    key = files.digest(encoding.key(), len(documents).bit_length())
    if state.encoding != key:
        state.encoding = key
        backlog.discard(project)
        state.notice(
            "script",
            bool(context.record.settings.encoder)
            and encoding.load().unfamiliar_share(documents[:50]) > _UNFAMILIAR
            and f"The encoder {encoding.encoder} does not know the script of these texts. Unset "
            "NEXTSPAN_ENCODER, and a multilingual one is chosen.",
        )
    if not schedule.backlog(project):
        cache.keep(documents)
        full = evict(settings.cache_dir, settings.cache_gb * 1e9) > settings.cache_gb * 1e9
        state.notice(
            "cache",
            full
            and "The cache is full of texts in use, so no more of the pool is encoded. Raise "
            "NEXTSPAN_CACHE_GB, or lower NEXTSPAN_POOL_TOKENS.",
        )
        if full:
            labelled = set(wholes(example.document for example in data.labelled.values()))
            missing = [document for document in missing if document in labelled]
        spec = replace(context.record.settings.spec, encoding=encoding)
        refill(project, missing, spec, state.encoded[0])
    return cache


def documents_of(data: ProjectData) -> list[Document]:
    """The whole texts of all that rounds and reviews read."""
    labelled = (example.document for example in data.labelled.values())
    return wholes([*data.pool.values(), *_sample(data), *labelled])


def has_more(state: RoundState) -> bool:
    """Whether the last round left texts that a later one can take in."""
    done, total = state.encoded
    return state.learned < state.labelled or (done < total and "cache" not in state.notices)


def is_starting(project: Project, state: RoundState) -> bool:
    """Whether the first chunks are still being encoded. The last of them asks for a round."""
    return state.encoded[0] < _FEWEST_CHUNKS * CHUNK_TOKENS and bool(schedule.backlog(project))


def _encode_first(data: ProjectData, cache: Cache, tokens: int) -> None:
    """Encode what a round cannot do without: the newest labels, and something to rank."""
    newest = first_chunk((example.document.whole for example in data.labelled.values()), tokens)
    cache.fill(
        document for document in newest if len(document) <= _NEW_LABEL_TOKENS
    )  # else other rounds wait
    ready = (document for document in data.pool.values() if document in cache)
    if sum(map(len, first_chunk(ready, CHUNK_TOKENS))) < CHUNK_TOKENS:
        short = (
            document
            for document in wholes(data.pool.values())
            if len(document) <= _NEW_LABEL_TOKENS
        )
        cache.fill(first_chunk(short, CHUNK_TOKENS))


def _missing(data: ProjectData, cache: Cache) -> list[Document]:
    """The documents to encode: labelled and pool in turns, and then the rest of the pool."""
    labelled = [data.labelled[id].document for id in in_turn(data.labelled)]
    pool = wholes(data.pool.values())
    enough = len(first_chunk(pool, ENOUGH_POOL))
    labels, first, rest, sample = (
        [document for document in wholes(side) if document not in cache]
        for side in (labelled, pool[:enough], pool[enough:], _sample(data))
    )
    turns = chain(*zip_longest(labels, first), *zip_longest(rest, sample))
    return wholes(turn for turn in turns if turn is not None)


def _sample(data: ProjectData) -> list[Document]:
    return [data.documents.of(data.tasks[id]) for id in data.items.pool.sample]


def refill(project: Project, documents: list[Document], spec: TaggerSpec, done: int) -> None:
    """Fill the backlog with about as much as is done already, so that rounds in between are few."""
    count = min(max(done // CHUNK_TOKENS, _FEWEST_CHUNKS), _MOST_CHUNKS)
    # Texts of one length encode fastest together.
    by_length = sorted(first_chunk(documents, count * CHUNK_TOKENS), key=len)
    groups = list(in_chunks(by_length, CHUNK_TOKENS))
    random.Random(done).shuffle(groups)
    backlog.replace(project, spec, [[document.text for document in group] for group in groups])
