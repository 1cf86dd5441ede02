"""A Hugging Face encoder that gives one vector a token."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse

from nextspan.core import Array, Document, join, offsets_of, ranges
from nextspan.encoders import avx2, quantising
from nextspan.encoders.pretrained import LayerGroups, load_pretrained
from nextspan.encoders.spacing import as_it_is_read
from nextspan.encoders.threads import run_in_turn, run_side_by_side

_HALF_MAX = float(np.finfo(np.float16).max)
_PADDED_TO = 4
_LEAST_BATCH = 128  # pieces that are worth a core
_GPU_WINDOWS = 64  # in a step
_LEAST_GPU_BYTES = 1_500_000_000  # for the usual encoders and one batch

log = logging.getLogger(__name__)


class _Pieces(NamedTuple):
    ids: Array
    first: Array  # by token, its first piece
    counts: Array


class _Window(NamedTuple):
    """A window of word pieces: `start` to `stop` are read, and `keep` to `until` are used."""

    start: int
    keep: int
    until: int
    stop: int


def fastest() -> tuple[Any, Any]:
    """The fastest device and precision. bfloat16 is thrice as fast if native, and else slower."""
    if on_gpu := torch.cuda.is_available() and _gpu_works():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.device("cuda" if on_gpu else "cpu"), torch.bfloat16 if native else torch.float32


def _gpu_works() -> bool:
    """Whether torch can compute on the GPU. It also finds one that is too old for it, or full."""
    try:
        torch.ones(_LEAST_GPU_BYTES // 4, device="cuda").sum().item()
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        log.warning("The GPU cannot be used, so the processor is. torch says: %s", cause)
        return False
    torch.cuda.empty_cache()
    return True


class Encoder:
    """A loaded transformer that gives each token a vector. `Encoding.load` makes one."""

    def __init__(
        self,
        name: str,
        *,
        revision: str | None,
        layers: LayerGroups | None,  # none for the logits of a fine-tuned model
        pooling: str,
        full_precision: bool,
        window: int,
        margin: float,
    ):
        self.name = name
        self.layers = layers
        self.pooling = pooling
        self.margin = margin
        self.model, self.groups, self.tokenizer, self._unknown, self._padding, most_pieces = (
            load_pretrained(name, revision, layers)
        )
        self.device, precision = fastest()
        self.model.to(self.device, torch.float32 if full_precision else precision).eval()
        self.batch_pieces = 16384 if self.device.type == "cuda" else 768
        frame = self.tokenizer.encode("a")
        inner = np.flatnonzero(np.array(frame.special_tokens_mask) == 0)
        self.before = frame.ids[: inner[0]]
        self.after = frame.ids[inner[-1] + 1 :]
        positions = getattr(self.model.config, "max_position_embeddings", 2 * window) - 2
        longest = min(window, positions, most_pieces)
        self.window = longest - longest % _PADDED_TO - len(self.before) - len(self.after)
        trial = partial(self.encode, [Document.from_text(quantising.TRIAL)])
        self._product_is_serial = False
        if quantising.is_faster(self.device, precision) and not full_precision:
            quantising.quantise(self.model if layers else self.model.base_model, trial)
            self._product_is_serial = avx2.is_fastest()
        trial()  # a model that cannot serve fails here

    def encode(self, documents: Sequence[Document]) -> Array:
        """The documents' tokens x dimensions, in half precision."""
        pieces = [self._pieces(document) for document in documents]
        edges = offsets_of(len(piece.ids) for piece in pieces)
        windows = [
            window
            for start, stop in zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True)
            for window in self._windows(start, stop)
        ]
        states = self._states(join(piece.ids for piece in pieces), windows)
        first = join(
            of_document.first + edge for of_document, edge in zip(pieces, edges, strict=False)
        )
        return self._pooled(states, first, join(piece.counts for piece in pieces))

    def in_steps(self, document: Document) -> Iterator[Array]:
        """Yield the rows of `encode` for a long document, a few windows at a time."""
        ids, first, count = self._pieces(document)
        windows = [*self._windows(0, len(ids))]
        stops = np.maximum.accumulate(first + count)
        states = self._states(ids[:0], [])
        base = 0  # the piece at which `states` begin
        done = 0
        size = torch.get_num_threads() if self.device.type == "cpu" else _GPU_WINDOWS
        for some in (windows[n : n + size] for n in range(0, len(windows), size)):
            start = some[0].start
            until = some[-1].until
            moved = [_Window(*(edge - start for edge in window)) for window in some]
            new = self._states(ids[start : some[-1].stop], moved)[moved[0].keep : moved[-1].until]
            states = np.concatenate([states, new])
            ready = int(stops.searchsorted(until, "right"))
            yield self._pooled(states, first[done:ready] - base, count[done:ready])
            needed = min(int(first[ready]), until) if ready < len(first) else until
            states = states[needed - base :]
            base = needed
            done = ready

    def _pooled(self, states: Array, first: Array, count: Array) -> Array:
        """Each token's vector, from those of its pieces."""
        share = 1 / count if self.pooling == "mean" else np.ones(len(count))
        parts = np.repeat(share, count).astype(np.float32), ranges(first, count), offsets_of(count)
        pooled = sparse.csr_matrix(parts, shape=(len(count), len(states))) @ states
        return torch.from_numpy(pooled).clamp_(-_HALF_MAX, _HALF_MAX).half().numpy()

    def unfamiliar_share(self, documents: Sequence[Document]) -> float:
        """The share of letters in words that the encoder lacks, or spells out sign by sign."""
        letters = unfamiliar = 0
        for document in documents:
            ids, first, count = self._pieces(document)
            for word, start, size in zip(document.words, first, count, strict=True):
                if word[0].isalpha():
                    unknown = self._unknown in ids[start : start + size]
                    spelt = size >= max(2, 0.8 * len(word)) and not word.isascii()
                    letters += len(word)
                    if unknown or spelt:
                        unfamiliar += len(word)
        return unfamiliar / max(letters, 1)

    def _pieces(self, document: Document) -> _Pieces:
        text, starts, ends = as_it_is_read(document)
        tokenized = self.tokenizer.encode(text, add_special_tokens=False)
        ids = np.array(tokenized.ids or [self._unknown])
        piece_starts, piece_ends = np.array(tokenized.offsets or [(0, 1)]).T
        # A token that the tokenizer dropped borrows the next piece.
        first = np.minimum(np.searchsorted(piece_ends, starts, side="right"), len(ids) - 1)
        if self.pooling == "first":  # a token that begins inside another's piece has none
            return _Pieces(ids, first, (np.diff(first, prepend=-1) > 0).astype(np.int64))
        return _Pieces(ids, first, np.maximum(np.searchsorted(piece_starts, ends) - first, 1))

    def _windows(self, start: int, stop: int) -> Iterator[_Window]:
        margin = int(self.window * self.margin)
        keep = start
        while keep < stop:
            begin = max(start, keep - margin)
            end = min(stop, begin + self.window)
            until = stop if end == stop else end - margin
            yield _Window(begin, keep, until, end)
            keep = until

    def _batches(self, windows: list[_Window], size: int) -> Iterator[tuple[int, list[_Window]]]:
        """Group windows by padded width, so that no window's rounding depends on the others."""
        by_width = defaultdict(list)
        for window in windows:
            length = len(self.before) + window.stop - window.start + len(self.after)
            by_width[length + -length % _PADDED_TO].append(window)
        for width, same in by_width.items():
            rows = max(1, size // width)
            yield from ((width, same[row : row + rows]) for row in range(0, len(same), rows))

    def _states(self, ids: Array, windows: list[_Window]) -> Array:
        config = self.model.config
        width = config.hidden_size * len(self.groups) or config.num_labels
        states = np.empty((len(ids), width), np.float32)
        threads = torch.get_num_threads() if self.device.type == "cpu" else 1
        size = min(max(len(ids) // threads, _LEAST_BATCH), self.batch_pieces)
        batches = sorted(self._batches(windows, size), key=lambda batch: -batch[0] * len(batch[1]))
        read = partial(self._read, ids, states)
        fills_cores = len(batches) >= threads and len(ids) >= threads * _LEAST_BATCH
        if self.device.type != "cpu":
            list(map(read, batches))
        elif min(threads, len(batches)) > 1 and (fills_cores or self._product_is_serial):
            # A batch for each core is faster than all cores on each batch.
            run_side_by_side(read, batches)
        else:
            run_in_turn(read, batches)
        return states

    @torch.inference_mode()
    def _read(self, ids: Array, states: Array, batch: tuple[int, list[_Window]]) -> None:
        width, group = batch
        inputs = np.full((len(group), width), self._padding)
        mask = np.zeros_like(inputs)
        for row, window in enumerate(group):
            framed = [*self.before, *ids[window.start : window.stop], *self.after]
            inputs[row, : len(framed)] = framed
            mask[row, : len(framed)] = 1
        outputs = self.model(
            input_ids=torch.from_numpy(inputs).to(self.device),
            attention_mask=torch.from_numpy(mask).to(self.device),
            output_hidden_states=True,
        )
        layers = outputs.hidden_states
        summed = [sum(layers[layer].float() for layer in group) for group in self.groups]
        by_window = torch.cat(summed, dim=-1) if summed else outputs.logits.float()
        for output, window in zip(by_window.cpu().numpy(), group, strict=True):
            kept = output[len(self.before) + window.keep - window.start :]
            states[window.keep : window.until] = kept[: window.until - window.keep]
