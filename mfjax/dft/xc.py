"""The exchange-correlation energy and matrix, integrated chunk by chunk."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mfjax.dft.basis import Basis
from mfjax.dft.functional import FAMILIES, Functional
from mfjax.dft.grid import Grid
from mfjax.dft.streams import accumulate, keep


def exchange_correlation(
    functional: Functional,
    basis: Basis,
    grid: Grid,
    density: Float[Array, "n n"],
    occupied: Float[Array, "n k"] | None,
    dtype: type,
) -> tuple[Float[Array, ""], Float[Array, "n n"]]:
    """E_xc and dE_xc/dD. Pass `occupied` where the density is 2 occupied occupiedᵀ.

    Orbital values and their products are in `dtype`; the functional and all sums across chunks are in float64.
    """
    rows = basis.rows()
    thin = occupied is not None and 2 * occupied.shape[1] < rows.size
    state = (occupied[rows] if occupied is not None and thin else density[rows][:, rows]).astype(dtype)

    def add_chunk(total: tuple[Array, Array], index: Array) -> tuple[Array, Array]:
        points, weights = grid.points[index], grid.weights[index]
        if dtype == jnp.float64:
            values = basis.values(points)
        else:
            values = basis.around(points[:, 0], dtype).values((points - points[:, :1]).astype(dtype))
        energy, half = _integrate(functional, values, weights, state, thin)
        return total[0] + energy, total[1] + half

    zero = jnp.zeros(()), jnp.zeros((rows.size, rows.size))
    energy, half = accumulate(add_chunk, zero, len(grid.weights))
    half = jnp.zeros_like(density).at[rows[:, None], rows[None, :]].add(half)
    return energy, half + half.T


def _integrate(
    functional: Functional, values: list[Array], weights: Array, state: Array, thin: bool
) -> tuple[Array, Array]:
    """One chunk's energy, and a matrix that gives its potential when added to its transpose."""
    n_ingredients, dtype = FAMILIES[functional.family], state.dtype
    phi, gradients = values[0], values[1:] if n_ingredients > 1 else []

    def applied(x: Array) -> Array:
        return state @ (2 * (state.T @ x)) if thin else state @ x

    # ρ = φᵀDφ, ∇ρ/2 = ∇φᵀDφ and 2τ = ∇φᵀD∇φ, so the potential is Σ dE/dfield · dfield/dD.
    mixed = applied(phi)
    fields = [(mixed * x).sum(axis=0) for x in [phi, *gradients]]
    if n_ingredients == 3:
        fields.append(sum((applied(x) * x).sum(axis=0) for x in gradients))

    def energy_of(fields: list[Array]) -> Array:
        ingredients = fields[0], 4 * sum(x * x for x in fields[1:4]), fields[-1] / 2
        return weights @ functional(*ingredients[:n_ingredients])

    energy, slopes = jax.value_and_grad(energy_of)([keep(x).astype(float) for x in fields])
    slopes = [(slope / 2).astype(dtype)[None, :] for slope in slopes]
    half = sum(slope * x for slope, x in zip(slopes, [phi, *gradients], strict=False)) @ phi.T
    if n_ingredients == 3:
        half += sum((slopes[4] * x) @ x.T for x in gradients)
    return energy, half
