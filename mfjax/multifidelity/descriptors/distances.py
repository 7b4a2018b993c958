"""Inverse distances of one molecule, and a kernel averaged over the ways to number its atoms."""

from collections.abc import Callable
from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from mfjax.data import Dataset
from mfjax.errors import MfjaxError
from mfjax.multifidelity.core.kernels import Kernel, gram_matrix
from mfjax.multifidelity.core.sites import OnSites, Sites, of_one_kind
from mfjax.multifidelity.descriptors.base import Descriptor
from mfjax.multifidelity.descriptors.bonds import BondGraph, matches, orders_in, typical_graph
from mfjax.multifidelity.objects import is_built_in

# Each symmetry costs one more kernel matrix, and the features grow with the square of the atoms.
MOST_SYMMETRIES, MOST_ATOMS = 48, 64


class InverseDistances(Descriptor):
    """1 / rᵢⱼ for the atoms `numbers`, whose `bonds` index the pairs of the lower triangle.

    A frame's bonds are as many of its closest pairs, and its atoms are put in the order that matches them.
    """

    numbers: tuple[int, ...] = eqx.field(static=True, default=(), kw_only=True)
    bonds: tuple[int, ...] = eqx.field(static=True, default=(), kw_only=True)

    def widened(self, *frames: Dataset) -> Descriptor:
        """The descriptor of the one molecule in `frames`, unless it has its molecule already."""
        if self.numbers:
            return self
        graph = typical_graph(frames[0])
        if graph is None or len(graph[0]) > MOST_ATOMS:
            raise MfjaxError(f"inverse-distances needs one molecule of 2 to {MOST_ATOMS} atoms. Use local.")
        if not has_inverse_distances(graph):
            raise MfjaxError(f"The molecule has over {MOST_SYMMETRIES} symmetries. Use the descriptor local.")
        descriptor = replace(super().widened(frames[0]), numbers=graph[0], bonds=graph[1])
        for part in frames:
            descriptor.order(part)
        return descriptor

    def __call__(
        self, numbers: Int[Array, " atoms"], positions: Float[Array, "atoms 3"]
    ) -> Float[Array, " d"]:
        i, j = np.tril_indices(self.n_atoms, -1)
        return 1 / jnp.linalg.norm(positions[i] - positions[j], axis=1)

    def kernel(self, inner: Kernel) -> OnSites:
        i, j = np.tril_indices(self.n_atoms, -1)
        pair = np.zeros((self.n_atoms, self.n_atoms), int)
        pair[i, j] = pair[j, i] = np.arange(len(i))
        orders = np.array(_symmetries((self.numbers, self.bonds)))
        permutations = pair[orders[:, i], orders[:, j]]
        invariant = is_built_in(inner) or _is_invariant(inner, permutations)
        return Symmetrised(inner, permutations.astype(np.int32), invariant)

    def order(self, data: Dataset) -> Int[np.ndarray, "frames atoms"]:
        orders = orders_in((self.numbers, self.bonds), data)
        for name, order in zip(data.ids, orders, strict=True):
            if order is None:
                raise MfjaxError(
                    f"Frame {name} has other atoms or bonds than the molecule of inverse-distances. "
                    "Remove it, or fit with the default descriptor."
                )
        return np.array(orders)


class Symmetrised(OnSites):
    """The mean of `inner` over a group of `permutations` of the features of each side.

    If `inner` is `invariant` under permuting both sides alike, the mean over one side is the same.
    """

    permutations: Int[np.ndarray | Array, "symmetries d"]
    invariant: bool = eqx.field(static=True)

    def sites(self, x: Float[np.ndarray | Array, "*rows d"], *, first: bool, weight: float = 1.0) -> Sites:
        copies = x[..., None, :] if self.invariant and not first else x[..., self.permutations]
        return of_one_kind(copies, weight)

    @property
    def most_alike(self) -> int:
        return len(self.permutations)

    def matrix(self, x: Float[ArrayLike, "m d"], y: Float[ArrayLike, "n d"]) -> Float[Array, "m n"]:
        x, y = jnp.asarray(x), jnp.asarray(y)
        start = jnp.zeros((len(x), len(y)), x.dtype)

        def mean(function: Callable[[Array], Array], rows: Array) -> Array:
            @jax.checkpoint
            def add(total: Array, permutation: Array) -> tuple[Array, None]:
                return total + function(rows[:, permutation]), None

            return jax.lax.scan(add, start, self.permutations)[0] / len(self.permutations)

        def one_sided(y: Array) -> Array:
            return mean(lambda x: self.inner.matrix(x, y), x)

        return one_sided(y) if self.invariant else mean(one_sided, y)


def has_inverse_distances(graph: BondGraph) -> bool:
    """Whether a molecule is within the limits of `InverseDistances`."""
    return len(graph[0]) <= MOST_ATOMS and len(_symmetries(graph)) <= MOST_SYMMETRIES


def _is_invariant(kernel: Kernel, permutations: Int[np.ndarray, "symmetries d"]) -> bool:
    """Tried with random parameters, since widths that start equal do not stay so. In doubt it is not."""
    random = np.random.default_rng(0)
    generic = jax.tree.map(
        lambda leaf: random.uniform(0.5, 1.5, leaf.shape) if eqx.is_inexact_array(leaf) else leaf, kernel
    )
    points = random.uniform(0, 1, (3, permutations.shape[1])) / np.sqrt(permutations.shape[1])
    with jax.ensure_compile_time_eval():
        grams = np.array([gram_matrix(generic, points[:, permutation]) for permutation in permutations])
    rounding = 64 * np.finfo(grams.dtype).eps * np.abs(grams).max()
    return bool(np.ptp(grams, axis=0).max() <= rounding < 1e-3 * np.ptp(grams[0, [0, 0, 1], [1, 2, 2]]))


def _symmetries(graph: BondGraph) -> list[list[int]]:
    return matches(graph, graph, MOST_SYMMETRIES + 1)
