"""Starting an SCF from a predicted Hamiltonian."""

from typing import Protocol, runtime_checkable

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from mfjax.dft.eigenproblem.eigen import diagonalise, orthogonaliser
from mfjax.dft.kohn_sham import filled
from mfjax.dft.system import System

Matrix = Float[Array, "n n"]
_INTRUDER_MARGIN = 0.1  # Eh above the baseline's LUMO


@runtime_checkable
class Predictor(Protocol):
    """A pytree that predicts Fock matrices, as a `hamiltonian.Network` does."""

    def check(self, system: System) -> None:
        """Refuse a system that it was not made for, unless that is being traced."""
        ...

    def from_system(self, system: System, baseline: Matrix, *, tolerance: float) -> Matrix:
        """H, given the Fock matrix of the system's guess, and to this orbital gradient if it iterates."""
        ...


@jax.jit
def safe_start(system: System, h: ArrayLike, baseline: ArrayLike) -> Matrix:
    """`h`, or `baseline` if it is not finite or would fill an orbital high among the baseline's empty ones.

    A nearly singular overlap magnifies a rough prediction's errors until such orbitals drop among the
    occupied ones. An SCF from there can end in the wrong state. A swap of frontier orbitals is let through.
    """
    h, baseline = jnp.where(jnp.isfinite(h).all(), h, baseline), jnp.asarray(baseline)
    x = orthogonaliser(system.overlap)
    lumo = jnp.append(diagonalise(baseline, x)[0], jnp.inf)[system.n_occupied]
    occupied = filled(system, diagonalise(h, x)[1])
    excess = occupied.T @ (baseline - jnp.minimum(lumo, 1e3) * system.overlap) @ occupied
    return jnp.where(jnp.linalg.eigvalsh(excess)[-1] > _INTRUDER_MARGIN, baseline, h)
