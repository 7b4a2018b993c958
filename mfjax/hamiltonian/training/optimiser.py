"""Muon behind a guard that keeps non-finite and outsized gradients from the weights."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PyTree
from optax.contrib import MuonDimensionNumbers, muon

CLIP_ABOVE = 2.0
SKIP_ABOVE = 20.0
_MEMORY = 50  # steps over which the typical size of a gradient is averaged


def _matrices(weights: PyTree) -> PyTree:
    """Muon takes the hidden matrices. Adam takes the rest, whose rows or columns differ in meaning."""

    def dimensions(path: tuple, leaf: Array) -> MuonDimensionNumbers | None:
        name = jax.tree_util.keystr(path)
        hidden = "embedding" not in name and "head" not in name
        return MuonDimensionNumbers(leaf.ndim - 2, leaf.ndim - 1) if hidden else None

    return jax.tree.map_with_path(dimensions, weights)


# Rates are relative to the one that `update` is given.
_MUON = muon(
    1.0,
    beta=0.97,
    weight_decay=0.05,
    adam_learning_rate=1.5,
    adam_b1=0.97,
    adam_b2=0.99,
    muon_weight_dimension_numbers=_matrices,
)


class State(NamedTuple):
    """The weights, the optimiser's moments, and what the guard has seen."""

    weights: Any
    moments: Any
    typical_norm: Float[Array, ""]
    steps: Int[Array, ""]
    skipped: Int[Array, ""]


@jax.jit
def initial_state(weights: PyTree) -> State:
    return State(weights, _MUON.init(weights), jnp.float32(0), jnp.int32(0), jnp.int32(0))


@jax.jit
@jax.default_matmul_precision("highest")
def update(state: State, gradients: list[PyTree], rate: Float[Array, ""]) -> State:
    """One step down the sum of `gradients`.

    A gradient is clipped at `CLIP_ABOVE` times the typical norm. One that is not finite, or beyond
    `SKIP_ABOVE` times, changes neither weights nor moments, and is counted. It still raises the typical norm
    a little, so that a lasting change of scale does not stop the training.
    """
    gradient = jax.tree.map(lambda *terms: sum(terms), *gradients)
    norm = optax.tree.norm(gradient)
    finite = jnp.isfinite(norm)
    typical = jnp.where(state.typical_norm > 0, state.typical_norm, jnp.where(finite, norm, 0))
    accepted = finite & (norm <= SKIP_ABOVE * typical)
    clipped = jnp.where(finite, jnp.minimum(norm, CLIP_ABOVE * typical), typical)
    gradient = optax.tree.scale(clipped / jnp.maximum(norm, np.finfo(np.float32).tiny), gradient)
    direction, moments = _MUON.update(gradient, state.moments, state.weights)
    weights = optax.apply_updates(state.weights, optax.tree.scale(rate, direction))
    weights, moments = optax.tree.where(accepted, (weights, moments), (state.weights, state.moments))
    typical += (clipped - typical) / jnp.minimum(state.steps + 1, _MEMORY)
    return State(weights, moments, typical, state.steps + 1, state.skipped + ~accepted)
