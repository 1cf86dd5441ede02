"""Everything that shapes a token's vector. Naming an encoding loads no model, and no torch."""

import gc
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass, field, replace
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from nextspan.core import Array, NextspanError, files, in_chunks
from nextspan.core.document import Document
from nextspan.encoders.vectors import Vectors

if TYPE_CHECKING:
    from nextspan.encoders.transformer import Encoder

WINDOW = 256  # word pieces that the encoder reads at once, at most
MARGIN = 1 / 8  # the share at either end of an inner window that serves as context only
LOGITS = "logits"  # in place of layers: the tags' scores by a fine-tuned model
_AT_ONCE = 10_000  # tokens
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")


@dataclass(frozen=True)
class Encoding:
    encoder: str  # a Hugging Face name, or a folder
    layers: str  # "middle", "deep", "upper", the paper's "LL", "SL4" or "CL4", or `LOGITS`
    pooling: str  # a word is the "mean" or the "sum" of its pieces, or the "first" of them
    full_precision: bool = False  # else the fastest that the machine has
    # The hub's commit. Settings name none, and then it is the one that this machine downloaded.
    revision: str | None = field(default=None, repr=False, compare=False)

    def pinned(self) -> "Encoding":
        """This encoding with the hub's revision, so that its vectors outlast a change there."""
        if self.revision or Path(self.encoder).is_dir():
            return self
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        with explained(self.encoder):
            cached_path = try_to_load_from_cache(self.encoder, "config.json")
            path = (
                cached_path
                if isinstance(cached_path, str)
                else hf_hub_download(self.encoder, "config.json")
            )
        return replace(self, revision=Path(path).parent.name)

    @property
    def is_downloaded(self) -> bool:
        from huggingface_hub import try_to_load_from_cache

        with explained(self.encoder):
            cached_paths = (try_to_load_from_cache(self.encoder, name) for name in _WEIGHT_FILES)
            return Path(self.encoder).is_dir() or any(
                isinstance(cached, str) for cached in cached_paths
            )

    def download_size(self) -> int:
        """The bytes of the model's weights, as the hub gives them."""
        from huggingface_hub import file_exists, get_hf_file_metadata, hf_hub_url

        with explained(self.encoder):
            name = _WEIGHT_FILES[not file_exists(self.encoder, _WEIGHT_FILES[0])]
            return get_hf_file_metadata(hf_hub_url(self.encoder, name)).size or 0

    def key(self) -> str:
        """The name of the cache's folder. A local model may be replaced, so its files count."""
        folder = Path(self.encoder)
        content = sorted(folder.iterdir()) if folder.is_dir() else []
        stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in content]
        return files.digest(astuple(self.pinned()), stamps, WINDOW, MARGIN)

    def layer_groups(self, depth: int) -> list[list[int]]:
        """The layers to read: each group is summed, and groups concatenated. 0 is the input."""
        last_four = list(range(max(depth - 3, 0), depth + 1))
        middle, upper = (max(min(depth, 6), top) for top in (depth // 2, depth * 5 // 6))
        return {
            "middle": [list(range(max(middle - 3, 1), middle + 1))],
            "deep": [list(range(max(middle - 3, 1), upper + 1))],
            "upper": [list(range(max(upper - 3, 1), upper + 1))],
            "LL": [[depth]],
            "SL4": [last_four],
            "CL4": [[layer] for layer in last_four],
        }[self.layers]

    def vectors(self, documents: Sequence[Document]) -> Vectors:
        """Encode documents, with no cache. Long ones are read in steps, to bound the memory."""
        encoder = self.load()
        parts: list[Array] = []
        for is_long, group in groupby(documents, lambda document: len(document) > _AT_ONCE):
            if is_long:
                parts += (step for document in group for step in encoder.in_steps(document))
            else:
                parts += map(encoder.encode, in_chunks(group, _AT_ONCE))
        return Vectors.of(*parts)

    def load(self) -> "Encoder":
        load = _fine_tuned_models if self.layers == LOGITS else _encoders
        return load(self.pinned(), self.key())


def _load(encoding: Encoding, _key: str) -> "Encoder":
    from nextspan.encoders.transformer import Encoder

    with explained(encoding.encoder):
        return Encoder(
            encoding.encoder,
            revision=encoding.revision,
            layers=None if encoding.layers == LOGITS else encoding.layer_groups,
            pooling=encoding.pooling,
            full_precision=encoding.full_precision,
            window=WINDOW,
            margin=MARGIN,
        )


_encoders = lru_cache(maxsize=2)(_load)
_fine_tuned_models = lru_cache(maxsize=8)(_load)  # a tagger has one for each layer


def release_encoders() -> None:
    """Free the memory of the encoders that this process has loaded."""
    _encoders.cache_clear()
    _fine_tuned_models.cache_clear()
    gc.collect()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()


@contextmanager
def explained(encoder: str, setting: str = "NEXTSPAN_ENCODER") -> Iterator[None]:
    """Turn any failure to load an encoder into one clear error. No user's text is read yet."""
    try:
        yield
    except Exception as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise NextspanError(
            f"Cannot load the encoder {encoder!r}. {setting} takes a Hugging Face name or "
            f"a model's folder. {cause}"
        ) from error
