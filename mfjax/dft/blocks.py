"""Sums over blocks of work whose backward pass recomputes instead of storing."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jax.ad_checkpoint import checkpoint_name
from jaxtyping import Array

Total = TypeVar("Total")

_KEPT = "kept for the backward pass"


def keep(value: Array) -> Array:
    """Mark a small, dear value that a backward pass through `accumulate` should not recompute."""
    return checkpoint_name(value, _KEPT)


def computed_once(value: Array) -> Array:
    """`value`, written to memory before it is broadcast.

    XLA on a CPU would repeat the cheap operations behind it for every element of the broadcast, in
    the backward pass too. It ignores a barrier when it fuses, but it never repeats a division.
    """
    return value / lax.optimization_barrier(jnp.ones_like(value))


def recomputed(function: Callable) -> Callable:
    """`function`, storing for reverse mode only its arguments and what it marks with `keep`."""
    policy = jax.checkpoint_policies.save_only_these_names(_KEPT)
    return jax.checkpoint(function, policy=policy, prevent_cse=False)


def accumulate(add_block: Callable[[Total, Any], Total], zero: Total, blocks: Any) -> Total:
    """Apply `add_block(total, block)` along the leading axis of the arrays in `blocks`."""
    return lax.scan(recomputed(lambda total, block: (add_block(total, block), None)), zero, blocks)[0]
