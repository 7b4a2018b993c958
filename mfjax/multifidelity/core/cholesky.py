"""The Cholesky factor of a kernel matrix, built and stored tile by tile."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import fori_loop
from jax.lax.linalg import cholesky, triangular_solve
from jaxtyping import Array, Bool, Float, Int

from mfjax.errors import MfjaxError
from mfjax.multifidelity.core.kernels import Kernel
from mfjax.multifidelity.core.tiles import split, tiling, unsplit
from mfjax.runtime.devices import require_device_memory

MOST_ROWS = 131_072
_FEWER = (
    "Use fewer at the cheapest level, or fit those on inducing points, in float64: "
    "--inducing 4096 (in Python, fit with inducing=4096)."
)


def least_ridge(n_rows: int) -> float:
    """The ridge, in units of the kernel's diagonal, that outweighs the rounding of so many rows."""
    return 16 * n_rows**0.5 * float(jnp.finfo(jnp.result_type(float)).eps)


class TiledCholesky(eqx.Module):
    """The lower triangular L with L Lᵀ = K + λI. Its leading blocks factor the leading blocks of K + λI.

    Tile (i, j ≤ i) is `tiles[i (i + 1) / 2 + j]`. `ok` is false when a pivot was lost in rounding.
    The factor is a constant to JAX's derivatives: `submodels.py` differentiates the solution instead.
    """

    tiles: Float[Array, "packed tile tile"]
    ok: Bool[Array, ""]

    @classmethod
    def of(
        cls, kernel: Kernel, features: Float[Array, "rows d"], ridge: Float[Array, ""], size: Int[Array, ""]
    ) -> "TiledCholesky":
        """Factor the kernel matrix of the first `size` rows. Later rows get the identity."""
        kernel, features, ridge = jax.lax.stop_gradient((kernel, features, ridge))
        blocks = split(features, "edge")
        count, tile = blocks.shape[:2]
        ridges = jnp.full((count, tile), ridge, features.dtype)
        return cls.of_blocks(lambda i, j: kernel.matrix(blocks[i], blocks[j]), ridges, size)

    @classmethod
    def of_blocks(
        cls,
        block_at: Callable[[Array, Array], Array],
        ridges: Float[Array, "count tile"],
        size: Int[Array, ""],
    ) -> "TiledCholesky":
        """The same for any matrix, given its tile (i, j ≤ i), and a ridge for each row."""
        count, tile = ridges.shape
        real = jnp.arange(count * tile).reshape(count, tile) < size

        def add_column(j: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            def subtract(i: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
                """Store Kᵢⱼ less the sum over k < j of Lᵢₖ Lⱼₖᵀ."""
                tiles, block = state[0], jnp.where(real[i][:, None] & real[j][None, :], block_at(i, j), 0)
                diagonal = jnp.where(i == j, jnp.diag(block), state[1])
                block = fori_loop(0, j, lambda k, rest: rest - tiles[_at(i, k)] @ tiles[_at(j, k)].T, block)
                return tiles.at[_at(i, j)].set(block), diagonal

            def divide(i: Array, tiles: Array) -> Array:
                # LAPACK works by columns, so solving for the transpose spares it a reordering.
                block = triangular_solve(corner.T, tiles[_at(i, j)].T, left_side=True, transpose_a=True)
                return tiles.at[_at(i, j)].set(block.T)

            # All products come before all solves: on a CPU the two run in different thread pools, and
            # each pool's idle threads keep spinning for a while after a switch.
            tiles, diagonal = fori_loop(j, count, subtract, (state[0], ridges[j]))
            corner = cholesky(
                tiles[_at(j, j)] + jnp.diag(jnp.where(real[j], ridges[j], 1)), symmetrize_input=False
            )
            tiles = fori_loop(j + 1, count, divide, tiles.at[_at(j, j)].set(corner))
            # A pivot is its row's diagonal less a sum of up to `size` terms. NaN fails too.
            noise = 4 * jnp.sqrt(size.astype(tiles.dtype)) * jnp.finfo(tiles.dtype).eps * diagonal
            return tiles, state[1] & jnp.all(jnp.diag(corner) ** 2 > noise, where=real[j])

        empty = jnp.zeros((count * (count + 1) // 2, tile, tile), ridges.dtype)
        return cls(*fori_loop(0, count, add_column, (empty, jnp.array(True))))

    @staticmethod
    @jax.jit
    def of_tiles(
        tiles: Float[Array, "packed tile tile"], ridges: Float[Array, "count tile"], size: Int[Array, ""]
    ) -> "TiledCholesky":
        """For a matrix that is stored as the factor is."""
        return TiledCholesky.of_blocks(lambda i, j: tiles[_at(i, j)], ridges, size)

    @staticmethod
    def require_room(n_rows: int, n_features: int, copies: int = 1) -> None:
        """Refuse a factor past the limit, or past the device's memory."""
        if n_rows > MOST_ROWS:
            raise MfjaxError(
                f"An exact kernel fit takes up to {MOST_ROWS:,} points, and there are {n_rows:,}. {_FEWER}"
            )
        n_bytes = TiledCholesky.n_bytes(n_rows, n_features, copies)
        require_device_memory(n_bytes, f"A kernel fit on {n_rows} points", _FEWER)

    @staticmethod
    def n_bytes(n_rows: int, n_features: int, copies: int = 1) -> int:
        """Beside the factor, a fit holds some working tiles and copies of the features and labels.

        It has two `copies` of that size if the matrix is kept beside its factor.
        """
        count, tile = tiling(n_rows)
        words = tile**2 * (copies * count * (count + 1) // 2 + 16) + n_rows * (4 * n_features + tile)
        return words * jnp.result_type(float).itemsize

    def pivots(self) -> Float[np.ndarray, " padded"]:
        """The squares of L's diagonal."""
        count = int((2 * len(self.tiles)) ** 0.5)
        return np.concatenate([np.diag(self.tiles[i * (i + 3) // 2]) for i in range(count)], dtype=float) ** 2

    def solve(
        self, right: Float[Array, "rows columns"], sizes: Int[Array, " columns"]
    ) -> Float[Array, "rows columns"]:
        """A⁻¹ right, where each column's A is the leading block of its size."""
        return self.backward(jnp.where(jnp.arange(len(right))[:, None] < sizes[None], self.forward(right), 0))

    def forward(
        self, right: Float[Array, "rows columns"], zeros: int | Array = 0
    ) -> Float[Array, "rows columns"]:
        """L⁻¹ right, which begins with so many `zeros`. No row of the result depends on a later row."""
        blocks = split(right)
        first = zeros // blocks.shape[1]

        def substitute(i: Array, x: Array) -> Array:
            rest = fori_loop(first, i, lambda j, rest: rest - self.tiles[_at(i, j)] @ x[j], x[i])
            return x.at[i].set(triangular_solve(self.tiles[_at(i, i)], rest, left_side=True, lower=True))

        return unsplit(fori_loop(first, len(blocks), substitute, blocks), len(right))

    def backward(self, right: Float[Array, "rows columns"]) -> Float[Array, "rows columns"]:
        """L⁻ᵀ right. A column that ends in zeros meets only the leading block above them."""
        blocks = split(right)
        count = len(blocks)

        def substitute(step: Array, x: Array) -> Array:
            i = count - 1 - step
            rest = fori_loop(i + 1, count, lambda j, rest: rest - x[j].T @ self.tiles[_at(j, i)], x[i].T)
            return x.at[i].set(triangular_solve(self.tiles[_at(i, i)], rest, lower=True).T)

        return unsplit(fori_loop(0, count, substitute, blocks), len(right))


def _at(i: Array, j: Array) -> Array:
    return i * (i + 1) // 2 + j
