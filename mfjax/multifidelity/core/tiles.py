"""Rows cut into equal tiles, and kernel products that hold one tile of the kernel at a time."""

from collections.abc import Callable
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Shaped

from mfjax.multifidelity.core.kernels import Kernel
from mfjax.runtime import devices

Filling = Literal["constant", "edge"]

# Tile sizes are multiples of this, so that problems of similar size share one compilation.
_GRAIN = 128


def largest_tile() -> int:
    """On an accelerator, a product of two tiles must outlast the launch of the next."""
    return 1024 if devices.on_cpu() else 4096


def tiling(n_rows: int) -> tuple[int, int]:
    """The number and size of the tiles that cover `n_rows` with little padding."""
    count = max(-(-n_rows // largest_tile()), 1)
    return count, max(-(-n_rows // (count * _GRAIN)), 1) * _GRAIN


def padded_length(n_rows: int) -> int:
    count, size = tiling(n_rows)
    return count * size


def pad_rows(
    rows: Shaped[np.ndarray, "rows width"], mode: Filling = "constant"
) -> Shaped[Array, "padded width"]:
    """Lengthen a host array to whole tiles before it enters `jit`, where its length picks the compilation."""
    return jax.device_put(np.pad(rows, [(0, padded_length(len(rows)) - len(rows)), (0, 0)], mode))


def split(rows: Shaped[Array, "rows width"], mode: Filling = "constant") -> Shaped[Array, "tiles tile width"]:
    """Cut `rows` into tiles, filling the last as `jnp.pad` does in that `mode`."""
    count, size = tiling(len(rows))
    padded = jnp.pad(rows, [(0, count * size - len(rows)), (0, 0)], mode)
    return padded.reshape(count, size, rows.shape[1])


def unsplit(tiles: Shaped[Array, "tiles tile width"], n_rows: int) -> Shaped[Array, "rows width"]:
    """Undo `split`."""
    return tiles.reshape(tiles.shape[0] * tiles.shape[1], tiles.shape[2])[:n_rows]


@jax.jit
def kernel_product(
    kernel: Kernel,
    queries: Float[Array, "queries d"],
    features: Float[Array, "rows d"],
    weights: Float[Array, "rows columns"],
) -> Float[Array, "queries columns"]:
    """K(queries, features) @ weights. Reverse mode builds each tile again and stores none."""
    tiles = split(features, "edge"), split(weights)

    @jax.checkpoint
    def block_product(block: Array) -> Array:
        @jax.checkpoint
        def add_tile(total: Array, tile: tuple[Array, Array]) -> tuple[Array, None]:
            return total + _fenced(kernel.matrix(block, tile[0])) @ tile[1], None

        return jax.lax.scan(add_tile, jnp.zeros((len(block), weights.shape[1]), weights.dtype), tiles)[0]

    # A few queries stay unpadded: under `vmap`, padding would multiply the work of each.
    if len(queries) <= largest_tile():
        return block_product(queries)
    return unsplit(jax.lax.map(block_product, split(queries, "edge")), len(queries))


def _fenced(values: Array) -> Array:
    """The same values, behind a step that XLA does not hand to YNNPACK on a CPU.

    In jaxlib 0.10.2, the gradient of a product with one column would be fused there with that of a kernel
    which sums broadcast differences, and crash the process.
    """
    precision = jnp.finfo(values.dtype)
    return jax.lax.reduce_precision(values, precision.nexp, precision.nmant)


def query_chunks(n_queries: int) -> list[slice]:
    """The queries that are held at a time: a tile for each device."""
    size = largest_tile() * jax.device_count()
    return [slice(start, start + size) for start in range(0, n_queries, size)]


def sharded_product(
    term: tuple,
) -> Callable[[Float[np.ndarray, "queries d"]], Float[np.ndarray, "queries columns"]]:
    """`kernel_product` of a kernel, features and weights, with the queries divided among all devices."""
    copies, count = devices.replicated(term), jax.device_count()

    def at(queries: np.ndarray) -> np.ndarray:
        extra = count * padded_length(-(-len(queries) // count)) - len(queries)
        return np.asarray(_product(copies, np.pad(queries, [(0, extra), (0, 0)], "edge")))[: len(queries)]

    return at


@jax.jit
def _product(term: tuple, queries: Array) -> Array:
    return devices.sharded(lambda term, rows: kernel_product(term[0], rows, *term[1:]))(term, queries)
