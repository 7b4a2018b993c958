"""Forces as labels: each component is one more row of the same regression."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from mfjax.data import Dataset, Labels
from mfjax.multifidelity.core.kernels import Kernel
from mfjax.runtime.blas import serial_blas


class WithSlopes(Kernel):
    """The covariance of c f(x) + v · ∇f(x), for rows that hold x, v and c, where `inner` is that of f."""

    inner: Kernel

    def matrix(self, x: Float[ArrayLike, "m d"], y: Float[ArrayLike, "n d"]) -> Float[Array, "m n"]:
        (a, along_a, share_a), (b, along_b, share_b) = _parts(jnp.asarray(x)), _parts(jnp.asarray(y))

        # An entry depends on one row of each side, so one forward derivative serves all the rows.
        def observed(b: Array) -> Array:
            values, slopes = jax.jvp(lambda a: self.inner.matrix(a, b), (a,), (along_a,))
            return share_a * values + slopes

        values, slopes = jax.jvp(observed, (b,), (along_b,))
        return share_b.T * values + slopes

    def points(self, x: Float[np.ndarray, "m d"]) -> Float[np.ndarray, "points _width"]:
        return self.inner.points(x[x[:, -1] > 0, : x.shape[1] // 2])


def _parts(rows: Float[Array, "m d"]) -> list[Array]:
    return jnp.split(rows, [rows.shape[1] // 2, rows.shape[1] - 1], axis=1)


def internal_motions(positions: Float[np.ndarray, "atoms 3"]) -> Float[np.ndarray, "motions atoms 3"]:
    """An orthonormal basis of the displacements that neither move nor turn the molecule."""
    turns = np.cross(np.eye(3)[:, None], (positions - positions.mean(axis=0))[None]).reshape(3, -1)
    _, sizes, motions = np.linalg.svd(np.vstack([np.tile(np.eye(3), len(positions)), turns]))
    return motions[np.count_nonzero(sizes > 1e-8 * sizes[0]) :].reshape(-1, *positions.shape)


@serial_blas()
def force_rows(
    frames: Dataset, labels: Labels
) -> tuple[Int[np.ndarray, " rows"], Float[np.ndarray, "rows atoms 3"], Float[np.ndarray, "rows levels"]]:
    """The frame, the displacement and each level's slope, for every motion that is not rigid."""
    assert labels.forces is not None
    owners, displacements, slopes = [], [], []
    for row in np.flatnonzero(labels.force_mask.any(axis=1)).tolist():
        positions = frames.frame(row)[1]
        padding = frames.numbers.shape[1] - len(positions)
        motions = np.pad(internal_motions(positions), [(0, 0), (0, padding), (0, 0)])
        owners += [row] * len(motions)
        displacements.append(motions)
        slopes.append(-np.einsum("max,lax->ml", motions, labels.forces[row]))
    return np.array(owners, int), np.concatenate(displacements), np.concatenate(slopes)
