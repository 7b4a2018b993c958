"""The occupied space of a Hamiltonian, differentiable in either mode and to any order."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, ArrayLike, Float

from mfjax.dft.eigen import diagonalise, inverse_gaps, orthogonaliser, symmetric_pair
from mfjax.errors import MfjaxError


def _orthonormal(vectors: Array, metric: Array) -> Array:
    """Gram-Schmidt on columns whose inner products are `metric`. Zero columns stay zero."""
    lower = jnp.linalg.cholesky(metric + jnp.diag(jnp.diag(metric) == 0).astype(metric.dtype))
    return solve_triangular(lower, vectors.T, lower=True).T


@jax.default_matmul_precision("highest")
def occupied_orbitals(
    h: Float[Array, "n n"], s: Float[Array, "n n"], n_occupied: ArrayLike, width: int
) -> Float[Array, "n width"]:
    """Orthonormal orbitals that span the lowest `n_occupied` solutions, followed by zero columns.

    Single eigenvectors have no derivative at a degeneracy, but the space they span does. So the
    eigenvectors serve only as a fixed basis, in which that space is spanned by 1 + T for the
    virtual-occupied block T that decouples the two sets:

        A_vo + A_vv T - T A_oo - T A_ov T = 0.

    T is zero here, and its derivatives of every order divide by occupied-virtual gaps alone.
    """
    energies, basis = diagonalise(lax.stop_gradient(h), orthogonaliser(lax.stop_gradient(s)))
    basis = _orthonormal(basis, basis.T @ s @ basis)
    reduced = basis.T @ h @ basis
    filled = jnp.arange(len(h)) < jnp.asarray(n_occupied)
    block = ~filled[:, None] & filled[None, :width]
    unit = jnp.where(filled[None, :width], jnp.eye(len(h), width, dtype=h.dtype), 0)
    factors = jnp.where(block, -inverse_gaps(energies)[:, :width], 0)

    def coupling(t: Array) -> Array:
        image = reduced @ (unit + t)
        return image - t @ image[:width]

    def divide(linear: Callable, right: Array) -> Array:
        def by_gaps(_: Callable, value: Array) -> Array:
            return factors * value

        return lax.custom_linear_solve(linear, right, by_gaps, by_gaps)

    spanning = unit + lax.custom_root(coupling, jnp.zeros_like(unit), lambda _, t: t, divide)
    return _orthonormal(basis @ spanning, spanning.T @ spanning)


@jax.jit
@jax.default_matmul_precision("highest")
def _density_matrix(h: Array, s: Array, n_occupied: ArrayLike) -> Array:
    occupied = occupied_orbitals(h, s, n_occupied, len(h))
    return 2 * occupied @ occupied.T


def density_matrix(h: ArrayLike, s: ArrayLike, n_occupied: ArrayLike) -> Float[Array, "n n"]:
    """D = 2 C_occ C_occᵀ from the lowest `n_occupied` solutions of HC = SCε. `n_occupied` may be traced.

    Derivatives in `h` and `s` are exact whatever is degenerate among the occupied, or the virtual, orbitals.
    """
    h, s = symmetric_pair(h, s)
    if isinstance(n_occupied, int | np.integer) and not 0 <= n_occupied <= len(h):
        raise MfjaxError(f"{n_occupied} of {len(h)} orbitals cannot be occupied. Count electron pairs.")
    return _density_matrix(h, s, n_occupied)
