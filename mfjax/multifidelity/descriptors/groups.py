"""A frame's bonds and its bonded groups of four atoms, as sites whose features are their distances."""

from functools import lru_cache
from itertools import permutations
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from ase.data import covalent_radii
from jaxtyping import Array, Float, Int

from mfjax.multifidelity.descriptors.bonds import FADING, BondGraph, bonded_pairs

# With more bonds at one atom, as in a metal, the groups would be too many.
MOST_BONDS = 6


class Groups(NamedTuple):
    """Rows of a kind and the atoms, padded with zeros. `fours` are chains, and stars about the second atom.

    A group that has symmetries is listed once for each, so the order of the atoms changes no sum.
    """

    bonds: Int[np.ndarray | Array, "*frames _bonds 3"]
    fours: Int[np.ndarray | Array, "*frames _fours 5"]


@lru_cache(maxsize=2**14)
def groups_of(graph: BondGraph, elements: tuple[int, ...], with_fours: bool) -> Groups:
    species = (1 + np.searchsorted(elements, graph[0])).tolist()
    pairs, near = bonded_pairs(graph).tolist(), [[] for _ in species]
    for i, j in pairs:
        near[i].append(j)
        near[j].append(i)

    def row(atoms: tuple[int, ...] | list[int], star: bool = False) -> list[int]:
        kind = 0
        for atom in atoms:
            kind = kind * (len(elements) + 1) + species[atom]
        return [2 * kind + star, *atoms]

    bonds, fours = [row(sorted(pair, key=species.__getitem__)) for pair in pairs], []
    for b, neighbours in enumerate(near if with_fours else []):
        for a, c in permutations(neighbours, 2):
            chains = ((a, b, c, d) for d in near[c] if d not in (a, b))
            fours += [row(chain) for chain in chains if row(chain)[0] <= row(chain[::-1])[0]]
        for a, c, d in permutations(neighbours, 3):
            if species[a] <= species[c] <= species[d]:
                fours.append(row((a, b, c, d), star=True))
    return Groups(np.array(bonds, np.int32).reshape(-1, 3), np.array(fours, np.int32).reshape(-1, 5))


def group_sites(
    table: Int[np.ndarray | Array, "groups _size"],
    numbers: Int[Array, " atoms"],
    distances: Float[Array, "atoms atoms"],
    *,
    fading: bool,
) -> Float[Array, "groups _width"]:
    """Each group's kind, weight and distances. With `fading`, the weight goes to zero as a bond breaks."""
    kinds, atoms = table[:, 0], table[:, 1:]
    i, j = np.tril_indices(atoms.shape[1], -1)
    lengths, weights = distances[atoms[:, i], atoms[:, j]], (kinds > 0).astype(distances.dtype)
    if fading:
        radii = jnp.asarray(covalent_radii)[numbers]
        gaps = lengths - radii[atoms[:, i]] - radii[atoms[:, j]]
        t = ((FADING[1] - gaps) / (FADING[1] - FADING[0])).clip(0, 1)
        strengths = t**3 * (10 - 15 * t + 6 * t**2)
        weights *= strengths[:, 0]
        if atoms.shape[1] == 4:  # the pairs come as 10, 20, 21, 30, 31, 32
            weights *= strengths[:, 2] * jnp.where(kinds % 2 == 1, strengths[:, 4], strengths[:, 5])
    return jnp.column_stack([kinds, weights, lengths])
