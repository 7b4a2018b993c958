"""Pulay's extrapolation, and the linear solver made from it."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

SPACE = 10
LINEAR_STEPS = 200


class Iterates(NamedTuple):
    """The last few iterates and their errors, in a ring."""

    values: Array
    errors: Array
    filled: Array

    @classmethod
    def empty(cls, like: Array) -> "Iterates":
        return cls(jnp.zeros((SPACE, like.size)), jnp.zeros((SPACE, like.size)), jnp.array(0))


def extrapolate(history: Iterates, value: Array, error: Array) -> tuple[Iterates, Array]:
    """Record an iterate, and return the affine combination of the recorded ones with the least error."""
    slot = history.filled % SPACE
    history = Iterates(
        history.values.at[slot].set(value.ravel()),
        history.errors.at[slot].set(error.ravel()),
        history.filled + 1,
    )
    return history, best_mixture(history).reshape(value.shape)


def best_mixture(history: Iterates) -> Array:
    """The affine combination of the recorded values with the least error, flattened."""
    latest, error = (ring[(history.filled - 1) % SPACE] for ring in history[:2])
    steps = jnp.where((jnp.arange(SPACE) < history.filled)[:, None], history.errors - error[None, :], 0)
    # Errors span many orders of magnitude. Normalised, only true dependence makes the matrix singular.
    norms = jnp.linalg.norm(steps, axis=1)
    scales = 1 / jnp.where(norms > 0, norms, jnp.inf)
    steps *= scales[:, None]
    least = max(1e-13, 10 * float(jnp.finfo(steps.dtype).eps))
    weights = -scales * (jnp.linalg.pinv(steps @ steps.T, rtol=least, hermitian=True) @ (steps @ error))
    return latest + weights @ (history.values - latest[None, :])


def solve_near_identity(operator: Callable[[Array], Array], right: Array, tolerance: float | Array) -> Array:
    """x with operator(x) = right, or NaN if none is found: a derivative has no status to report."""
    target = tolerance * jnp.linalg.norm(right.ravel())

    def step(state: tuple[Iterates, Array, Array]) -> tuple[Iterates, Array, Array]:
        history, x, _ = state
        residual = right - operator(x)
        return *extrapolate(history, x + residual, residual), jnp.linalg.norm(residual.ravel())

    _, x, remaining = lax.while_loop(
        lambda state: (state[2] > target) & (state[0].filled < LINEAR_STEPS),
        step,
        (Iterates.empty(right), right, jnp.linalg.norm(right.ravel())),
    )
    return jnp.where(remaining <= target, x, jnp.nan)
