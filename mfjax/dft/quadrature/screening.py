"""Which orbitals matter on each chunk of a large molecule's grid.

Array shapes may not depend on the geometry. So every chunk ranks the shells and primitives by
importance, and takes the smallest of a few fixed tiers that holds all those that matter.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Int

from mfjax.dft.quadrature.orbitals import Basis, Points, Shells
from mfjax.runtime.devices import on_cpu

# A primitive is left out when its overlap with any other, on one chunk, cannot exceed about this.
THRESHOLD = 1e-10
# The tiers below the whole basis, as the number of atoms whose p shells they hold.
_NEIGHBOURHOODS = (15, 19, 24, 31)


class Ranking(NamedTuple):
    """For each chunk: its tier, and the primitives and then the shells of each l, most important first."""

    tier: Int[Array, "*chunks"]
    orders: tuple[Int[Array, "*chunks _"], ...]


def is_screened(n_atoms: int) -> bool:
    """Whether tiers pay. On an accelerator, choosing one would stall the device at every chunk."""
    return on_cpu() and bool(_fractions(n_atoms))


def _fractions(n_atoms: int) -> list[float]:
    return [size / n_atoms for size in _NEIGHBOURHOODS if size < 0.85 * n_atoms]


def tiers(basis: Basis, n_atoms: int) -> list[tuple[int, ...]]:
    """How many primitives, and shells of each l, every tier holds. The last holds all."""
    counts = np.array([len(basis.exponents), *(len(group.first_orbital) for group in basis.shells)])
    # s shells reach further than p shells; polarisation shells and most primitives, less far.
    powers = np.array([1.4, 0.8, 1.0, *[1.4] * len(counts)])[: len(counts)]
    return [tuple(np.ceil(counts * f**powers).astype(int).tolist()) for f in [*_fractions(n_atoms), 1.0]]


@jax.jit(static_argnames="n_atoms")
def rank(basis: Basis, points: tuple[Array, ...], weights: Array, n_atoms: int) -> Ranking:
    capacities = np.array(tiers(basis, n_atoms))

    def rank_chunk(chunk: tuple[Points, Array]) -> Ranking:
        norms = jnp.sqrt(basis.gaussians(chunk[0]) ** 2 @ jnp.abs(chunk[1]))
        # The factor r^l is taken at a typical radius of each primitive.
        terms = [
            jnp.abs(group.coefficients) * (norms * (1 + 4 / basis.exponents) ** (ell / 2))[group.primitives]
            for ell, group in enumerate(basis.shells)
        ]
        primitives = jnp.zeros_like(norms)
        for group, term in zip(basis.shells, terms, strict=True):
            primitives = primitives.at[group.primitives].max(term)
        importances = [primitives, *(term.max(axis=0) for term in terms)]
        needed = jnp.stack([(x * primitives.max() > THRESHOLD).sum() for x in importances])
        tier = (needed[None, :] > capacities).any(axis=1).sum()
        return Ranking(tier, tuple(jnp.argsort(-x).astype(jnp.int32) for x in importances))

    return lax.map(rank_chunk, (points, weights))


def leading(basis: Basis, orders: tuple[Array, ...], capacities: tuple[int, ...]) -> Basis:
    """The leading primitives and shells of one chunk's ranking."""
    primitives, *shells = (order[:capacity] for order, capacity in zip(orders, capacities, strict=True))
    place = jnp.full(len(basis.exponents), -1).at[primitives].set(jnp.arange(len(primitives)))
    groups = []
    for group, chosen in zip(basis.shells, shells, strict=True):
        where = place[group.primitives[:, chosen]]
        coefficients = jnp.where(where < 0, 0, group.coefficients[:, chosen])
        centres = tuple(x[chosen] for x in group.centres)
        groups.append(Shells(centres, jnp.maximum(where, 0), coefficients, group.first_orbital[chosen]))
    return Basis(tuple(x[primitives] for x in basis.centres), basis.exponents[primitives], tuple(groups))


def compact_order(points: np.ndarray, chunk: int) -> np.ndarray:
    """An order of `points` in which every run of `chunk` is close together: the leaves of a k-d tree."""
    order, pending = np.arange(len(points)), [(0, len(points))]
    while pending:
        start, stop = pending.pop()
        if left := -(-(stop - start) // chunk) // 2 * chunk:
            members = order[start:stop]
            widest = points[members[::16]].var(axis=0).argmax()
            order[start:stop] = members[np.argpartition(points[members, widest], left)]
            pending += [(start, start + left), (start + left, stop)]
    return order
