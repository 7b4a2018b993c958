"""Inverse distances of one molecule, and a kernel averaged over the ways to number its atoms."""

from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from mfjax.data import Dataset
from mfjax.errors import MfjaxError
from mfjax.multifidelity.core.kernels import Kernel, Radial
from mfjax.multifidelity.descriptors.base import Descriptor, room_for
from mfjax.multifidelity.descriptors.bonds import LONGEST_BOND, BondGraph, matches, reduced_lengths

# Each symmetry costs one more kernel matrix, and the features grow with the square of the atoms.
MOST_SYMMETRIES, MOST_ATOMS = 48, 64
_FRAMES_PER_PASS = 1024


class InverseDistances(Descriptor):
    """1 / rᵢⱼ for the atoms `numbers`, whose `bonds` index the pairs of the lower triangle.

    A frame's bonds are as many of its closest pairs, and its atoms are put in the order that matches them.
    """

    numbers: tuple[int, ...] = eqx.field(static=True)
    bonds: tuple[int, ...] = eqx.field(static=True)

    kernels: ClassVar[tuple[str, ...]] = ("gaussian", "matern")

    @classmethod
    def covering(cls, *frames: Dataset) -> "InverseDistances":
        """The descriptor of the one molecule in `frames`. Anything else is refused."""
        first = frames[0]
        size = int(first.n_atoms[0])
        if not 2 <= size <= MOST_ATOMS or (first.n_atoms != size).any():
            raise MfjaxError(f"inverse-distances needs one molecule of 2 to {MOST_ATOMS} atoms. Use local.")
        lengths = reduced_lengths(first[:: max(len(first) // 256, 1)], size)
        counts = (lengths < LONGEST_BOND).sum(axis=1)
        typical = np.argsort(counts, kind="stable")[len(counts) // 2]
        numbers = tuple(first.numbers[typical * max(len(first) // 256, 1), :size].tolist())
        bonds = tuple(np.flatnonzero(lengths[typical] < LONGEST_BOND).tolist())
        if len(_symmetries((numbers, bonds))) > MOST_SYMMETRIES:
            raise MfjaxError(f"The molecule has over {MOST_SYMMETRIES} symmetries. Use the descriptor local.")
        descriptor = cls(*room_for(first), numbers, bonds)
        for part in frames:
            for start in range(0, len(part), _FRAMES_PER_PASS):
                descriptor.order(part[start : start + _FRAMES_PER_PASS])
        return descriptor

    def widened(self, frames: Dataset) -> "InverseDistances":
        return self

    def __call__(
        self, numbers: Int[Array, " atoms"], positions: Float[Array, "atoms 3"]
    ) -> Float[Array, " d"]:
        i, j = np.tril_indices(self.n_atoms, -1)
        return 1 / jnp.linalg.norm(positions[i] - positions[j], axis=1)

    def kernel(self, radial: Radial) -> Kernel:
        i, j = np.tril_indices(self.n_atoms, -1)
        pair = np.zeros((self.n_atoms, self.n_atoms), int)
        pair[i, j] = pair[j, i] = np.arange(len(i))
        orders = np.array(_symmetries((self.numbers, self.bonds)))
        return Symmetrised(radial, jnp.asarray(pair[orders[:, i], orders[:, j]]))

    def order(self, data: Dataset) -> Int[np.ndarray, "frames atoms"]:
        size, orders = self.n_atoms, [None] * len(data)
        if data.numbers.shape[1] >= size:
            closest = np.sort(np.argsort(reduced_lengths(data, size), axis=1)[:, : len(self.bonds)], axis=1)
            graphs = zip(
                map(tuple, data.numbers[:, :size].tolist()), map(tuple, closest.tolist()), strict=True
            )
            orders = [next(iter(matches((self.numbers, self.bonds), graph, 1)), None) for graph in graphs]
        for name, order, count in zip(data.ids, orders, data.n_atoms, strict=True):
            if order is None or count != size:
                raise MfjaxError(
                    f"Frame {name} has other atoms or bonds than the molecule of inverse-distances. "
                    "Remove it, or fit with the descriptor local."
                )
        return np.array(orders)


class Symmetrised(Kernel):
    """The mean of `inner` over a group of `permutations` of the features."""

    inner: Kernel
    permutations: Int[Array, "symmetries d"]

    def matrix(self, x: Float[ArrayLike, "m d"], y: Float[ArrayLike, "n d"]) -> Float[Array, "m n"]:
        x, y = jnp.asarray(x), jnp.asarray(y)

        @jax.checkpoint
        def add(total: Array, permutation: Array) -> tuple[Array, None]:
            return total + self.inner.matrix(x[:, permutation], y), None

        start = jnp.zeros((len(x), len(y)), x.dtype)
        return jax.lax.scan(add, start, self.permutations)[0] / len(self.permutations)


def _symmetries(graph: BondGraph) -> list[list[int]]:
    return matches(graph, graph, MOST_SYMMETRIES + 1)
