"""A matrix product of 8-bit integers, for processors that have AVX2 and nothing newer.

Libraries widen each pair of products to 32 bits, which takes as long as multiplying them. Here the
products of a whole block of input dimensions are first added up in 16 bits. By the Cauchy-Schwarz
inequality, that is exact as long as the two blocks' norms multiply to at most `LARGEST_SUM`.
"""

from collections.abc import Iterator
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import binding, ir
from numba.extending import intrinsic

from nextspan.core import Array

BLOCK = 64
LARGEST_SUM = 2**15 - 1
ZERO = 128  # the byte that stands for an input of 0
# The size of a tile of the result, whose sums fill twelve registers.
_ROWS = 6
_COLUMNS = 16
_QUADS = BLOCK // 4  # an instruction multiplies four input dimensions
_LINE = 4 * _COLUMNS  # bytes: a quad's weights in one tile
_CACHED_ROWS = 16 * _ROWS


def is_fastest() -> bool:
    """Whether the processor has AVX2, and no instruction with which a library is faster."""
    has = torch.cpu.get_capabilities().get
    return bool(has("avx2")) and not any(map(has, ("avx512_bw", "avx_vnni")))


def suits(outputs: int, inputs: int) -> bool:
    """Whether to use this product for a layer of that size."""
    return is_fastest() and outputs % _COLUMNS == inputs % BLOCK == 0


class Product:
    """A layer's weights, from -63 to 63, with each output's step."""

    def __init__(self, weights: Any, steps: Any):
        tiles = weights.view(-1, _COLUMNS, weights.shape[1] // BLOCK, _QUADS, 4)
        lines = tiles.permute(0, 2, 3, 1, 4).flatten(3)
        # A block's sums start at what cancels the inputs' `ZERO`, and may wrap around on their way.
        starts = -ZERO * lines.unflatten(3, (-1, 2)).sum((2, 4))
        self._packed = torch.cat([starts.short().view(torch.int8)[:, :, None], lines], 2).numpy()
        self._steps = steps.numpy()

    def __call__(self, rows: Array, steps: Array) -> Any:
        """The outputs for rows of bytes, each with its own step."""
        count = len(rows)
        if count < _ROWS:
            rows = np.resize(rows, (_ROWS, rows.shape[1]))
            steps = np.resize(steps, _ROWS)
        return torch.from_numpy(_multiplied(rows, steps, self._packed, self._steps)[:count])


@numba.njit(cache=True, nogil=True)
def _multiplied(rows: Array, row_steps: Array, packed: Array, steps: Array) -> Array:
    (count, width) = rows.shape
    (tiles, blocks, lines, _) = packed.shape
    out = np.empty((count, len(steps)), np.float32)
    sums = np.empty((_ROWS, _COLUMNS), np.int32)
    for start in range(0, count, _CACHED_ROWS):
        for tile in range(tiles):
            for row in range(start, min(start + _CACHED_ROWS, count), _ROWS):
                first = min(row, count - _ROWS)  # the last tile overlaps the one before
                sums[:] = 0
                for block in range(blocks):
                    inputs = rows.ctypes.data + first * width + block * BLOCK
                    weights = packed.ctypes.data + (tile * blocks + block) * lines * _LINE
                    _add_block(inputs, inputs + 3 * width, width, weights, sums.ctypes.data)
                for i in range(_ROWS):
                    step = row_steps[first + i]
                    for j in range(_COLUMNS):
                        column = numba.uintp(tile * _COLUMNS + j)  # unsigned, so that it vectorises
                        out[first + i, column] = np.float32(sums[i, j]) * steps[column] * step
    return out


@intrinsic
def _add_block(_: Any, row_0: Any, row_3: Any, width: Any, weights: Any, sums: Any) -> Any:
    """Add one block's products to a tile's sums. All but the rows' `width` are addresses."""
    binding.initialize_native_asmparser()
    signature = ir.FunctionType(ir.VoidType(), [ir.IntType(64)] * 5)
    operands = ",".join([*"rrrrr", *(f"~{{xmm{n}}}" for n in range(16)), "~{memory}"])

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        builder.asm(signature, "\n".join(_assembly()), operands, arguments, side_effect=True)

    return numba.void(*[numba.intp] * 5), emit


def _assembly() -> Iterator[str]:
    """`_add_block`, whose arguments are $0 to $4. A compiler would keep the sums in memory.

    Registers 0 to 11 hold the sums, two for each row; 12 and 13 the weights; 14 a row's inputs.
    """
    rows = [f"({first}{more})" for first in ("$0", "$1") for more in ("", ",$2", ",$2,2")]
    for n in range(2 * _ROWS):
        yield f"vmovdqu {32 * (n % 2)}($3), %ymm{n}"
    for quad in range(_QUADS):
        line = _LINE * (quad + 1)
        yield f"vmovdqu {line}($3), %ymm12; vmovdqu {line + 32}($3), %ymm13"
        yield f"prefetcht1 {line + 8192}($3)"
        for row, address in enumerate(rows):
            yield f"vpbroadcastd {4 * quad}{address}, %ymm14"
            yield "vpmaddubsw %ymm12, %ymm14, %ymm15; vpmaddubsw %ymm13, %ymm14, %ymm14"
            for products, n in ((15, 2 * row), (14, 2 * row + 1)):
                yield f"vpaddw %ymm{products}, %ymm{n}, %ymm{n}"
    yield "vpcmpeqw %ymm15, %ymm15, %ymm15; vpabsw %ymm15, %ymm15"  # ones, to widen with
    for n in range(2 * _ROWS):
        yield f"vpmaddwd %ymm15, %ymm{n}, %ymm{n}"
        yield f"vpaddd {32 * n}($4), %ymm{n}, %ymm{n}; vmovdqu %ymm{n}, {32 * n}($4)"
