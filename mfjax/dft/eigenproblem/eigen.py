"""The generalised symmetric eigenproblem HC = SCε, with a gradient that survives degeneracy."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import DTypeLike
from jaxtyping import Array, ArrayLike, Bool, Float

from mfjax.dft.eigenproblem.derivatives import differentiable_if
from mfjax.errors import MfjaxError

# PySCF's threshold: combinations of basis functions with a smaller squared norm are dropped.
LINEAR_DEPENDENCE = 1e-6
DROPPED_ENERGY = 1e6

Eigenpairs = tuple[Float[Array, "*spin n"], Float[Array, "*spin n n"]]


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
    return vectors * jnp.where(dropped, 0, lax.rsqrt(jnp.where(dropped, 1, -norms)))[None, :]


@jax.default_matmul_precision("highest")
def diagonalise(h: Float[Array, "n n"], x: Float[Array, "n n"]) -> Eigenpairs:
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


def inverse_gaps(energies: Float[Array, " n"], least: float) -> Float[Array, "n n"]:
    """1 / (ε_j - ε_i) at [i, j], and zero for pairs that are no more than `least` apart."""
    gaps = energies[None, :] - energies[:, None]
    close = jnp.abs(gaps) <= least
    return jnp.where(close, 0, 1 / jnp.where(close, 1, gaps))


def _pushed_apart(energies: Float[Array, " n"]) -> Float[Array, " n"]:
    """The energies with each degenerate set spread about its mean, and all others as they are.

    The spacing balances its own bias against the rounding of a difference that is divided by it.
    """
    spacing = degeneracy(energies.dtype) / 4 * jnp.sqrt(jnp.maximum(jnp.abs(energies), 1))
    slack = energies - jnp.cumsum(jnp.where(energies < DROPPED_ENERGY, spacing, 0))
    return energies + ((lax.cummax(slack) - slack) + (lax.cummin(slack, reverse=True) - slack)) / 2


def _crowded(energies: Float[Array, " n"]) -> Bool[Array, " n"]:
    """The levels so near another that rounding, divided twice by the gap, would show."""
    near = jnp.abs(energies[:, None] - energies[None, :]) < degeneracy(energies.dtype) ** (2 / 3)
    return (near.sum(axis=0) > 1) & (energies < DROPPED_ENERGY)


@jax.default_matmul_precision("highest")
def _response(solution: Eigenpairs, truncation: float | None, h_dot: Array, s_dot: Array) -> Eigenpairs:
    # With A = Cᵀ dH C, B = Cᵀ dS C and the mean energy m_ij of each pair:
    #   dε = diag(A - mB),   dC = C U,   U = -B/2 + (A - mB) / (ε_j - ε_i).
    # The last term is a rotation. For C f(ε) Cᵀ its cotangent holds f(ε_j) - f(ε_i), so the quotient is
    # f'(ε) at a degeneracy, provided that f has seen the two energies a little apart.
    energies, orbitals = solution
    a, b = (orbitals.T @ dot @ orbitals for dot in (h_dot, s_dot))
    coupling = a - b * (energies[:, None] + energies[None, :]) / 2
    factors = inverse_gaps(energies, 0.0)
    if truncation is not None:
        factors = jnp.clip(factors, -truncation, truncation)
    return jnp.diag(coupling), orbitals @ (factors * (coupling + coupling.T) / 2 - b / 2)


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _eigh(h: Array, s: Array, truncation: float | None) -> Eigenpairs:
    return diagonalise(h, orthogonaliser(s))


def _forward(h: Array, s: Array, truncation: float | None) -> tuple[Eigenpairs, Eigenpairs]:
    solution = _without_degeneracy(h, s, truncation)
    return solution, solution


def _backward(truncation: float | None, solution: Eigenpairs, cotangents: Eigenpairs) -> tuple[Array, Array]:
    energies, orbitals = solution
    # A second derivative divides twice by a gap only where the orbitals on its sides are read.
    read = (cotangents[1] != 0).any(axis=0)
    energies = differentiable_if(~(read & _crowded(energies)).any(), energies)
    response = partial(_response, (energies, orbitals), truncation)
    return jax.linear_transpose(response, orbitals, orbitals)(cotangents)


_eigh.defvjp(_forward, _backward)


@partial(jax.custom_jvp, nondiff_argnums=(2,))
def _without_degeneracy(h: Array, s: Array, truncation: float | None) -> Eigenpairs:
    """The solution of a matrix next to `h`. Its own rule serves the derivative of a gradient."""
    energies, orbitals = diagonalise(h, orthogonaliser(s))
    return _pushed_apart(energies), orbitals


@_without_degeneracy.defjvp
def _without_degeneracy_jvp(
    truncation: float | None, primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Eigenpairs, Eigenpairs]:
    energies, orbitals = _without_degeneracy(*primals, truncation)
    guarded = differentiable_if(~_crowded(energies).any(), energies)
    return (energies, orbitals), _response((guarded, orbitals), truncation, *tangents)


@partial(jax.jit, static_argnames="truncation")
def eigh(h: ArrayLike, s: ArrayLike, *, truncation: float | None = None) -> Eigenpairs:
    """Solve HC = SCε: ascending energies, and orbitals in columns with CᵀSC = 1.

    Directions in which `s` is singular, padding among them, come last as zero columns with the energy 1e6.
    The reverse-mode gradient is right for whatever does not depend on the choice of orbitals within a
    degenerate set. So is its derivative, unless degenerate orbitals are read: it is then NaN.
    `matrix_function` and `density_matrix` have that one too, and forward mode.
    `truncation` clips each factor 1/gap at that size, which biases the gradient.
    """
    if truncation is not None and not truncation > 0:
        raise MfjaxError(f"Factors 1/gap cannot be clipped at {truncation}. Give a positive truncation.")
    return _eigh(*symmetric_pair(h, s), truncation)
