"""Everything that shapes a token's vector. Naming an encoding loads no model, and no torch."""

from dataclasses import astuple, dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from nextspan import files

if TYPE_CHECKING:
    from nextspan.model.encoder import Encoder

WINDOW = 256  # word pieces that the encoder reads at once, at most
MARGIN = 1 / 8  # the share at either end of an inner window that serves as context only


@dataclass(frozen=True)
class Encoding:
    encoder: str  # a Hugging Face name, or a folder
    layers: str  # "middle", or the paper's "LL", "SL4" or "CL4"
    pooling: str  # a word is the "mean" or the "sum" of its pieces
    full_precision: bool = False  # else the fastest that the machine has

    def key(self) -> str:
        """Names the cache's folder. A model in a folder may be replaced, so its files count."""
        folder = Path(self.encoder)
        content = sorted(folder.iterdir()) if folder.is_dir() else []
        stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in content]
        return files.digest(files.FORMAT, astuple(self), stamps, WINDOW, MARGIN)

    def layer_groups(self, depth: int) -> list[list[int]]:
        """The layers in a group are summed, and the groups concatenated. Layer 0 is the input."""
        last_four = list(range(max(depth - 3, 0), depth + 1))
        top = max(min(depth, 6), depth // 2)
        return {
            "middle": [list(range(max(top - 3, 1), top + 1))],
            "LL": [[depth]],
            "SL4": [last_four],
            "CL4": [[layer] for layer in last_four],
        }[self.layers]

    def load(self) -> "Encoder":
        return _load(self, self.key())


@lru_cache(maxsize=2)
def _load(encoding: Encoding, _key: str) -> "Encoder":
    from nextspan.model.encoder import Encoder

    return Encoder(
        encoding.encoder,
        layers=encoding.layer_groups,
        pooling=encoding.pooling,
        full_precision=encoding.full_precision,
        window=WINDOW,
        margin=MARGIN,
    )
