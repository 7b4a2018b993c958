"""The integration grid, in chunks, with Becke's weights computed in JAX."""

import copy
from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int
from pyscf.dft import gen_grid, radi

from mfjax.dft.quadrature.orbitals import Basis, Points, squared_distances
from mfjax.dft.quadrature.screening import Ranking, compact_order, is_screened, rank
from mfjax.runtime.devices import on_cpu

_ATOMIC_GRIDS: dict[tuple, tuple[np.ndarray, np.ndarray]] = {}


class Cells(eqx.Module):
    """What Becke's weights are made of: each point's atom and volume, and the shifts between the cells."""

    owners: Int[Array, "chunks points"]
    volumes: Float[Array, "chunks points"]
    shifts: Float[Array, "atoms atoms"]
    n_atoms: Int[Array, ""]


class Grid(eqx.Module):
    """The x, y and z of the points in Bohr, and their weights. Padding has zero weight.

    Without `cells`, the grid cannot move with the atoms.
    """

    points: tuple[Float[Array, "chunks points"], ...]
    weights: Float[Array, "chunks points"]
    ranking: Ranking | None
    cells: Cells | None

    def moved(
        self, old: Float[Array, "atoms 3"], new: Float[Array, "atoms 3"], basis: Basis | None
    ) -> "Grid":
        """With each point carried along by its atom. `basis` is at the `new` positions."""
        assert self.cells is not None
        points = tuple(
            x + step[self.cells.owners] for x, step in zip(self.points, (new - old).T, strict=True)
        )
        weights = _becke_weights(points, tuple(new.T), self.cells)
        ranking = self.ranking and rank(*lax.stop_gradient((basis, points, weights)), len(new))
        return replace(self, points=points, weights=weights, ranking=ranking)


def atomic_grids(grids: Any) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each atom's points around the origin, and their volumes."""
    mol, recipe = grids.mol, (grids.radi_method, grids.level, grids.prune)
    symbols = [mol.atom_symbol(atom) for atom in range(mol.natm)]
    keys = [(s, repr(grids.atom_grid), *recipe, radi.ATOM_SPECIFIC_TREUTLER_GRIDS) for s in symbols]
    if not all(key in _ATOMIC_GRIDS for key in keys):
        table = gen_grid.gen_atomic_grids(mol, grids.atom_grid, *recipe)
        _ATOMIC_GRIDS.update({key: table[key[0]] for key in keys})
    return [_ATOMIC_GRIDS[key] for key in keys]


def is_becke(grids: Any) -> bool:
    """Whether this object is yet to be built, and PySCF would build it as `_becke_weights` does."""
    return (
        grids.coords is None
        and type(grids) is gen_grid.Grids
        and not {"build", "get_partition", "gen_atomic_grids"} & vars(grids).keys()
        and grids.radi_method.__module__ == radi.__name__
        and _has_beckes_cells(grids)
    )


def _has_beckes_cells(grids: Any) -> bool:
    adjustments = None, radi.treutler_atomic_radii_adjust, radi.becke_atomic_radii_adjust
    return grids.becke_scheme is gen_grid.original_becke and grids.radii_adjust in adjustments


def private_grids(grids: Any, mol: Any) -> Any:
    """A copy of a PySCF grid, built by PySCF if its recipe is one that JAX cannot follow."""
    grids = copy.copy(grids)
    grids.mol = mol
    return grids.build() if grids.coords is None and not is_becke(grids) else grids


def count_points(grids: Any) -> int:
    """Rounded up as PySCF pads a grid when it builds it, so that running an object keeps its shape."""
    count = sum(len(volumes) for _, volumes in atomic_grids(grids)) if is_becke(grids) else len(grids.weights)
    return -(-count // 8) * 8


def coarse_grids(mol: Any) -> Any:
    """PySCF's coarsest grid. It gives a poor potential, but the change of one to about a hundredth."""
    return gen_grid.Grids(mol).set(level=0)


def build_grid(grids: Any, basis: Basis | None, n_points: int, n_atoms: int, mixed_precision: bool) -> Grid:
    """The points and weights of `private_grids`, padded to `n_points` or more. A `basis` is screened."""
    screened = basis is not None and is_screened(n_atoms)
    # Smaller chunks screen better and lose less in a float32 sum. Larger ones share better between cores.
    largest = (1024 if screened or mixed_precision else 2048) if on_cpu() else 32768
    n_chunks = -(-n_points // largest)
    chunk = -(-n_points // (32 * n_chunks)) * 32
    mol, owners = grids.mol, None
    if is_becke(grids):
        offsets, volumes = zip(*atomic_grids(grids), strict=True)
        owners = np.repeat(np.arange(mol.natm, dtype=np.int32), list(map(len, volumes)))
        coordinates = np.concatenate(
            [x + centre for x, centre in zip(offsets, mol.atom_coords(), strict=True)]
        )
        volumes = np.concatenate(volumes)
    else:
        coordinates, volumes = np.asarray(grids.coords), np.asarray(grids.weights)
        if _has_beckes_cells(grids) and np.shape(grids.atm_idx) == volumes.shape:
            owners, volumes = grids.atm_idx.clip(0), grids.quadrature_weights
    order = compact_order(coordinates, chunk) if screened else slice(None)

    def chunked(values: np.ndarray, mode: Any) -> Array:
        return jnp.asarray(
            np.pad(values[order], (0, n_chunks * chunk - len(values)), mode).reshape(-1, chunk)
        )

    points, cells = tuple(chunked(x, "edge") for x in coordinates.T), None
    weights = None if is_becke(grids) else chunked(np.asarray(grids.weights), "constant")
    if owners is not None:
        shifts, positions = np.zeros((n_atoms, n_atoms)), np.zeros((3, n_atoms))
        positions[:, : mol.natm] = mol.atom_coords().T
        if grids.radii_adjust is not None and grids.atomic_radii is not None:
            i, j = np.indices((mol.natm, mol.natm))
            shifts[i, j] = grids.radii_adjust(mol, grids.atomic_radii)(i, j, np.zeros(i.shape))
        tables = jax.device_put((shifts, np.array(mol.natm)))
        cells = Cells(chunked(owners, "edge"), chunked(volumes, "constant"), *tables)
        own = _becke_weights(points, tuple(positions), cells)
        if weights is None:
            weights = own
        elif not np.allclose(own, weights, rtol=0, atol=1e4 * np.finfo(own.dtype).eps * volumes.max()):
            cells = None  # the user has changed the points or the weights
    assert weights is not None
    return Grid(points, weights, rank(basis, points, weights, n_atoms) if basis and screened else None, cells)


@jax.jit
def _becke_weights(points: tuple[Array, ...], positions: Points, cells: Cells) -> Array:
    """Becke, J. Chem. Phys. 88, 2547: each point's volume times its owner's share of the fuzzy cells."""
    atoms = jnp.arange(len(cells.shifts))
    real = atoms < cells.n_atoms
    pairs = real[:, None] & real[None, :] & (atoms[:, None] != atoms[None, :])
    inverse = jnp.where(pairs, lax.rsqrt(jnp.where(pairs, squared_distances(positions, positions), 1)), 0)

    @jax.checkpoint
    def weigh(chunk: tuple[Points, Array, Array]) -> Array:
        points, volumes, owners = chunk
        distances = jnp.sqrt(squared_distances(points, positions) + 1e-30)

        def cut(shares: Array, other: tuple[Array, ...]) -> tuple[Array, None]:
            # Twice the step function, so that an atom with itself or with padding (mu = 0) gives 1.
            distance, inverse, shift = other
            mu = (distances - distance[None, :]) * inverse[:, None]
            mu += shift[:, None] * (1 - mu * mu)
            for _ in range(3):
                mu *= 1.5 - 0.5 * mu * mu
            return shares * (1 - mu), None

        start = jnp.broadcast_to(real[:, None], distances.shape).astype(float)
        shares = lax.scan(
            jax.checkpoint(cut, prevent_cse=False), start, (distances, inverse, cells.shifts.T)
        )[0]
        return volumes * jnp.take_along_axis(shares, owners[None, :], axis=0)[0] / shares.sum(axis=0)

    return lax.map(weigh, (points, cells.volumes, cells.owners))
