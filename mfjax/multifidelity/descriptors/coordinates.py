"""A descriptor as a part of the kernel, which is how its parameters are tuned."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from mfjax.data import Dataset
from mfjax.multifidelity.core.kernels import Kernel
from mfjax.multifidelity.descriptors.base import Descriptor


class OnCoordinates(Kernel):
    """`inner` between the features of `descriptor`, for rows that hold the atoms' numbers and positions.

    Derivatives of this kernel reach the descriptor's parameters.
    """

    descriptor: Descriptor
    inner: Kernel

    def matrix(self, x: Float[ArrayLike, "m d"], y: Float[ArrayLike, "n d"]) -> Float[Array, "m n"]:
        return self.descriptor.kernel(self.inner).matrix(self._features(x), self._features(y))

    def points(self, x: Float[np.ndarray, "m d"]) -> Float[np.ndarray, "points _width"]:
        return self.descriptor.kernel(self.inner).points(np.asarray(self._features(x)))

    @jax.jit
    def _features(self, rows: ArrayLike) -> Array:
        atoms = jnp.reshape(rows, (-1, self.descriptor.n_atoms, 4))
        return jax.vmap(self.descriptor)(atoms[:, :, 0].astype(int), atoms[:, :, 1:])


def coordinates_of(
    descriptor: Descriptor, frames: Dataset, along: Float[np.ndarray, "frames motions atoms 3"] | None = None
) -> Float[np.ndarray, "frames ..."]:
    """The rows of `OnCoordinates`, or their derivatives `along` some displacements of each frame."""
    if along is None:
        return np.dstack(descriptor.arranged(frames)).reshape(len(frames), -1)
    motions = np.moveaxis(descriptor.arranged(frames, np.moveaxis(along, 1, 3))[2], 3, 1)
    return np.pad(motions, [(0, 0), (0, 0), (0, 0), (1, 0)]).reshape(*along.shape[:2], -1)
