"""The generalised symmetric eigenproblem HC = SCε, with a gradient that survives degeneracy."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, ArrayLike, Float

from mfjax.errors import MfjaxError

# PySCF's threshold: combinations of basis functions with a smaller squared norm are dropped.
LINEAR_DEPENDENCE = 1e-6
DROPPED_ENERGY = 1e6


def symmetric_pair(h: ArrayLike, s: ArrayLike) -> tuple[Array, Array]:
    """The symmetric parts of two square matrices, in their common precision."""
    h, s = jnp.asarray(h), jnp.asarray(s)
    if h.ndim != 2 or h.shape != s.shape or h.shape != h.shape[::-1]:
        raise MfjaxError(
            f"A matrix of shape {h.shape} does not go with an overlap of shape {s.shape}. "
            "Give square matrices of one size, and use jax.vmap for a batch."
        )
    if jnp.iscomplexobj(h) or jnp.iscomplexobj(s):
        raise MfjaxError("Complex matrices are not supported. Give real symmetric ones.")
    dtype = jnp.result_type(h, s, float)
    h, s = h.astype(dtype), s.astype(dtype)
    return (h + h.T) / 2, (s + s.T) / 2


def orthogonaliser(s: Float[Array, "n n"]) -> Float[Array, "n n"]:
    """X with XᵀSX = 1, but for zero columns in place of dropped directions, which come last."""
    norms, vectors = jnp.linalg.eigh(-s)
    # A clearly negative norm is not dropped but gives NaN: such a matrix is no overlap.
    least = max(LINEAR_DEPENDENCE, 100 * float(jnp.finfo(s.dtype).eps))
    dropped = (-norms <= least) & (norms < 100 * least)
    return vectors * jnp.where(dropped, 0, jax.lax.rsqrt(jnp.where(dropped, 1, -norms)))[None, :]


@jax.default_matmul_precision("highest")
def diagonalise(
    h: Float[Array, "n n"], x: Float[Array, "n n"]
) -> tuple[Float[Array, " n"], Float[Array, "n n"]]:
    """Energies and orbitals in the space that the orthogonaliser `x` spans."""
    dropped = ~x.any(axis=0)
    reduced = x.T @ h @ x
    # Just above the spectrum, dropped directions sort last and cost the others no digits.
    ceiling = 2 * jnp.abs(reduced).sum(axis=0).max() + 1
    energies, vectors = jnp.linalg.eigh(reduced + jnp.diag(ceiling * dropped))
    return jnp.where(dropped, DROPPED_ENERGY, energies), jnp.where(dropped[None, :], 0, x @ vectors)


def degeneracy(dtype: DTypeLike) -> float:
    """The gap below which two levels count as one: half the working digits."""
    return float(jnp.finfo(dtype).eps) ** 0.5


def inverse_gaps(energies: Float[Array, " n"]) -> Float[Array, "n n"]:
    """1 / (ε_j - ε_i) at [i, j], and zero for degenerate pairs."""
    gaps = energies[None, :] - energies[:, None]
    degenerate = jnp.abs(gaps) < degeneracy(gaps.dtype)
    return jnp.where(degenerate, 0, 1 / jnp.where(degenerate, 1, gaps))


@jax.custom_jvp
def _first_order_only(energies: Float[Array, " n"]) -> Float[Array, " n"]:
    """The identity, with a NaN derivative at a degeneracy, where a left-out rotation would count."""
    return energies


@_first_order_only.defjvp
def _first_order_only_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (energies,), (energies_dot,) = primals, tangents
    degenerate = (jnp.diff(energies) < degeneracy(energies.dtype)) & (energies[1:] < DROPPED_ENERGY)
    return energies, energies_dot * jnp.where(degenerate.any(), jnp.nan, 1).astype(energies.dtype)


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _eigh(h: Array, s: Array, truncation: float | None) -> tuple[Array, Array]:
    return diagonalise(h, orthogonaliser(s))


def _forward(h: Array, s: Array, truncation: float | None) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    solution: Any = _eigh(h, s, truncation)
    return solution, solution


@jax.default_matmul_precision("highest")
def _backward(
    truncation: float | None, solution: tuple[Array, Array], cotangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    # With A = Cᵀ dH C, B = Cᵀ dS C and the mean energy m_ij of each pair:
    #   dε = diag(A - mB),   dC = C U,   U = -B/2 + (A - mB) / (ε_j - ε_i).
    # The last term is a rotation. Between degenerate orbitals it changes nothing that is well
    # defined, so leaving it out there is exact.
    (energies, orbitals), (energies_bar, orbitals_bar) = solution, cotangents
    factors = inverse_gaps(_first_order_only(energies))
    if truncation is not None:
        factors = jnp.clip(factors, -truncation, truncation)
    u_bar = orbitals.T @ orbitals_bar
    a_bar = factors * (u_bar - u_bar.T) / 2 + jnp.diag(energies_bar)
    b_bar = -a_bar * (energies[:, None] + energies[None, :]) / 2 - (u_bar + u_bar.T) / 4
    return orbitals @ a_bar @ orbitals.T, orbitals @ b_bar @ orbitals.T


_eigh.defvjp(_forward, _backward)


@partial(jax.jit, static_argnames="truncation")
def eigh(
    h: ArrayLike, s: ArrayLike, *, truncation: float | None = None
) -> tuple[Float[Array, " n"], Float[Array, "n n"]]:
    """Solve HC = SCε: ascending energies, and orbitals in columns with CᵀSC = 1.

    Directions in which `s` is singular, padding among them, come last as zero columns with the energy 1e6.
    The reverse-mode gradient is exact for whatever does not depend on the choice of orbitals within a
    degenerate set. Second derivatives are NaN there; `density_matrix` has exact ones, and forward mode.
    `truncation` clips each factor 1/gap at that size, which biases the gradient.
    """
    if truncation is not None and not truncation > 0:
        raise MfjaxError(f"Factors 1/gap cannot be clipped at {truncation}. Give a positive truncation.")
    return _eigh(*symmetric_pair(h, s), truncation)
