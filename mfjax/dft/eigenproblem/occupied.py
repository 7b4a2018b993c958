"""The occupied space of a Hamiltonian, differentiable in either mode and to any order."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from mfjax.dft.eigenproblem.eigen import symmetric_pair
from mfjax.dft.eigenproblem.eigenbasis import Eigenbasis, orthonormal
from mfjax.errors import MfjaxError


@jax.default_matmul_precision("highest")
def occupied_orbitals(
    h: Float[Array, "n n"], s: Float[Array, "n n"], n_occupied: ArrayLike, width: int
) -> Float[Array, "n width"]:
    """Orthonormal orbitals that span the lowest `n_occupied` solutions, followed by zero columns."""
    basis = Eigenbasis.of(h, s)
    spanning = basis.spanning(jnp.arange(len(h)) < jnp.asarray(n_occupied), width)
    return orthonormal(basis.vectors @ spanning, spanning.T @ spanning)


@jax.jit
@jax.default_matmul_precision("highest")
def _density_matrix(h: Array, s: Array, n_occupied: ArrayLike) -> Array:
    occupied = occupied_orbitals(h, s, n_occupied, len(h))
    return 2 * occupied @ occupied.T


def density_matrix(
    h: ArrayLike, s: ArrayLike, n_occupied: ArrayLike | tuple[int, int]
) -> Float[Array, "*spin n n"]:
    """D = 2 C_occ C_occᵀ from the lowest `n_occupied` solutions of HC = SCε. `n_occupied` may be traced.

    Derivatives in `h` and `s` are exact whatever is degenerate among the occupied, or the virtual, orbitals.
    With `h` and `n_occupied` stacked for α and β, it gives each spin's C_occ C_occᵀ.
    """
    if jnp.ndim(h) == 3 and np.shape(h)[:1] == np.shape(n_occupied) == (2,):
        spins = jnp.asarray(h), jnp.asarray(n_occupied)
        return jnp.stack([density_matrix(own, s, count) / 2 for own, count in zip(*spins, strict=True)])
    h, s = symmetric_pair(h, s)
    if isinstance(n_occupied, int | np.integer) and not 0 <= n_occupied <= len(h):
        raise MfjaxError(f"{n_occupied} of {len(h)} orbitals cannot be occupied. Count electron pairs.")
    return _density_matrix(h, s, n_occupied)
