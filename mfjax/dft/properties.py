"""What a density or a Hamiltonian says about a molecule."""

import copy
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from mfjax.dft.boundary.settings import Settings
from mfjax.dft.eigenproblem.eigen import DROPPED_ENERGY, eigh
from mfjax.dft.kohn_sham import matrix_of
from mfjax.dft.system import System
from mfjax.errors import MfjaxError


@jax.jit
def dipole(system: System, density: ArrayLike) -> Float[Array, " 3"]:
    """The dipole moment of nuclei and electrons in atomic units, about the origin of the coordinates."""
    electrons = jnp.einsum("xij,ij->x", system.position_integrals, matrix_of(system, density))
    return system.nuclear_charges @ system.positions - electrons


@jax.jit
def populations(system: System, density: ArrayLike) -> Float[Array, " atoms"]:
    """Mulliken's electrons on each atom. Partial charges are `system.nuclear_charges` less these."""
    on_orbitals = (matrix_of(system, density) * system.overlap).sum(axis=1)
    return jnp.zeros_like(system.nuclear_charges).at[system.orbital_atoms].add(on_orbitals)


def in_field(system: System, field: ArrayLike) -> System:
    """The system in a uniform electric field, in atomic units: its energy gains -dipole · field."""
    field = jnp.asarray(field, float)
    if field.shape != (3,):
        raise MfjaxError(f"A field of shape {field.shape} has no direction. Give its x, y and z.")
    core = system.core + jnp.tensordot(field, system.position_integrals, 1)
    nuclei = system.nuclear_repulsion - system.nuclear_charges @ system.positions @ field
    return eqx.tree_at(lambda s: (s.core, s.nuclear_repulsion), system, (core, nuclei))


def forces(solver: Any, h: ArrayLike) -> Float[np.ndarray, "atoms 3"]:
    """Forces on the nuclei in Eh/Bohr from the orbitals of `h`, at the level of an RKS or RHF object.

    For a self-consistent `h` they are the exact derivative of the energy, with the grid and the
    auxiliary basis moving too. Otherwise their error is linear in that of `h`. PySCF computes the
    derivative integrals, so this function cannot be traced.
    """
    mol = Settings.read(solver).mol
    if {"get_hcore", "get_ovlp", "energy_nuc"} & vars(solver).keys():
        raise MfjaxError(
            "Forces need the derivative of a replaced get_hcore, get_ovlp or energy_nuc. Restore it."
        )
    energies, orbitals = map(np.asarray, eigh(h, mol.intor_symmetric("int1e_ovlp")))
    if not np.isfinite(orbitals).all():
        raise MfjaxError("The Hamiltonian is not finite, so it has no forces. Check where it came from.")
    kept = energies < DROPPED_ENERGY
    solver = solver.copy()
    if hasattr(solver, "grids"):
        solver.grids = copy.copy(solver.grids)  # PySCF would build the caller's
    solver.mo_energy, solver.mo_coeff = energies[kept], orbitals[:, kept]
    solver.mo_occ = 2.0 * (np.arange(kept.sum()) < mol.nelectron // 2)
    moving_grid = hasattr(solver, "grids") and _follows_its_recipe(solver.grids)
    gradients = solver.nuc_grad_method()
    if moving_grid:
        gradients.grid_response = True
    return -gradients.kernel()


def _follows_its_recipe(grids: Any) -> bool:
    """Whether the grid moves with the atoms. Points that a user placed stay where they are."""
    return grids.coords is None or np.array_equal(grids.weights, copy.copy(grids).build().weights)
