"""What a density says about a molecule."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from mfjax.dft.kohn_sham import matrix_of
from mfjax.dft.spin import both_spins
from mfjax.dft.system import System, whole
from mfjax.errors import MfjaxError


@jax.jit
def dipole(system: System, density: ArrayLike) -> Float[Array, " 3"]:
    """The dipole moment of nuclei and electrons in atomic units, about the origin of the coordinates."""
    electrons = jnp.einsum("xij,ij->x", system.position_integrals, both_spins(matrix_of(system, density)))
    return whole(system, system.nuclear_charges @ system.positions - electrons)


@jax.jit
def populations(system: System, density: ArrayLike) -> Float[Array, " atoms"]:
    """Mulliken's electrons on each atom. Partial charges are `system.nuclear_charges` less these."""
    on_orbitals = (both_spins(matrix_of(system, density)) * system.overlap).sum(axis=1)
    return whole(system, jnp.zeros_like(system.nuclear_charges).at[system.orbital_atoms].add(on_orbitals))


def in_field(system: System, field: ArrayLike) -> System:
    """The system in a uniform electric field, in atomic units: its energy gains -dipole · field."""
    field = jnp.asarray(field, float)
    if field.shape != (3,):
        raise MfjaxError(f"A field of shape {field.shape} has no direction. Give its x, y and z.")
    core = system.core + jnp.tensordot(field, system.position_integrals, 1)
    nuclei = system.nuclear_repulsion - system.nuclear_charges @ system.positions @ field
    return eqx.tree_at(lambda s: (s.core, s.nuclear_repulsion), system, (core, nuclei))
