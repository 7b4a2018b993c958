"""The Kohn-Sham energy and its derivative, the Fock matrix."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from mfjax.dft.eigenproblem.eigen import eigh, symmetric_pair
from mfjax.dft.eigenproblem.occupied import occupied_orbitals
from mfjax.dft.system import System
from mfjax.dft.xc import exchange_correlation
from mfjax.errors import MfjaxError
from mfjax.runtime.precision import require_precision


def matrix_of(system: System, matrix: ArrayLike) -> Float[Array, "n n"]:
    """The symmetric part of a user's matrix in the working precision, with zeros for padded orbitals."""
    require_precision("mfjax.dft")
    mask = system.orbital_mask
    return jnp.where(mask[:, None] & mask[None, :], symmetric_pair(matrix, system.overlap)[0], 0)


def exact_exchange(
    system: System, density: Float[Array, "n n"], occupied: Float[Array, "n k"] | None
) -> Float[Array, "n n"]:
    """The functional's share of -K/2, which is zero unless it is a hybrid."""
    functional, field = system.functional, jnp.zeros_like(density)
    for fraction, integrals in (
        (functional.exact_exchange, system.repulsion),
        (functional.long_range_exchange, system.long_range),
    ):
        if fraction is not None:
            if integrals is None or not integrals.has_exchange:
                raise MfjaxError("This system has no exchange integrals. Build it again with functional=...")
            field -= fraction / 2 * integrals.exchange(density, occupied)
    return field


@partial(jax.jit, static_argnames="n_occupied")
def density_factor(density: ArrayLike, n_occupied: int) -> Float[Array, "n k"]:
    """C with 2CCᵀ = `density`, to make exchange cheaper, if the rank is at most twice `n_occupied`.

    That holds for the MINAO density of all but a few cations.
    """
    values, vectors = jnp.linalg.eigh(density)
    return vectors[:, -2 * n_occupied :] * jnp.sqrt(values[None, -2 * n_occupied :].clip(0) / 2)


def energy_and_fock(
    system: System,
    density: Float[Array, "n n"],
    occupied: Float[Array, "n k"] | None = None,
    exchange: Float[Array, "n n"] | None = None,
) -> tuple[Float[Array, ""], Float[Array, "n n"]]:
    """E and F = dE/dD. Where the density is 2 occupied occupiedᵀ, passing that factor saves work.

    So does passing its `exact_exchange`, for a caller that needs it too.
    """
    exchange = exact_exchange(system, density, occupied) if exchange is None else exchange
    field = system.repulsion.coulomb(density) + exchange
    xc, potential = exchange_correlation(system, density, occupied)
    total = system.nuclear_repulsion + jnp.vdot(density, system.core + field / 2) + xc
    return total, system.core + field + potential


def from_orbitals(
    system: System, occupied: Float[Array, "n k"]
) -> tuple[Float[Array, ""], Float[Array, "n n"]]:
    return energy_and_fock(system, 2 * occupied @ occupied.T, occupied)


def occupied_of(system: System, h: Float[Array, "n n"]) -> Float[Array, "n k"]:
    return occupied_orbitals(h, system.overlap, system.n_occupied, system.shape.n_occupied)


def filled(system: System, orbitals: Float[Array, "n n"]) -> Float[Array, "n k"]:
    """The occupied columns of `orbitals`, padded with zero columns."""
    width = system.shape.n_occupied
    return jnp.where(jnp.arange(width)[None, :] < system.n_occupied, orbitals[:, :width], 0)


def orbital_gradient(
    system: System, x: Float[Array, "n n"], fock: Float[Array, "n n"], occupied: Float[Array, "n k"]
) -> Float[Array, "n n"]:
    """(FDS - SDF) / √2 in the orthonormal basis `x`. Its norm is that of PySCF's gradient, 2 F_vo."""
    product = 2**0.5 * (x.T @ (fock @ occupied)) @ (x.T @ (system.overlap @ occupied)).T
    return product - product.T


@jax.jit
def energy(system: System, density: ArrayLike) -> Float[Array, ""]:
    """The total energy of a density in hartree, the repulsion of the nuclei included."""
    return energy_and_fock(system, matrix_of(system, density))[0]


@jax.jit
def fock(system: System, density: ArrayLike) -> Float[Array, "n n"]:
    """F = core + J - K/2 + V_xc for any symmetric density, as PySCF's `get_fock(dm=density)` gives it."""
    return energy_and_fock(system, matrix_of(system, density))[1]


@jax.jit
def fock_from_orbitals(system: System, occupied: ArrayLike) -> Float[Array, "n n"]:
    """The Fock matrix of the density 2 occupied occupiedᵀ. For hybrids it is faster than `fock`."""
    require_precision("mfjax.dft")
    occupied, n = jnp.asarray(occupied), system.shape.n_orbitals
    if occupied.ndim != 2 or len(occupied) != n or jnp.iscomplexobj(occupied):
        raise MfjaxError(f"Orbitals of shape {occupied.shape} do not fit. Give real columns of length {n}.")
    return from_orbitals(system, jnp.where(system.orbital_mask[:, None], occupied.astype(float), 0))[1]


@partial(jax.jit, static_argnames="truncation")
def fock_from_hamiltonian(
    system: System, h: ArrayLike, *, truncation: float | None = None
) -> Float[Array, "n n"]:
    """The Fock matrix of the occupied orbitals of `h`. It equals `h` when `h` is self-consistent.

    With `truncation`, the gradient goes through `eigh` and its clipped factors 1/gap.
    """
    h = matrix_of(system, h)
    if truncation is None:
        return from_orbitals(system, occupied_of(system, h))[1]
    return from_orbitals(system, filled(system, eigh(h, system.overlap, truncation=truncation)[1]))[1]
