"""Whitened Muon, or a user's optimiser, behind a guard that keeps bad steps from the weights."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Bool, Float, Int, PyTree
from optax.contrib import MuonDimensionNumbers, muon

from mfjax.hamiltonian.training.whitening import whitened

Optimiser = optax.GradientTransformation | optax.MultiSteps
CLIP_ABOVE = 2.0
SKIP_ABOVE = 20.0
_MEMORY = 50  # steps over which the typical size of a gradient is averaged


def _matrices(weights: PyTree) -> PyTree:
    """Muon takes matrices and stacks of them. Adam takes the rest, and any `nnx.Param(..., muon=False)`.

    That marks embeddings and heads, whose rows or columns differ in meaning.
    """

    def is_variable(node: Any) -> bool:
        return isinstance(node, nnx.Variable)

    def dimensions(node: Any) -> Any:
        wanted = not is_variable(node) or node.get_metadata().get("muon", True)
        return jax.tree.map(
            lambda w: MuonDimensionNumbers(w.ndim - 2, w.ndim - 1) if wanted and w.ndim > 1 else None, node
        )

    return jax.tree.map(dimensions, weights, is_leaf=is_variable)


def _muon(rate: float, beta: float, weight_decay: float) -> optax.GradientTransformation:
    adam: dict[str, Any] = {"adam_learning_rate": 1.5, "adam_b1": beta, "adam_b2": 0.99}
    return muon(rate, beta=beta, weight_decay=weight_decay, muon_weight_dimension_numbers=_matrices, **adam)


def _taken_by_muon(weights: PyTree) -> PyTree:
    return jax.tree.map(lambda _, taken: taken is not None, weights, _matrices(weights))


class Default(NamedTuple):
    """One of mfjax's own optimisers, whose rates are relative to the one that `update` is given."""

    transformation: optax.GradientTransformation


WHITENED = Default(
    optax.chain(whitened(_muon(2.5, 0.95, 0)), optax.add_decayed_weights(-0.05, _taken_by_muon))
)
PLAIN = Default(_muon(1.0, 0.97, 0.05))  # the direct form's: its checkpoints hold these moments alone


class State(NamedTuple):
    """The weights, the optimiser's moments, and what the guard has seen."""

    weights: Any
    moments: Any
    typical_norm: Float[Array, ""]
    steps: Int[Array, ""]
    skipped: Int[Array, ""]


@jax.jit(static_argnames="optimiser")
def initial_state(weights: PyTree, optimiser: Optimiser | Default = WHITENED) -> State:
    moments = (optimiser.transformation if isinstance(optimiser, Default) else optimiser).init(weights)
    return State(weights, moments, jnp.float32(0), jnp.int32(0), jnp.int32(0))


@jax.jit(static_argnames="optimiser")
@jax.default_matmul_precision("highest")
def update(
    state: State, gradients: list[PyTree], rate: Float[Array, ""], optimiser: Optimiser | Default = WHITENED
) -> State:
    """One step down the sum of `gradients`: at `rate`, unless `optimiser` is a user's, which has its own.

    A step that is not finite changes neither weights nor moments, and is counted.
    """
    gradient = optax.tree.cast_like(jax.tree.map(lambda *terms: sum(terms), *gradients), state.weights)
    if isinstance(optimiser, Default):
        gradient, accepted, typical = _clipped(gradient, state)
        direction, moments = optimiser.transformation.update(gradient, state.moments, state.weights)
        change = optax.tree.scale(rate, direction)
    else:
        change, moments = optimiser.update(gradient, state.moments, state.weights)
        accepted = jnp.isfinite(optax.tree.norm(gradient) + optax.tree.norm(change))
        typical = state.typical_norm
    weights = optax.apply_updates(state.weights, change)
    weights, moments = optax.tree.where(accepted, (weights, moments), (state.weights, state.moments))
    return State(weights, moments, typical, state.steps + 1, state.skipped + ~accepted)


def _clipped(gradient: PyTree, state: State) -> tuple[PyTree, Bool[Array, ""], Float[Array, ""]]:
    """The gradient for Muon, whether to use it, and the new typical norm.

    A gradient is clipped at `CLIP_ABOVE` times the typical norm. One that is not finite, or beyond
    `SKIP_ABOVE` times, is not to be used. It still raises the typical norm a little, so that a lasting
    change of scale does not stop the training.
    """
    norm = optax.tree.norm(gradient)
    finite = jnp.isfinite(norm)
    typical = jnp.where(state.typical_norm > 0, state.typical_norm, jnp.where(finite, norm, 0))
    accepted = finite & (norm <= SKIP_ABOVE * typical)
    clipped = jnp.where(finite, jnp.minimum(norm, CLIP_ABOVE * typical), typical)
    gradient = optax.tree.scale(clipped / jnp.maximum(norm, np.finfo(np.float32).tiny), gradient)
    return gradient, accepted, typical + (clipped - typical) / jnp.minimum(state.steps + 1, _MEMORY)
