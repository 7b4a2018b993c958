"""Derivatives that would be wrong, made NaN: traced code cannot raise.

Each value here reads all that its derivative reads, since `vmap` needs the two to be batched alike.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float


@jax.custom_jvp
def differentiable_if(valid: Bool[Array, ""], value: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """`value`, whose derivative is NaN unless `valid`. Masked out with `jnp.where`, it spoils nothing."""
    return jnp.where(valid, value, value)


@differentiable_if.defjvp
def _differentiable_if_jvp(primals: tuple[Array, Array], tangents: tuple) -> tuple[Array, Array]:
    valid, value = primals
    # A factor NaN would spoil zero cotangents too. A linear solve may look at what it is given.
    spoiled = lax.custom_linear_solve(
        lambda dot: dot,
        tangents[1],
        lambda _, dot: jnp.where(valid | (dot == 0), dot, jnp.nan),
        symmetric=True,
    )
    return differentiable_if(valid, value), spoiled


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def remainder(order: int, x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """What a Taylor series about `x` leaves out: zero, but for NaN derivatives from this order on."""
    return x * (0 if order > 0 else jnp.nan)


@remainder.defjvp
def _remainder_jvp(order: int, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    return remainder(order, *primals), remainder(order - 1, *primals) * tangents[0]
