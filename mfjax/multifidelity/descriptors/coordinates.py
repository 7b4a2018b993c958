"""A descriptor as a part of the kernel, which is how its parameters are tuned."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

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
        def features(rows: ArrayLike) -> Array:
            atoms = jnp.reshape(rows, (-1, self.descriptor.n_atoms, 4))
            return jax.vmap(self.descriptor)(atoms[:, :, 0].astype(int), atoms[:, :, 1:])

        return self.descriptor.kernel(self.inner).matrix(features(x), features(y))


class Coordinates(Descriptor):
    """The rows of `OnCoordinates`, with the atoms in the order of the descriptor `of`."""

    of: Descriptor

    def __call__(
        self, numbers: Int[Array, " atoms"], positions: Float[Array, "atoms 3"]
    ) -> Float[Array, " d"]:
        return jnp.column_stack([numbers, positions]).ravel()

    @classmethod
    def beneath(cls, of: Descriptor) -> "Coordinates":
        return cls(of, elements=of.elements, counts=of.counts, n_atoms=of.n_atoms)

    def order(self, data: Dataset) -> Int[np.ndarray, "frames atoms"]:
        return self.of.order(data)
