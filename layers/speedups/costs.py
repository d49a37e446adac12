"""Which convolution algorithm is cheapest on a CPU, from shapes, type and instruction set alone.

Costs are in multiply-adds at the CPU's peak rate. The constants are fitted to oneDNN on x86-64.
Timing the candidates live would be more exact, but then a resumed run could choose differently.
"""

import math
from dataclasses import dataclass

import tensorflow as tf

from ...cpu import vector_instructions

DIRECT, PATCHES, SHARED = "direct", "patches", "shared"
Algorithm = str | int
"""One of those, or the side of a Winograd tile. SHARED reuses the filter gradient's transform."""

MATMUL_OVERHEAD = 1.25
REPACKING = 700
"""oneDNN repacks the kernel on each call, at the cost of convolving this many pixels."""
LARGEST_SHARED = 256
"""In pixels. SHARED needs a matrix that grows as the square of the map."""
MOST_PATCH_VALUES = 2**26
"""For one image, as PATCHES takes at least one at a time."""


@dataclass(frozen=True)
class Work:
    """A convolution, by the size of its output and its kernel."""

    batch: int
    height: int
    width: int
    kernel: tuple[int, int, int, int]
    dtype: tf.DType
    stride: tuple[int, int] = (1, 1)

    @property
    def pixels(self) -> int:
        return self.batch * self.height * self.width

    @property
    def moving_cost(self) -> int:
        """Of gathering and transforming one value. Faster arithmetic makes it dearer."""
        if self.dtype == tf.bfloat16:
            return 230
        return 90 if has_short_vectors(self.dtype) else 150


def has_short_vectors(dtype: tf.DType) -> bool:
    """Float32 without AVX-512, as on most laptops. oneDNN has other kernels for it."""
    return dtype == tf.float32 and "avx512f" not in vector_instructions()


def for_output(work: Work, finished: bool) -> Algorithm:
    """`finished` says that a bias follows, which only the direct algorithm adds for free."""
    # In bfloat16, tiles above 2 round about seven times worse than direct. Only gradients get them.
    others = _winograd_costs(work, 2 if work.dtype == tf.bfloat16 else 4) | _matmul_costs(work)
    finishing = finished * work.moving_cost * work.pixels * work.kernel[3]
    return _cheapest(
        _direct_costs(work) | {name: cost + finishing for name, cost in others.items()}
    )


def for_input_gradient(work: Work) -> Algorithm:
    alone = _direct_costs(work) | _winograd_costs(work, 4) | _matmul_costs(work)
    return _cheapest(alone | _shared_costs(work))


def for_filter_gradient(work: Work) -> Algorithm:
    # oneDNN pays a fixed price: in bfloat16 for each row of the map, in float32 for each call.
    is_bfloat16 = work.dtype == tf.bfloat16
    slowness = 1.5 + 12 / work.width if is_bfloat16 else 1.35 + REPACKING / work.pixels
    rows, columns, inputs, outputs = work.kernel
    is_short = has_short_vectors(work.dtype)
    if is_short:  # Its kernel for them also slows down on long rows.
        slowness += min(work.width / 120, 1)
    # For a kernel that is larger than its map, oneDNN may have only its slow reference code.
    overhangs = rows > work.height or columns > work.width
    costs: dict[Algorithm, float] = {}
    if not overhangs:
        costs[DIRECT] = work.pixels * math.prod(work.kernel) * slowness
    if (rows, columns) == (1, 1):
        costs[PATCHES] = work.pixels * inputs * outputs * 1.4
    elif is_short and work.height * work.width * rows * columns * inputs <= MOST_PATCH_VALUES:
        costs[PATCHES] = work.pixels * rows * columns * (MATMUL_OVERHEAD * inputs * outputs + 500)
    elif overhangs or work.width < 16:
        costs[PATCHES] = work.pixels * rows * columns * inputs * (1.4 * outputs + 100)
    return _cheapest(costs | _winograd_costs(work, 4))


def _direct_costs(work: Work) -> dict[Algorithm, float]:
    return {DIRECT: math.prod(work.kernel) * (1.1 * work.pixels + REPACKING)}


def _matmul_costs(work: Work) -> dict[Algorithm, float]:
    if (work.kernel[:2], work.stride) != ((1, 1), (1, 1)):
        return {}
    has_tiles = work.dtype == tf.bfloat16 and "amx_bf16" in vector_instructions()
    return {PATCHES: math.prod(work.kernel) * ((1.0 if has_tiles else 1.35) * work.pixels + 200)}


def _winograd_costs(work: Work, largest_tile: int) -> dict[Algorithm, float]:
    rows, columns, inputs, outputs = work.kernel
    tiles = range(2, largest_tile + 1) if (rows, columns, *work.stride) == (3, 3, 1, 1) else ()
    return {tile: _tiled_cost(work, tile, work.moving_cost * (inputs + outputs)) for tile in tiles}


def _shared_costs(work: Work) -> dict[Algorithm, float]:
    tile, pixels = for_filter_gradient(work), work.height * work.width
    if isinstance(tile, str) or pixels > LARGEST_SHARED:
        return {}
    return {SHARED: _tiled_cost(work, tile, 2 * MATMUL_OVERHEAD * pixels * work.kernel[2])}


def _tiled_cost(work: Work, tile: int, transforms: float) -> float:
    """`transforms` is their cost for each point of each tile."""
    weights = work.kernel[2] * work.kernel[3]
    tiles = work.batch * math.ceil(work.height / tile) * math.ceil(work.width / tile)
    return (tile + 2) ** 2 * (tiles * (MATMUL_OVERHEAD * weights + transforms) + 130 * weights)


def _cheapest(costs: dict[Algorithm, float]) -> Algorithm:
    return min(costs, key=costs.__getitem__)
