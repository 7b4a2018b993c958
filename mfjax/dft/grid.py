"""The integration grid, in chunks, with Becke's weights computed in JAX."""

import copy
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float
from pyscf.dft import gen_grid, radi

from mfjax.dft.streams import on_cpu


class Grid(eqx.Module):
    """Points in Bohr and their weights. Padding has zero weight."""

    points: Float[Array, "chunks 3 points"]
    weights: Float[Array, "chunks points"]


def chunk_size(n_orbitals: int) -> int:
    """Points per chunk: on a CPU, what keeps the orbital values in a core's cache."""
    if on_cpu():
        return 128 if n_orbitals < 150 else 256
    return 16384


def atomic_grids(grids: Any) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each atom's points around the origin, and their volumes."""
    mol = grids.mol
    table = grids.gen_atomic_grids(mol, grids.atom_grid, grids.radi_method, grids.level, grids.prune)
    return [table[mol.atom_symbol(atom)] for atom in range(mol.natm)]


def count_points(grids: Any) -> int:
    """The size of a PySCF grid, built or not."""
    if grids.coords is None and _is_becke(grids):
        return sum(len(volumes) for _, volumes in atomic_grids(grids))
    return len(_built(grids).weights)


def build_grid(grids: Any, n_points: int, n_atoms: int, chunk: int) -> Grid:
    """The points and weights of a PySCF grid, padded. `grids` itself is left as it is."""
    n_chunks = -(-n_points // chunk)

    def chunked(values: np.ndarray, mode: Any) -> np.ndarray:
        padding = [(0, n_chunks * chunk - len(values))] + [(0, 0)] * (values.ndim - 1)
        return np.moveaxis(np.pad(values, padding, mode).reshape(n_chunks, chunk, *values.shape[1:]), 1, -1)

    if grids.coords is not None or not _is_becke(grids):
        grids = _built(grids)
        return Grid(*jax.device_put((chunked(grids.coords, "edge"), chunked(grids.weights, "constant"))))
    mol, atomic = grids.mol, atomic_grids(grids)
    positions = mol.atom_coords()
    points = np.concatenate(
        [offsets + centre for (offsets, _), centre in zip(atomic, positions, strict=True)]
    )
    volumes = np.concatenate([volumes for _, volumes in atomic])
    owners = np.repeat(np.arange(mol.natm, dtype=np.int32), [len(volumes) for _, volumes in atomic])
    shifts = np.zeros((n_atoms, n_atoms))
    if grids.radii_adjust is not None and grids.atomic_radii is not None:
        first, second = np.indices((mol.natm, mol.natm))
        shifts[first, second] = grids.radii_adjust(mol, grids.atomic_radii)(
            first, second, np.zeros(first.shape)
        )
    points = jax.device_put(chunked(points, "edge"))
    positions = np.pad(positions, [(0, n_atoms - mol.natm), (0, 0)])
    weights = _becke_weights(
        points, chunked(volumes, "constant"), chunked(owners, "edge"), positions, shifts, mol.natm
    )
    return Grid(points, weights)


def _is_becke(grids: Any) -> bool:
    """Whether `_becke_weights` is what PySCF would do with this object."""
    return (
        type(grids) is gen_grid.Grids
        and not {"build", "get_partition"} & vars(grids).keys()
        and grids.becke_scheme is gen_grid.original_becke
        and grids.radii_adjust in (None, radi.treutler_atomic_radii_adjust, radi.becke_atomic_radii_adjust)
    )


def _built(grids: Any) -> Any:
    return grids if grids.coords is not None else copy.copy(grids).build()


@jax.jit
def _becke_weights(
    points: Array, volumes: Array, owners: Array, positions: Array, shifts: Array, n_real: Array
) -> Array:
    """Becke, J. Chem. Phys. 88, 2547: each point's volume times its owner's share of the fuzzy cells."""
    atoms = jnp.arange(len(positions))
    real = atoms < n_real
    pairs = real[:, None] & (atoms[:, None] != atoms[None, :])
    separations = jnp.linalg.norm(positions[:, None] - positions[None, :], axis=-1)
    inverse = 1 / jnp.where(pairs & real[None, :], separations, jnp.inf)

    def weigh(chunk: tuple[Array, Array, Array]) -> Array:
        points, volumes, owners = chunk
        distances = jnp.sqrt(
            sum((p[None, :] - c[:, None]) ** 2 for p, c in zip(points, positions.T, strict=True))
        )
        # Axes: the other atom, the cell's atom, the point.
        mu = (distances[None, :, :] - distances[:, None, :]) * inverse[:, :, None]
        mu += shifts.T[:, :, None] * (1 - mu * mu)
        for _ in range(3):
            mu *= 1.5 - 0.5 * mu * mu
        cells = jnp.where(pairs[:, :, None], 0.5 - 0.5 * mu, 1).prod(axis=0) * real[:, None]
        return (
            volumes * jnp.where(atoms[:, None] == owners[None, :], cells, 0).sum(axis=0) / cells.sum(axis=0)
        )

    return lax.map(weigh, (points, volumes, owners))
