"""The Kohn-Sham energy and its derivative, the Fock matrix."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from mfjax.dft.eigenproblem.eigen import Eigenpairs, diagonalise, eigh, symmetric_pair
from mfjax.dft.eigenproblem.occupied import occupied_orbitals
from mfjax.dft.spin import Matrices, Orbitals, both_spins, density_of, each_spin, for_each_spin, occupancy
from mfjax.dft.system import System, whole
from mfjax.dft.xc import exchange_correlation
from mfjax.errors import MfjaxError
from mfjax.runtime.precision import require_precision

Scalar = Float[Array, ""]


def matrix_of(system: System, matrix: ArrayLike) -> Matrices:
    """The symmetric part of a user's matrix in the working precision, with zeros for padded orbitals."""
    require_precision("mfjax.dft")
    matrix, mask = jnp.asarray(matrix), system.orbital_mask

    def one(matrix: Array) -> Array:
        return jnp.where(mask[:, None] & mask[None, :], symmetric_pair(matrix, system.overlap)[0], 0)

    if system.shape.n_spins == 1:
        return one(matrix)
    if matrix.ndim != 3 or len(matrix) != 2:
        raise MfjaxError(f"A matrix of shape {matrix.shape} has no spins. Stack those of α and β.")
    return jax.vmap(one)(matrix)


def coulomb(system: System, density: Matrices) -> Matrices:
    return for_each_spin(system.repulsion.coulomb(both_spins(density)), density)


def _factor(occupied: Orbitals | None) -> Orbitals | None:
    """C with 2CCᵀ for each density."""
    return occupied if occupied is None or occupancy(occupied) == 2 else occupied / 2**0.5


def exact_exchange(system: System, density: Matrices, occupied: Orbitals | None) -> Matrices:
    """The functional's share of -K/2, or of each spin's -K, which is zero unless it is a hybrid."""
    functional, field = system.functional, jnp.zeros_like(density)
    for fraction, integrals in (
        (functional.exact_exchange, system.repulsion),
        (
            functional.long_range_exchange,
            system.long_range if functional.omega == system.plan.omega else None,
        ),
    ):
        if fraction is not None:
            if integrals is None or not integrals.has_exchange:
                raise MfjaxError("This system has no exchange integrals. Build it again with functional=...")
            field -= fraction / occupancy(density) * each_spin(integrals.exchange, density, _factor(occupied))
    return field


@partial(jax.jit, static_argnames="n_occupied")
def density_factor(density: ArrayLike, n_occupied: int) -> Orbitals:
    """Columns whose `density_of` is `density`, to make exchange cheaper, if the rank is at most twice
    `n_occupied`. That holds for the MINAO density of all but a few cations.
    """
    values, vectors = each_spin(lambda one: tuple(jnp.linalg.eigh(one)), jnp.asarray(density))
    kept = values[..., None, -2 * n_occupied :].clip(0) / occupancy(vectors)
    return vectors[..., -2 * n_occupied :] * jnp.sqrt(kept)


def energy_and_fock(
    system: System, density: Matrices, occupied: Orbitals | None = None, exchange: Matrices | None = None
) -> tuple[Scalar, Matrices]:
    """E and F = dE/dD. Where the density is `density_of(occupied)`, passing those orbitals saves work.

    So does passing its `exact_exchange`, for a caller that needs it too.
    """
    exchange = exact_exchange(system, density, occupied) if exchange is None else exchange
    field, core = coulomb(system, density) + exchange, for_each_spin(system.core, density)
    xc, potential = xc_of(system, density, occupied)
    total = system.nuclear_repulsion + jnp.vdot(density, core + field / 2) + xc
    if system.functional.dispersion:
        if system.dispersion is None or system.functional.dispersion != system.plan.dispersion:
            raise MfjaxError("This system lacks that dispersion energy. Build it again with functional=...")
        total += system.dispersion
    return total, core + field + potential


def xc_of(system: System, density: Matrices, occupied: Orbitals | None) -> tuple[Scalar, Matrices]:
    return exchange_correlation(system, density, _factor(occupied))


def from_orbitals(system: System, occupied: Orbitals) -> tuple[Scalar, Matrices]:
    return energy_and_fock(system, density_of(occupied), occupied)


def occupied_of(system: System, h: Matrices) -> Orbitals:
    return each_spin(
        lambda h, count: occupied_orbitals(h, system.overlap, count, system.shape.n_occupied),
        h,
        system.n_occupied,
    )


def lagrangian(system: System, h: Matrices) -> Callable[[System], Scalar]:
    """A function of a nearby system that changes as the energy does, if `h` is self-consistent.

    The energy is stationary in the orbitals, so they stay fixed, and the last term keeps them orthonormal.
    """
    occupied = occupied_of(system, h)
    density = density_of(occupied)
    weighted = both_spins(density @ h @ density) / occupancy(h)
    return lambda nearby: from_orbitals(nearby, occupied)[0] - jnp.vdot(weighted, nearby.overlap)


def solutions_of(h: Matrices, x: Float[Array, "n n"]) -> Eigenpairs:
    return each_spin(lambda one: diagonalise(one, x), h)


def filled(system: System, orbitals: Matrices) -> Orbitals:
    """The occupied columns of `orbitals`, padded with zero columns."""
    kept = orbitals[..., : system.shape.n_occupied]
    columns = jnp.broadcast_to(jnp.arange(kept.shape[-1]), kept.shape)
    return jnp.where(columns < system.n_occupied[..., None, None], kept, 0)


def orbital_gradient(system: System, x: Float[Array, "n n"], fock: Matrices, occupied: Orbitals) -> Matrices:
    """(FDS - SDF) / √2 in the orthonormal basis `x`. Its norm is that of PySCF's gradient."""

    def one(fock: Array, own: Array) -> Array:
        product = (x.T @ (fock @ own)) @ (x.T @ (system.overlap @ own)).T
        return occupancy(occupied) / 2**0.5 * (product - product.T)

    return each_spin(one, fock, occupied)


@jax.jit
def energy(system: System, density: ArrayLike) -> Scalar:
    """The total energy of a density in hartree, with the repulsion of the nuclei and any dispersion."""
    return whole(system, energy_and_fock(system, matrix_of(system, density))[0])


@jax.jit
def fock(system: System, density: ArrayLike) -> Matrices:
    """F = core + J - K/2 + V_xc for any symmetric density, as PySCF's `get_fock(dm=density)` gives it."""
    return whole(system, energy_and_fock(system, matrix_of(system, density))[1])


@jax.jit
def fock_from_orbitals(system: System, occupied: ArrayLike) -> Matrices:
    """The Fock matrix of the density 2 occupied occupiedᵀ. For hybrids it is faster than `fock`.

    An open shell's orbitals are stacked by spin, with zero columns to spare, and hold one electron each.
    """
    require_precision("mfjax.dft")
    occupied, rows = jnp.asarray(occupied), system.guess.shape[:-1]
    if occupied.shape[:-1] != rows or jnp.iscomplexobj(occupied):
        raise MfjaxError(
            f"Orbitals of shape {occupied.shape} do not fit. Give real columns of length {rows[-1]}"
            f"{', stacked for α and β' if len(rows) > 1 else ''}."
        )
    mask = for_each_spin(system.orbital_mask[:, None], occupied)
    return whole(system, from_orbitals(system, jnp.where(mask, occupied.astype(float), 0))[1])


@partial(jax.jit, static_argnames="truncation")
def fock_from_hamiltonian(system: System, h: ArrayLike, *, truncation: float | None = None) -> Matrices:
    """The Fock matrix of the occupied orbitals of `h`. It equals `h` when `h` is self-consistent.

    With `truncation`, the gradient goes through `eigh` and its clipped factors 1/gap.
    """
    h = matrix_of(system, h)
    if truncation is None:
        occupied = occupied_of(system, h)
    else:
        occupied = filled(system, each_spin(lambda h: eigh(h, system.overlap, truncation=truncation)[1], h))
    return whole(system, from_orbitals(system, occupied)[1])
