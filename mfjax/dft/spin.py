"""Spin as an axis. An open shell's matrices are stacked, α then β, and a closed shell's have no such axis."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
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


def tilt(n: int) -> Float[np.ndarray, "2 n n"]:
    """For a first Fock matrix, so that a partly filled set of degenerate orbitals is filled along the axes.

    The energy on a grid depends a little on that direction, which rounding would otherwise choose.
    """
    return np.stack([np.diag(np.linspace(0, 1e-7, n))] * 2)


def each_spin(function: Callable, matrices: Array, *others: Any) -> Any:
    """`function` of one spin's matrix and of its part of the `others`.

    It is traced for each. A batched `eigh` can hang on a CPU, and a `lax.map` would lose derivative rules.
    """
    if matrices.ndim == 2:
        return function(matrices, *others)
    results = (function(*jax.tree.map(itemgetter(spin), (matrices, *others))) for spin in range(2))
    return jax.tree.map(lambda *both: jnp.stack(both), *results)
