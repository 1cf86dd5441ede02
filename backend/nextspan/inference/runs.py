"""A long run over a file's texts: in chunks, in several processes, and resumed after any stop.

The chunks depend on the input alone, and their outputs are written in order. A checkpoint follows
each. So a run that was killed and resumed gives the same bytes as an unbroken one.
"""

import contextlib
import os
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, starmap
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout
from tqdm import tqdm

from nextspan import __version__, runtime
from nextspan.core import Json, NextspanError, files, first_chunk
from nextspan.formats.source import Source, Unreadable, reading
from nextspan.formats.texts import Entry, Text, Unread
from nextspan.inference.loaded import LoadedTagger
from nextspan.labelstudio.files.tag_input import TagInput

ERRORS = "errors"  # the output of the records that cannot be read, and their count
TEXTS = "texts"  # the count of the others

# The characters in a chunk. The first is small, so that results come soon, and they then double.
_FIRST_CHUNK = 2_000
_CHUNK = 50_000
_FAST_CHUNK = 300_000
_OF_A_RECORD = 20
_OF_A_FILE = 50_000  # at most, since a PDF's size says little of its text


class InterruptedRunError(NextspanError):
    """Raised where the same command may go on with the run later."""


class Result(NamedTuple):
    outputs: dict[str, bytes]  # by name, what is added to each
    counts: Counter[str]  # which are summed over the run


# Given a tagger, and some texts under their numbers from 1. It is pickled for the workers.
Work = Callable[[LoadedTagger, Mapping[int, Text]], Result]


@dataclass(frozen=True)
class Run:
    tagger: LoadedTagger
    input: TagInput
    work: Work
    workers: int = 1

    def streamed(self) -> Iterator[Result]:
        """Each chunk's result. A record that cannot be read ends the run."""
        return self._results(past_faults=False)

    def into(self, outputs: Mapping[str, Path], checkpoint: Path) -> Counter[str]:
        """Write the outputs, from where an earlier run stopped. Returns the whole run's counts."""
        checkpoint.parent.mkdir(parents=True, exist_ok=True)
        with _locked(checkpoint):
            state = self._resumed(outputs, checkpoint)
            counts = Counter[str](state["counts"])
            for result in self._results(state["chunks"], past_faults=True):
                for name, content in result.outputs.items():
                    if content:
                        state["sizes"][name] = append(outputs[name], content)
                counts.update(result.counts)
                state |= {"chunks": state["chunks"] + 1, "counts": counts}
                files.write_json(checkpoint, state)
            files.write_json(checkpoint, state | {"is_finished": True})
            return counts

    @cached_property
    def key(self) -> str:
        """Equal for two runs that give the same outputs."""
        path = self.input.path
        paths = Source(path).files() if path.is_dir() else [path]
        # A folder's JSON Lines are not read, and the output may be among them.
        read = (file for file in paths if file == path or file.suffix != ".jsonl")
        stamps = [(file.name, files.stamp(file)) for file in read]
        if not path.is_dir() and not path.is_file():
            stamps = [("a pipe", time.time_ns())]
        reading = self.input.encoding, self.input.field
        return files.digest(__version__, self.tagger.version, stamps, reading, repr(self.work))

    def _resumed(self, outputs: Mapping[str, Path], checkpoint: Path) -> Json:
        """The last checkpoint, with the outputs cut back to it; or else a new one."""
        state = files.read_disposable(checkpoint)
        sizes = {name: path.stat().st_size for name, path in outputs.items() if path.exists()}
        is_whole = all(sizes.get(name, 0) >= size for name, size in state.get("sizes", {}).items())
        if state.get("key") != self.key or not is_whole:
            state = {"key": self.key, "chunks": 0, "sizes": {}, "counts": {}}
        for name, size in sizes.items():
            if name not in state["sizes"]:
                outputs[name].unlink()
            elif size > state["sizes"][name]:
                os.truncate(outputs[name], state["sizes"][name])
        files.write_json(checkpoint, state)
        files.remove_abandoned(checkpoint.parent)
        return state

    def _results(self, done: int = 0, *, past_faults: bool) -> Iterator[Result]:
        with tqdm(desc="Tagging", unit=" texts", delay=2, **runtime.pace()) as bar:
            chunks = self._chunks(past_faults, bar)
            skipped = sum(len(entries) for _, entries in islice(chunks, done))
            bar.n = bar.initial = bar.last_print_n = skipped
            for result in in_order(self._of_a_chunk, chunks, self.workers):
                bar.update(result.counts[TEXTS] + result.counts[ERRORS])
                yield result
            bar.total = bar.n

    def _chunks(self, past_faults: bool, bar: "tqdm[Any]") -> Iterator[tuple[int, list[Entry]]]:
        """Each chunk with its first entry's number. The bar gets the likely number of all."""
        with reading(self.input.path, self.input.encoding, past_faults=past_faults) as source:
            entries = self.input.entries(source)
            first = 1
            size = _FIRST_CHUNK
            share = None
            while chunk := first_chunk(entries, size, _size_of):
                if share not in (None, source.share_read):  # else these had been read ahead
                    bar.total = round((first - 1 + len(chunk)) / source.share_read)
                share = source.share_read
                yield first, chunk
                first += len(chunk)
                size = min(2 * size, _FAST_CHUNK if self.tagger.fast else _CHUNK)

    def _of_a_chunk(self, first: int, entries: Sequence[Entry]) -> Result:
        items = dict(enumerate(map(self.input.plain, entries), first))
        texts = {number: item for number, item in items.items() if isinstance(item, Text)}
        errors = [item._asdict() for item in items.values() if isinstance(item, Unreadable)]
        outputs, counts = self.work(self.tagger, texts)
        counts.update({TEXTS: len(texts), ERRORS: len(errors)})
        return Result(outputs | {ERRORS: as_lines(errors)}, counts)


def errors_beside(out: Path) -> Path:
    """The file for the records that could not be read."""
    return out.with_name(f"{out.name.removesuffix('.jsonl')}.errors.jsonl")


def left_out(count: int, errors: Path) -> str:
    records = "1 record" if count == 1 else f"{count:,} records"
    return f"{records} could not be read. {errors} has each one's place and the cause."


def as_lines(values: Iterable[object]) -> bytes:
    return "".join(files.json_line(value) + "\n" for value in values).encode()


def lines_of(path: Path) -> Iterator[str]:
    if path.exists():
        with path.open(encoding="utf-8", newline="\n") as file:
            yield from file


def in_order(
    function: Callable[..., Result], calls: Iterable[tuple[Any, ...]], workers: int
) -> Iterator[Result]:
    """Call a function with each set of arguments. Only a few wait at a time."""
    if workers == 1:
        yield from starmap(function, calls)
        return
    threads = max(runtime.cores() // workers, 1)
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):  # which the workers inherit
        os.environ.setdefault(name, str(threads))
    pool = ProcessPoolExecutor(workers, runtime.SPAWN, runtime.become_child)
    waiting: deque[Future[Result]] = deque()
    try:
        for arguments in calls:
            waiting.append(pool.submit(function, *arguments))
            while waiting and (waiting[0].done() or len(waiting) > 2 * workers):
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    except BrokenProcessPool:
        raise InterruptedRunError(
            "A worker was killed, probably for lack of memory. Run this again, with fewer workers."
        ) from None
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextlib.contextmanager
def _locked(checkpoint: Path) -> Iterator[None]:
    try:
        lock = FileLock(checkpoint.with_suffix(".lock")).acquire(timeout=0)
    except Timeout:
        raise InterruptedRunError("Another run is writing this output. Wait for it.") from None
    with lock:
        yield


def append(path: Path, content: bytes) -> int:
    """Add to a file on the disk. Returns its size. A hidden one is for its owner alone."""
    mode = 0o600 if path.name.startswith(".") else 0o666
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, mode), "ab") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
        return file.tell()


def _size_of(entry: Entry) -> int:
    if isinstance(entry, Unread):
        return _OF_A_RECORD + min(_size_on_disk(entry.path), _OF_A_FILE)
    return _OF_A_RECORD + (len(entry.text) if isinstance(entry, Text) else 0)


def _size_on_disk(path: Path) -> int:
    with contextlib.suppress(OSError):  # reading it will name the cause
        return path.stat().st_size
    return 0
