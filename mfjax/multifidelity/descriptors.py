"""Feature vectors of molecules. Zeros pad the atoms and the features, and change no distance."""

import abc
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from mfjax.data import Dataset
from mfjax.errors import MfjaxError, require_memory
from mfjax.multifidelity.composition import element_counts, elements_of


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
    charges = numbers.astype(positions.dtype)
    products = jnp.outer(charges, charges) * (1 - jnp.eye(len(charges), dtype=charges.dtype))
    squares = ((positions[:, None] - positions[None, :]) ** 2).sum(axis=-1)
    return products / jnp.sqrt(jnp.where(products > 0, squares, 1)) + jnp.diag(charges**2.4 / 2)


class Descriptor(eqx.Module):
    """A map from one zero-padded frame to features, with room for `counts` atoms of each of `elements`."""

    elements: tuple[int, ...] = eqx.field(static=True)
    counts: tuple[int, ...] = eqx.field(static=True)
    n_atoms: int = eqx.field(static=True)

    reads_atom_order: ClassVar[bool] = False

    @classmethod
    def covering(cls, *frames: Dataset) -> "Descriptor":
        """The narrowest descriptor of this kind that has room for all of `frames`."""
        elements = np.unique(np.concatenate([elements_of(part) for part in frames]))
        counts = np.max([element_counts(part, elements).max(axis=0) for part in frames], axis=0)
        n_atoms = max(int(part.n_atoms.max()) for part in frames)
        return cls(tuple(elements.tolist()), tuple(counts.tolist()), n_atoms)

    @abc.abstractmethod
    def __call__(
        self, numbers: Int[Array, " atoms"], positions: Float[Array, "atoms 3"]
    ) -> Float[Array, " d"]:
        """The features of one frame. Pure and differentiable."""

    def describe(self, data: Dataset) -> Float[np.ndarray, "frames d"]:
        """The features of every frame, computed in batches of one shape."""
        size = int(np.clip(2**21 // sum(self.counts) ** 2, 1, 128))
        parts = []
        for start in range(0, len(data), size):
            rows = np.arange(start, start + size).clip(max=len(data) - 1)
            batch = data.without_labels().batch(rows, n_atoms=self.n_atoms)
            parts.append(np.asarray(_describe(self, batch.numbers, batch.positions))[: len(data) - start])
            if start == 0:
                require_memory(32 * len(data) * parts[0].shape[1], "The descriptor", "Use fewer frames.")
        features = np.concatenate(parts)
        finite = np.isfinite(features).all(axis=1)
        if not finite.all():
            raise MfjaxError(
                f"Frame {data.ids[finite.argmin()]} has two atoms in one place. Mend or remove it."
            )
        return features


@jax.jit
def _describe(descriptor: Descriptor, numbers: Array, positions: Array) -> Array:
    return jax.vmap(descriptor)(numbers, positions)


class Coulomb(Descriptor):
    """The Coulomb matrix with the atoms in the order given."""

    reads_atom_order: ClassVar[bool] = True

    def __call__(
        self, numbers: Int[Array, " atoms"], positions: Float[Array, "atoms 3"]
    ) -> Float[Array, " d"]:
        return coulomb_matrix(numbers, positions)


class SortedCoulomb(Descriptor):
    """The Coulomb matrix sorted by row norm. It jumps where two norms cross."""

    def __call__(
        self, numbers: Int[Array, " atoms"], positions: Float[Array, "atoms 3"]
    ) -> Float[Array, " d"]:
        return coulomb_matrix(numbers, positions, sort=True)


class BagOfBonds(Descriptor):
    """The off-diagonal Coulomb entries, sorted within each pair of elements.

    It is continuous and ignores the order of the atoms. A frame for which there is no room gives NaN.
    """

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


DESCRIPTORS: dict[str, type[BagOfBonds | Coulomb | SortedCoulomb]] = {
    "bag-of-bonds": BagOfBonds,
    "coulomb": Coulomb,
    "sorted-coulomb": SortedCoulomb,
}
