"""Eigenvectors as a fixed basis, in which degenerate orbitals do no harm to derivatives."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float

from mfjax.dft.eigenproblem.eigen import degeneracy, diagonalise, inverse_gaps, orthogonaliser
from mfjax.runtime.primitives import by_rule_only


def orthonormal(vectors: Float[Array, "n k"], metric: Float[Array, "k k"]) -> Float[Array, "n k"]:
    """Gram-Schmidt on columns whose inner products are `metric`. Zero columns stay zero."""
    lower = jnp.linalg.cholesky(metric + jnp.diag(jnp.diag(metric) == 0).astype(metric.dtype))
    return solve_triangular(lower, vectors.T, lower=True).T


class Eigenbasis(NamedTuple):
    """The solutions of HC = SCε, held fixed but for staying orthonormal.

    `energies` have no derivative. `reduced` is CᵀHC: diagonal in value, but not in its derivatives.
    """

    energies: Float[Array, " n"]
    vectors: Float[Array, "n n"]
    reduced: Float[Array, "n n"]

    @classmethod
    @jax.default_matmul_precision("highest")
    def of(cls, h: Float[Array, "n n"], s: Float[Array, "n n"]) -> "Eigenbasis":
        energies, vectors = diagonalise(lax.stop_gradient(h), orthogonaliser(lax.stop_gradient(s)))
        vectors = orthonormal(vectors, vectors.T @ s @ vectors)
        return cls(energies, vectors, vectors.T @ h @ vectors)

    @jax.default_matmul_precision("highest")
    def spanning(self, chosen: Bool[Array, " n"], width: int) -> Float[Array, "n width"]:
        """Columns, in this basis, that span the `chosen` solutions. Those lie among the first `width`.

        Single eigenvectors have no derivative at a degeneracy, but the space they span does. It is spanned
        by 1 + T for the block T that decouples the chosen orbitals (o) from the others (v):
            A_vo + A_vv T - T A_oo - T A_ov T = 0.
        T is zero here, and its derivatives of every order divide by the gaps between the two sets alone.
        """
        reduced, block = self.reduced, ~chosen[:, None] & chosen[None, :width]
        unit = jnp.where(chosen[None, :width], jnp.eye(len(reduced), width, dtype=reduced.dtype), 0)
        factors = jnp.where(block, -inverse_gaps(self.energies, degeneracy(reduced.dtype))[:, :width], 0)

        def coupling(t: Array) -> Array:
            image = reduced @ (unit + t)
            return image - t @ image[:width]

        def divide(linear: Callable, right: Array) -> Array:
            def by_gaps(_: Callable, value: Array) -> Array:
                return factors * value

            return lax.custom_linear_solve(linear, right, by_gaps, by_gaps)

        # Under vmap, `custom_root` needs its guess to be batched wherever its equation is.
        return unit + lax.custom_root(coupling, 0 * factors, lambda _, t: by_rule_only(t, reduced), divide)

    @jax.default_matmul_precision("highest")
    def level(self, energy: Float[Array, ""]) -> Float[Array, ""]:
        """One of `energies` with its derivatives, which for a degenerate set are those of the set's mean."""
        chosen = jnp.abs(self.energies - energy) <= degeneracy(energy.dtype)
        levels = jnp.diag(self.reduced @ self.spanning(chosen, len(chosen)))
        mean = jnp.where(chosen, levels, 0).sum() / chosen.sum().clip(1).astype(levels.dtype)
        return energy + (mean - lax.stop_gradient(mean))
