"""The Coulomb matrix, and two ways to sort it."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from mfjax.data import Dataset
from mfjax.multifidelity.descriptors.base import Descriptor, separations

_KERNELS = ("matern", "laplacian")


def coulomb_matrix(
    numbers: Int[ArrayLike, " atoms"], positions: Float[ArrayLike, "atoms 3"], *, sort: bool = False
) -> Float[Array, " atoms*(atoms+1)//2"]:
    """The lower triangle, by rows, of Zᵢ Zⱼ / |Rᵢ - Rⱼ| with Zᵢ^2.4 / 2 on the diagonal, as in qmllib.

    Positions are in Å, and an atomic number of zero is padding. `sort` orders the atoms by falling row norm.
    """
    matrix = _square_matrix(jnp.asarray(numbers), jnp.asarray(positions))
    if sort:
        # Rounded, so that atoms equal by symmetry keep their order on every machine.
        order = jnp.argsort(-jnp.round((matrix**2).sum(axis=1), 6))
        matrix = matrix[order][:, order]
    return matrix[np.tril_indices(len(matrix))]


def _square_matrix(
    numbers: Int[Array, " atoms"], positions: Float[Array, "atoms 3"]
) -> Float[Array, "atoms atoms"]:
    charges, (real, distances, _) = numbers.astype(positions.dtype), separations(numbers, positions)
    return real * jnp.outer(charges, charges) / distances + jnp.diag(charges**2.4 / 2)


class Coulomb(Descriptor):
    """The Coulomb matrix with the atoms in the order given."""

    kernels: ClassVar[tuple[str, ...]] = _KERNELS

    def reads_atom_order(self, data: Dataset) -> bool:
        return True

    def __call__(
        self, numbers: Int[Array, " atoms"], positions: Float[Array, "atoms 3"]
    ) -> Float[Array, " d"]:
        return coulomb_matrix(numbers, positions)


class SortedCoulomb(Descriptor):
    """The Coulomb matrix sorted by row norm. It jumps where two norms cross."""

    kernels: ClassVar[tuple[str, ...]] = _KERNELS

    def __call__(
        self, numbers: Int[Array, " atoms"], positions: Float[Array, "atoms 3"]
    ) -> Float[Array, " d"]:
        return coulomb_matrix(numbers, positions, sort=True)


class BagOfBonds(Descriptor):
    """The off-diagonal Coulomb entries, sorted within each pair of elements.

    It is continuous and ignores the order of the atoms. A frame for which there is no room gives NaN.
    """

    kernels: ClassVar[tuple[str, ...]] = _KERNELS

    def __call__(
        self, numbers: Int[Array, " atoms"], positions: Float[Array, "atoms 3"]
    ) -> Float[Array, " d"]:
        # Slot (Z, r) takes the frame's r-th atom of the element Z.
        slots = np.repeat(self.elements, self.counts)
        ranks = np.concatenate([np.arange(1, count + 1) for count in self.counts])
        same = slots[:, None] == numbers[None, :]
        holds = same & (same.cumsum(axis=1) == ranks[:, None])
        matrix = _square_matrix(slots * holds.any(axis=1), positions[holds.argmax(axis=1)])
        i, j = np.tril_indices(len(slots), -1)
        bags = jnp.asarray(slots[i] * 128 + slots[j])
        pairs = -jax.lax.sort((bags, -matrix[i, j]), num_keys=2)[1]
        # A lone atom has no pair, so its diagonal entry tells it from the other elements' atoms.
        entries = jnp.append(pairs, jnp.where(holds.sum() == 1, matrix.trace(), 0))
        return jnp.where(holds.sum() == (numbers > 0).sum(), entries, jnp.nan)
