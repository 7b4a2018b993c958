"""How far a Hamiltonian is from a label, or from being self-consistent."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from mfjax import dft

Matrix = Float[np.ndarray | Array, "orbitals orbitals"]


def self_consistency_residual(
    h: Matrix, system: dft.System, *, truncation: float | None = None
) -> Float[Array, "orbitals orbitals"]:
    """H - F(D(H)), in hartree: `h` less the Fock matrix of its own occupied orbitals. Zero on padding.

    Derivatives pass through the eigenproblem and the Fock build, and are exact at degenerate orbitals.
    With a `truncation` they pass through `dft.eigh`, which clips its factors 1/gap at that size.
    """
    real = system.orbital_mask
    fock = dft.fock_from_hamiltonian(system, h, truncation=truncation)
    return jnp.where(real[:, None] & real[None, :], h - fock, 0)


def self_consistency_loss(
    h: Matrix, system: dft.System, *, truncation: float | None = None
) -> Float[Array, ""]:
    """‖H - F(D(H))‖², the squared Frobenius norm in hartree². It vanishes at a solution of the SCF."""
    return jnp.sum(self_consistency_residual(h, system, truncation=truncation) ** 2)


def label_loss(h: Matrix, label: Matrix, system: dft.System) -> Float[Array, ""]:
    """MAE + RMSE of `h` against `label` over the system's real orbitals, in hartree."""
    real = system.orbital_mask
    return distance(jnp.where(real[:, None] & real[None, :], h - label, 0), jnp.sum(real))[0]


def distance(error: Matrix, n_orbitals: Int[Array, ""]) -> tuple[Float[Array, ""], Float[Array, ""]]:
    """The loss of labels and replay, MAE + RMSE over a padded matrix's real entries, and the MAE alone.

    Unlike a square, its gradient keeps its size as the error falls, and no one frame outweighs the others.
    """
    mae = jnp.abs(error).sum() / n_orbitals**2
    return mae + jnp.sqrt((error**2).sum() + 1e-20) / n_orbitals, mae
