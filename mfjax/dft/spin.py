"""Spin as an axis. An open shell's matrices are stacked, α then β, and a closed shell's have no such axis."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

Matrices = Float[Array, "*spin n n"]
Orbitals = Float[Array, "*spin n k"]


def occupancy(matrices: Array) -> int:
    """The electrons in one orbital."""
    return 2 if matrices.ndim == 2 else 1


def density_of(occupied: Orbitals) -> Matrices:
    return occupancy(occupied) * occupied @ occupied.mT


def both_spins(density: Matrices) -> Float[Array, "n n"]:
    return density if density.ndim == 2 else density.sum(axis=0)


def for_each_spin(matrix: Array, like: Array) -> Array:
    return jnp.broadcast_to(matrix, (*like.shape[:-2], *matrix.shape))


def each_spin(function: Callable, matrices: Array, *others: Any) -> Any:
    """`function` of one spin's matrix and of its part of the `others`.

    The spins take turns, since on a CPU a batched `eigh` can wait for threads that are all taken.
    """
    if matrices.ndim == 2:
        return function(matrices, *others)
    return lax.map(lambda parts: function(*parts), (matrices, *others))
