"""The embedding cache: shards, each published by rename. Deleting any of it is safe."""

import contextlib
import logging
import os
import time
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nextspan.core import Array, Document, files, in_chunks, offsets_of, ranges
from nextspan.encoders.encoding import Encoding
from nextspan.encoders.vectors import Vectors

log = logging.getLogger(__name__)

_SHARD_TOKENS = 4000
_IN_USE_SECONDS = 600  # a shard used since then is not evicted, whatever the limit
_LONG_TOKENS = 500  # beyond which a document is read in steps


class _Begun(NamedTuple):
    steps: Iterator[Array]
    rows: list[Array]
    time: float


class Cache:
    def __init__(self, root: Path, encoding: Encoding):
        self.encoding = encoding.pinned()
        self.folder = root / self.encoding.key()
        self.damaged = 0  # shards found damaged, and removed
        self._shards: dict[str, tuple[int, int]] = {}  # each one's size and time, once verified
        self._places: dict[str, tuple[str, int]] = {}  # each document's shard and first row
        self._begun: dict[str, _Begun] = {}  # long documents that are read in part

    def __contains__(self, document: Document) -> bool:
        return not len(document) or document.whole.key in self._places

    def refresh(self) -> None:
        """Take in what other processes added or evicted."""
        places = {}
        for shard in os.listdir(self.folder) if self.folder.is_dir() else []:
            if not shard.startswith("."):
                places[shard] = self._stamp(shard)
        if any(places.get(shard) != stamp for shard, stamp in self._shards.items()):
            # Another shard may hold a copy of what was lost, so every index is read again.
            verified = self._shards
            self._shards = {}
            self._places = {}
        else:
            verified = self._shards
        for shard in places.keys() - self._shards.keys():
            self._read(shard, places[shard], verify=verified.get(shard) != places[shard])

    def fill(
        self, documents: Iterable[Document], progress: Callable[[int], object] = lambda _: None
    ) -> None:
        """Encode the documents that are not here yet, reporting the tokens of each shard."""
        missing = self._missing(documents)
        # Sorted, because texts of one length are encoded together.
        for group in in_chunks(sorted(missing.values(), key=len), _SHARD_TOKENS):
            self._write(group, self.encoding.load().encode(group))
            progress(sum(map(len, group)))

    def fill_until(
        self, documents: Iterable[Document], interrupted: Callable[[], bool], step: int
    ) -> bool:
        """Encode documents into one shard until `interrupted`. Returns whether all are here.

        A long one is read in steps, and the next call goes on where this one stopped.
        """
        missing = self._missing(documents)
        done = list[Document]()
        parts = []
        for group in in_chunks(sorted(missing.values(), key=len), step):
            short = [document for document in group if len(document) <= _LONG_TOKENS]
            parts += [self.encoding.load().encode(short)] if short else []
            done += short
            for document in group[len(short) :]:
                matrix = self._go_on_with(document, interrupted)
                if matrix is not None:
                    done.append(document)
                    parts.append(matrix)
            if interrupted():
                break
        if done:
            self._write(done, np.concatenate(parts))
        return len(done) == len(missing)

    def tokens_read(self, documents: Sequence[Document]) -> int:
        """The tokens of these documents that are here, or that this process has read so far."""
        begun = filter(None, (self._begun.get(document.key) for document in documents))
        done = (document for document in documents if document in self)
        return sum(len(rows) for progress in begun for rows in progress.rows) + sum(map(len, done))

    def _go_on_with(self, document: Document, interrupted: Callable[[], bool]) -> Array | None:
        now = time.monotonic()
        self._begun = {k: e for k, e in self._begun.items() if e.time > now - _IN_USE_SECONDS}
        begun = self._begun.pop(document.key, None)
        begun = begun or _Begun(self.encoding.load().in_steps(document), [], now)
        for rows in begun.steps:
            begun.rows.append(rows)
            if sum(map(len, begun.rows)) < len(document) and interrupted():
                self._begun[document.key] = begun._replace(time=time.monotonic())
                return None
        return np.concatenate(begun.rows)

    def vectors(self, documents: Sequence[Document]) -> Vectors:
        self.fill(documents)
        documents = [document for document in documents if len(document)]
        places = [self._places[document.whole.key] for document in documents]
        numbers: dict[str, int] = {}
        shards = np.array([numbers.setdefault(name, len(numbers)) for name, _ in places], np.int32)
        lengths = np.array([len(document) for document in documents], np.int64)
        self.keep(documents)
        paths = [self.folder / shard / "vectors.npy" for shard in numbers]
        firsts = [
            row + document.first_token for (_, row), document in zip(places, documents, strict=True)
        ]
        rows = ranges(np.array(firsts, np.int64), lengths)
        return Vectors(paths, np.repeat(shards, lengths), rows)

    def keep(self, documents: Iterable[Document]) -> None:
        """Mark the documents' shards as just used, which keeps them from eviction."""
        places = (self._places.get(document.whole.key) for document in documents)
        for shard in {place[0] for place in places if place}:
            os.utime(self.folder / shard)

    def _missing(self, documents: Iterable[Document]) -> dict[str, Document]:
        return {
            document.whole.key: document.whole for document in documents if document not in self
        }

    def _write(self, documents: Sequence[Document], matrix: Array) -> None:
        shard = uuid.uuid4().hex
        rows = offsets_of(map(len, documents)).tolist()
        index = {document.key: row for document, row in zip(documents, rows, strict=False)}
        files.make_private(self.folder.parent)
        with files.publishing(self.folder / shard, durable=False) as scratch:
            scratch.mkdir()
            np.save(scratch / "vectors.npy", matrix)
            about = {"rows": index, "checksum": _checksum(scratch, index)}
            files.write_json(scratch / "index.json", about, durable=False)
        self._read(shard, self._stamp(shard), verify=False)

    def _read(self, shard: str, stamp: tuple[int, int], *, verify: bool) -> None:
        folder = self.folder / shard
        try:
            index = files.read_json(folder / "index.json")
            is_checked = verify and "erasing" not in index
            if is_checked and _checksum(folder, index["rows"]) != index["checksum"]:
                raise ValueError("wrong checksum")
        except (FileNotFoundError, ValueError, KeyError):
            if folder.exists():
                log.warning("Cache shard %s was damaged; its texts will be encoded again", shard)
                self.damaged += 1
                _discard(folder)
            return
        self._shards[shard] = stamp
        self._places.update({key: (shard, row) for key, row in index["rows"].items()})

    def _stamp(self, shard: str) -> tuple[int, int]:
        try:
            status = os.stat(f"{self.folder}/{shard}/vectors.npy")
        except FileNotFoundError:
            return 0, 0
        return status.st_size, status.st_mtime_ns


def open_cache(root: Path, encoding: Encoding) -> Cache:
    """This process's view of the cache, brought up to date."""
    cache = _known_cache(root, encoding, encoding.key())
    cache.refresh()
    return cache


@lru_cache(maxsize=32)
def _known_cache(root: Path, encoding: Encoding, _key: str) -> Cache:
    return Cache(root, encoding)


def evict(root: Path, limit: float) -> int:
    """Remove the least recently used shards beyond `limit` bytes; return the bytes left."""
    shards = []
    for vectors in root.glob("*/*/vectors.npy"):
        with contextlib.suppress(FileNotFoundError):
            shards.append((vectors.parent.stat().st_mtime, vectors.stat().st_size, vectors.parent))
    size = sum(shard[1] for shard in shards)
    for used, shard_size, folder in sorted(shards):
        if size <= limit or used > time.time() - _IN_USE_SECONDS:
            break
        _discard(folder)
        size -= shard_size
    return size


def erase(root: Path, documents: Iterable[Document], *, drop_empty: bool = False) -> None:
    """Remove these texts' vectors, whichever encoder made them: a text can be guessed from them.

    They are overwritten where they lie, since other jobs may be reading the shard.
    """
    indexes = [*root.glob("*/*/index.json")]
    if not indexes:
        return
    lengths = {document.key: len(document) for document in documents}
    for path in indexes if lengths else ():
        index = files.read_disposable(path)
        rows = index.get("rows", {}) | index.get("erasing", {})
        if gone := {key: row for key, row in rows.items() if key in lengths}:
            kept = {key: row for key, row in index["rows"].items() if key not in gone}
            files.write_json(path, {"rows": kept, "erasing": gone})
            try:
                matrix = np.load(path.with_name("vectors.npy"), mmap_mode="r+")
            except (FileNotFoundError, ValueError, EOFError):
                _discard(path.parent)
                continue
            for key, row in gone.items():
                matrix[row : row + lengths[key]] = 0
            matrix.flush()
            files.write_json(path, {"rows": kept, "checksum": _checksum(path.parent, kept)})
            os.utime(path.with_name("vectors.npy"))  # has every process read the index again
            if drop_empty and not kept:
                _discard(path.parent)


def _discard(folder: Path) -> None:
    hidden = folder.with_name(f".{uuid.uuid4().hex}.partial")
    with contextlib.suppress(FileNotFoundError):
        folder.rename(hidden)
    files.remove(hidden)


def _checksum(folder: Path, rows: dict[str, int]) -> str:
    return files.digest(zlib.crc32((folder / "vectors.npy").read_bytes()), rows)
