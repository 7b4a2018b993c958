"""Smooth functions of a Hamiltonian, differentiated by divided differences."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from mfjax.dft.eigenproblem.derivatives import remainder
from mfjax.dft.eigenproblem.eigen import DROPPED_ENERGY, degeneracy, inverse_gaps, symmetric_pair
from mfjax.dft.eigenproblem.eigenbasis import Eigenbasis


@jax.default_matmul_precision("highest")
def matrix_function(f: Callable[[Array], ArrayLike], h: ArrayLike, s: ArrayLike) -> Float[Array, "n n"]:
    """C f(ε) Cᵀ for the solutions of HC = SCε, such as a density at finite temperature.

    `f` takes one orbital energy and gives one number. First and second derivatives in `h`, `s` and whatever
    `f` closes over are right in either mode and at any degeneracy. Third derivatives in `h` and `s` are NaN.
    """
    energies, vectors, reduced = Eigenbasis.of(*symmetric_pair(h, s))
    energies = jnp.where(energies < DROPPED_ENERGY, energies, energies[0])  # their vectors are zero
    values, slopes, curvatures = (
        jnp.asarray(jax.vmap(g)(energies), energies.dtype)
        for g in (f, jax.jacfwd(f), jax.jacfwd(jax.jacfwd(f)))
    )
    # The divided differences f[a, b] and f[a, a, b], by Hermite's interpolation where a and b are close.
    inverse = inverse_gaps(energies, degeneracy(energies.dtype) ** 0.5 / 4)
    close = inverse == 0
    hermite = (slopes[:, None] + slopes[None, :]) / 2 - _differences(energies) * _differences(curvatures) / 12
    first = jnp.where(close, hermite, _differences(values) * inverse)
    second = jnp.where(
        close, curvatures[:, None] / 3 + curvatures[None, :] / 6, (first - slopes[:, None]) * inverse
    )
    # Daleckii and Krein's series in the change E of CᵀHC, which is zero but has derivatives:
    #   f(ε + E)_ac = f(a) δ_ac + f[a, c] E_ac + Σ_b f[a, b, c] E_ab E_bc + ...
    # where f[a, b, c] = (f[b, c] - f[a, b]) / (c - a), or the mean of f[a, a, b] and f[c, c, b].
    change = reduced - lax.stop_gradient(reduced)
    linear = first * change
    half = jnp.where(close, (second * change) @ change / 2, (change @ linear) * inverse)
    return vectors @ (jnp.diag(values) + linear + half + half.T + remainder(3, change)) @ vectors.T


def _differences(x: Float[Array, " n"]) -> Float[Array, "n n"]:
    return x[None, :] - x[:, None]
