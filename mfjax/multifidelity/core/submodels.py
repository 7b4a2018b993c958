"""Kernel ridge regressions on nested rows, all from one Cholesky factor."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from mfjax.multifidelity.core.cholesky import TiledCholesky
from mfjax.multifidelity.core.kernels import Kernel
from mfjax.multifidelity.core.tiles import kernel_product


class SubModels(NamedTuple):
    """Each column's weights, and its error at each leading row had that row been left out."""

    weights: Array
    left_out_errors: Array
    factor: Any  # a `TiledCholesky`
    ok: Array


@partial(jax.jit, static_argnames="n_left_out")
def solve_columns(
    kernel: Kernel,
    features: Float[Array, "rows d"],
    targets: Float[Array, "rows columns"],
    sizes: Int[Array, " columns"],
    ridge: Float[ArrayLike, ""],
    n_left_out: int = 0,
) -> SubModels:
    """Regress column c of `targets` on its first sizes[c] rows. No other target is read.

    All features must be finite. The left-out errors are zero beyond a column's rows and have no derivative.
    """
    member = jnp.arange(len(features))[:, None] < sizes[None, :]
    factor = TiledCholesky.of(kernel, features, jnp.asarray(ridge), sizes.max())

    # With M the mask of a column's rows, A = M (K + λI) M and A⁻¹ = L⁻ᵀ M L⁻¹. Differentiating A α = y gives
    # dα = A⁻¹ (dy - dA α). `custom_linear_solve` applies that rule and its transpose, to any order, so a
    # derivative costs another pair of substitutions and a streamed product, never a pass through L's loops.
    def multiply(columns: Array) -> Array:
        columns = jnp.where(member, columns, 0)
        return jnp.where(member, kernel_product(kernel, features, features, columns) + ridge * columns, 0)

    def substitute(_: object, columns: Array) -> Array:
        return factor.solve(columns, sizes)

    weights = jax.lax.custom_linear_solve(multiply, jnp.where(member, targets, 0), substitute, symmetric=True)
    return _sub_models(factor, weights, sizes, n_left_out)


@partial(jax.jit, static_argnames="n_left_out")
def solve_factored(
    factor: TiledCholesky,
    targets: Float[Array, "rows columns"],
    sizes: Int[Array, " columns"],
    n_left_out: int,
) -> SubModels:
    """The same from a factor, which the result leaves out so as not to copy it. It has no derivatives."""
    return _sub_models(factor, factor.solve(targets, sizes), sizes, n_left_out)._replace(factor=None)


def _sub_models(factor: TiledCholesky, weights: Array, sizes: Array, n_left_out: int) -> SubModels:
    errors, member = (
        jax.lax.stop_gradient(weights[:n_left_out]),
        jnp.arange(len(weights))[:, None] < sizes[None],
    )
    if n_left_out:
        # Without row i, a column predicts yᵢ - αᵢ / (A⁻¹)ᵢᵢ there, and (A⁻¹)ᵢᵢ = Σᵣ (L⁻¹)ᵣᵢ² over its rows.
        diagonals = (factor.forward(jnp.eye(len(weights), n_left_out)) ** 2).T @ member.astype(float)
        errors = -errors / jnp.where(member[:n_left_out], diagonals, 1)
    return SubModels(weights, errors, factor, factor.ok & jnp.isfinite(weights).all())
