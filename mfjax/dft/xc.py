"""The exchange-correlation energy and matrix, integrated chunk by chunk."""

from functools import partial
from itertools import combinations_with_replacement

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float

from mfjax.dft.blocks import accumulate, computed_once, keep, recomputed
from mfjax.dft.functionals.functional import FAMILIES, Functional
from mfjax.dft.quadrature.orbitals import Basis, total
from mfjax.dft.quadrature.screening import leading, tiers
from mfjax.dft.spin import Matrices, Orbitals
from mfjax.dft.system import System
from mfjax.errors import MfjaxError

Sums = tuple[Array, Array]
# By default a GPU would round the factors of a float32 product to three digits.
_product = partial(jnp.matmul, precision="highest")


def exchange_correlation(
    system: System, density: Matrices, factor: Orbitals | None
) -> tuple[Float[Array, ""], Matrices]:
    """E_xc and dE_xc/dD. Pass `factor` where the density is 2 factor factorᵀ."""
    basis, grid = system.basis, system.grid
    if system.functional.family == "hf":
        return jnp.zeros(()), jnp.zeros_like(density)
    if basis is None or grid is None:
        raise MfjaxError("This system has no grid for its functional. Build it again with functional=...")
    dtype = jnp.float32 if system.mixed_precision else float

    def state_on(rows: Array) -> tuple[Array, Array | None]:
        """The density on these orbitals, and its factor where that takes fewer operations to apply."""
        block = density[..., rows[:, None], rows[None, :]].astype(dtype)
        if factor is None or 2 * factor.shape[-1] >= len(rows):
            return block, None
        return block, factor[..., rows, :].astype(dtype)

    def add_selected(capacities: tuple[int, ...], sums: Sums, chunk: tuple) -> Sums:
        points, weights, ranking = chunk
        local = leading(basis, ranking.orders, capacities)
        rows = local.rows()
        energy, half = _integrate(system.functional, local, points, weights, *state_on(rows))
        return sums[0] + energy, sums[1].at[..., rows[:, None], rows[None, :]].add(half)

    if grid.ranking is None:
        rows = basis.rows()
        state = state_on(rows)

        def add(sums: Sums, chunk: tuple) -> Sums:
            energy, half = _integrate(system.functional, basis, chunk[0], chunk[1], *state)
            return sums[0] + energy, sums[1] + half

        energy, half = accumulate(
            add, (jnp.zeros(()), jnp.zeros(state[0].shape)), (grid.points, grid.weights)
        )
        half = jnp.zeros_like(density).at[..., rows[:, None], rows[None, :]].add(half)
    else:
        branches = [recomputed(partial(add_selected, tier)) for tier in tiers(basis, system.shape.n_atoms)]
        energy, half = accumulate(
            lambda sums, chunk: lax.switch(chunk[2].tier, branches, sums, chunk),
            (jnp.zeros(()), jnp.zeros_like(density)),
            (grid.points, grid.weights, grid.ranking),
        )
    return energy, half + half.mT


@jax.custom_jvp
def _apply(density: Array, factor: Array | None, values: Array) -> Array:
    """density @ values, through the factor C of density = 2CCᵀ where there is one."""
    if factor is None:
        return _product(density, values)
    return _product(factor, _product(2 * factor.T, values))


@partial(_apply.defjvp, symbolic_zeros=True)
def _apply_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    # Through the density a gradient takes one matrix product, and through its factor four. Both are right,
    # as they must be: a second derivative of a loop over chunks goes without this rule.
    (density, factor, values), (density_dot, _, values_dot) = primals, tangents
    result = _apply(*primals)
    changes = [] if isinstance(density_dot, SymbolicZero) else [_product(density_dot, values)]
    changes += [] if isinstance(values_dot, SymbolicZero) else [_apply.fun(density, factor, values_dot)]
    return result, sum(changes, jnp.zeros_like(result))


def _integrate(
    functional: Functional,
    basis: Basis,
    points: tuple[Array, ...],
    weights: Array,
    density: Array,
    factor: Array | None,
) -> Sums:
    """One chunk's energy, and a matrix that gives its potential when added to its transpose.

    Orbital values and their products have the precision of `density`. The functional has the working one.
    """
    n_ingredients, dtype = FAMILIES[functional.family], density.dtype
    values = basis.values(points, dtype)[: 4 if n_ingredients > 1 else 1]
    phi, *gradients = values

    def fields_of(density: Array, factor: Array | None) -> list[Array]:
        # ρ = φᵀDφ, ∇ρ/2 = ∇φᵀDφ and 2τ = ∇φᵀD∇φ, so the potential is Σ dE/dfield · dfield/dD.
        applied = partial(_apply, density, factor)
        mixed = applied(phi)
        fields = [(mixed * x).sum(axis=0) for x in values]
        if n_ingredients == 3:
            fields.append(total((applied(x) * x).sum(axis=0) for x in gradients))
        return [keep(computed_once(x)).astype(float) for x in fields]

    def energy_of(spins: list[list[Array]]) -> Array:
        sigma = [
            4 * sum(map(jnp.multiply, first[1:4], second[1:4]), jnp.zeros_like(weights))
            for first, second in combinations_with_replacement(spins, 2)
        ]
        ingredients = [fields[0] for fields in spins], sigma, [fields[-1] / 2 for fields in spins]
        return weights @ functional(*map(_stacked, ingredients[:n_ingredients]))

    def half_of(slopes: list[Array]) -> Array:
        slopes = [computed_once((slope / 2).astype(dtype))[None, :] for slope in slopes]
        pairs = [(sum(slope * x for slope, x in zip(slopes, values, strict=False)), phi)]
        pairs += [(slopes[4] * x, x) for x in gradients] if n_ingredients == 3 else []
        half = total(_product(left, right.T) for left, right in pairs).astype(float)
        if dtype != half.dtype:
            # A core orbital's diagonal element is several hartree, too large for a sum in float32.
            diagonal = sum((left * right).astype(float).sum(axis=1) for left, right in pairs)
            half += jnp.diag(lax.stop_gradient(diagonal - jnp.diag(half)))
        return half

    spins = (
        [(density, factor)]
        if density.ndim == 2
        else zip(density, [None] * 2 if factor is None else factor, strict=True)
    )
    energy, slopes = jax.value_and_grad(energy_of)([fields_of(*spin) for spin in spins])
    return energy, _stacked(list(map(half_of, slopes)))


def _stacked(spins: list[Array]) -> Array:
    return spins[0] if len(spins) == 1 else jnp.stack(spins)
