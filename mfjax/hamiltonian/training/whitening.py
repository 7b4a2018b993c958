"""An optimiser run in the coordinates in which each matrix's gradients are white.

A network's features are strongly correlated, since geometries differ little, and so are the outputs that
share an orbital. For the gradient G of a matrix, L = mean(GGᵀ) and R = mean(GᵀG) show both. The inner
optimiser sees PGQ with P = L^-1/4 and Q = R^-1/4, and its step U becomes PUQ, at the length of U.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import optax
from jax import lax, tree
from jaxtyping import Array, Float, Int, PyTree

_LARGEST = 512  # rows or columns: beyond that the roots would cost more than they save
_DECAY, _DAMPING = 0.99, 1e-3
# Steps between samples of the gradient and between new roots: in the first steps, and later.
_EARLY, _SAMPLES, _ROOTS = 200, (1, 4), (25, 100)
Square = Float[Array, "... _side _side"]


class Whitened(NamedTuple):
    """`moments` and `roots` hold a pair, for rows and columns, for each of the weights that is whitened."""

    inner: Any
    moments: list[list[Square]]
    roots: list[list[Square]]
    steps: Int[Array, ""]


def whitened(inner: optax.GradientTransformation) -> optax.GradientTransformation:
    def init(weights: PyTree) -> Whitened:
        units = [[_unit(w, side) for side in w.shape[-2:]] for w in _matrices(weights)]
        return Whitened(inner.init(weights), optax.tree.zeros_like(units), units, jnp.int32(0))

    def update(gradient: PyTree, state: Any, weights: PyTree = None) -> tuple[PyTree, Whitened]:
        steps = state.steps + 1

        def due(periods: tuple[int, int]) -> Array:
            return steps % jnp.where(steps < _EARLY, *periods) == 0

        def sampled(moments: list[list[Square]]) -> list[list[Square]]:
            products = [[g @ g.mT, g.mT @ g] for g in _matrices(gradient)]
            return tree.map(lambda old, new: _DECAY * old + new, moments, products)

        moments = lax.cond(due(_SAMPLES), sampled, lambda same: same, state.moments)
        # A few samples leave most directions unseen, so the damping starts high.
        damping = _DAMPING + 2 / steps.astype(jnp.float32) ** 1.5
        roots = lax.cond(
            due(_ROOTS), lambda: tree.map(lambda m: _root(m, damping), moments), lambda: state.roots
        )
        step, own = inner.update(_sandwiched(gradient, roots), state.inner, weights)
        return tree.map(_at_length, _sandwiched(step, roots), step), Whitened(own, moments, roots, steps)

    return optax.GradientTransformation(init, update)  # pyright: ignore[reportArgumentType]


def _is_whitened(leaf: Array) -> bool:
    return leaf.ndim > 1 and max(leaf.shape[-2:]) <= _LARGEST


def _matrices(weights: PyTree) -> list[Array]:
    return [leaf for leaf in tree.leaves(weights) if _is_whitened(leaf)]


def _unit(like: Array, side: int) -> Square:
    return jnp.broadcast_to(jnp.eye(side, dtype=like.dtype), (*like.shape[:-2], side, side))


def _root(moments: Square, damping: Float[Array, ""]) -> Square:
    def one(moment: Array) -> Array:
        values, vectors = jnp.linalg.eigh(moment / (jnp.diag(moment).mean() + 1e-30))
        return (vectors * (values.clip(0) + damping)[None, :] ** -0.25) @ vectors.T

    # One at a time: on a CPU a batched `eigh` waits for XLA's threads, and several at once leave none free.
    return lax.map(one, moments.reshape(-1, *moments.shape[-2:])).reshape(moments.shape)


def _sandwiched(weights: PyTree, roots: list[list[Square]]) -> PyTree:
    pairs = iter(roots)

    def one(leaf: Array) -> Array:
        if not _is_whitened(leaf):
            return leaf
        left, right = next(pairs)
        return left @ leaf @ right

    return tree.map(one, weights)


def _at_length(step: Array, like: Array) -> Array:
    if not _is_whitened(step):
        return step
    now, wanted = (jnp.linalg.norm(x, axis=(-2, -1), keepdims=True) for x in (step, like))
    return step * (wanted / (now + 1e-20))
