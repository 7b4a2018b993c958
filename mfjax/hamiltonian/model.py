"""The learned correction to the baseline Fock matrix, as a pure function of a batch of frames."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int, PyTree

from mfjax.hamiltonian.calibration import Calibration
from mfjax.hamiltonian.graph import Graph
from mfjax.hamiltonian.layers import Backbone, Sizes
from mfjax.hamiltonian.orbitals import Layout


class Molecules(NamedTuple):
    """What the network reads of a batch. Positions are in Å, and atoms of number zero pad each frame."""

    numbers: Int[np.ndarray | Array, "frames atoms"]
    positions: Float[np.ndarray | Array, "frames atoms 3"]
    n_occupied: Int[np.ndarray | Array, " frames"]


class Padding(NamedTuple):
    """The sizes that the network is compiled for, beside the shape of its batch."""

    orbitals: int
    neighbours: int


class Model(eqx.Module):
    """The backbone's weights, and the fixed calibration that turns its outputs into hartree."""

    weights: PyTree
    calibration: Calibration
    structure: nnx.GraphDef = eqx.field(static=True)
    layout: Layout = eqx.field(static=True)
    sizes: Sizes = eqx.field(static=True)

    @classmethod
    def untrained(cls, layout: Layout, calibration: Calibration, sizes: Sizes, seed: int) -> "Model":
        """A model whose correction is the calibration's offsets."""
        structure, weights = nnx.split(Backbone(layout, sizes, seed))
        return cls(weights, calibration, structure, layout, sizes)

    def with_weights(self, weights: PyTree) -> "Model":
        return replace(self, weights=weights)


@partial(jax.jit, static_argnames="padding")
def correction(model: Model, molecules: Molecules, padding: Padding) -> Float[Array, "frames size size"]:
    """In hartree and float32. It is NaN for a frame that the model or the padding cannot hold."""
    backbone = nnx.merge(model.structure, model.weights)
    calibration = jax.lax.stop_gradient(model.calibration)

    def one(numbers: Array, positions: Array, n_occupied: Array) -> Array:
        graph = Graph.from_frame(model.layout, numbers, positions, n_occupied, padding.neighbours)
        matrix = calibration.matrix(model.layout, graph, backbone(graph), padding.orbitals)
        return jnp.where(graph.valid & (graph.n_orbitals <= padding.orbitals), matrix, jnp.nan)

    # A GPU would otherwise round the factors of a float32 product to ten bits.
    with jax.default_matmul_precision("highest"):
        return jax.vmap(one)(*map(jnp.asarray, molecules))


@partial(jax.jit, static_argnames="padding")
def linearise(
    model: Model, molecules: Molecules, padding: Padding
) -> tuple[Float[Array, "frames size size"], Any]:
    """The correction, and what `pull_back` needs to carry a gradient from it to the weights.

    Splitting the chain rule at the matrix lets every loss share one compilation of the network.
    """
    return jax.vjp(lambda weights: correction(model.with_weights(weights), molecules, padding), model.weights)


@jax.jit
def pull_back(linearisation: Any, gradient: Float[Array, "frames size size"]) -> PyTree:
    return linearisation(gradient)[0]
