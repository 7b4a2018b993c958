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

from mfjax.hamiltonian.equivariant.calibration import Calibration
from mfjax.hamiltonian.equivariant.graph import Graph
from mfjax.hamiltonian.equivariant.layers import Backbone, Sizes
from mfjax.hamiltonian.equivariant.layout import Layout
from mfjax.hamiltonian.equivariant.overlap import Overlaps, damped, with_potentials
from mfjax.runtime.devices import sharded


class Molecules(NamedTuple):
    """What the network reads of a batch. Positions are in Å, and atoms of number zero pad each frame."""

    numbers: Int[np.ndarray | Array, "frames atoms"]
    positions: Float[np.ndarray | Array, "frames atoms 3"]
    n_occupied: Int[np.ndarray | Array, " frames"]


class Padding(NamedTuple):
    """The sizes that the network is compiled for, beside the shape of its batch."""

    orbitals: int
    neighbours: int


class Correction(eqx.Module):
    """The weights of the backbone and of its adapter, if any, and the fixed tables that give hartree.

    While it is `frozen`, the backbone is not among the `trainable` weights.
    """

    weights: PyTree
    adapter: PyTree | None
    calibration: Calibration
    overlaps: Overlaps
    structure: nnx.GraphDef = eqx.field(static=True)
    layout: Layout = eqx.field(static=True)
    sizes: Sizes = eqx.field(static=True)
    frozen: bool = eqx.field(static=True, default=False)

    @classmethod
    def untrained(cls, layout: Layout, basis: str, sizes: Sizes, seed: int) -> "Correction":
        """A model whose correction is zero."""
        structure, weights = nnx.split(Backbone(layout, sizes, seed))
        tables = Calibration.fit(layout, []), Overlaps.tabulate(layout, basis)
        return cls(weights, None, *tables, structure, layout, sizes)

    def with_adapter(self, seed: int) -> "Correction":
        """The same predictions from a model that has an adapter: one more layer, and heads of its own."""
        if self.adapter is not None:
            return self
        return replace(self, adapter=nnx.split(Backbone(self.layout, self.sizes._replace(depth=1), seed))[1])

    @property
    def trainable(self) -> PyTree:
        return None if self.frozen else self.weights, self.adapter

    def with_trainable(self, trainable: PyTree) -> "Correction":
        weights, adapter = trainable
        return replace(self, weights=self.weights if self.frozen else weights, adapter=adapter)


@partial(jax.jit, static_argnames="padding")
def correction(model: Correction, molecules: Molecules, padding: Padding) -> Float[Array, "frames size size"]:
    """In hartree and float32. It is NaN for a frame that the model or the padding cannot hold."""
    calibration, overlaps = jax.lax.stop_gradient((model.calibration, model.overlaps))

    def one(numbers: Array, positions: Array, n_occupied: Array) -> Array:
        graph = Graph.from_frame(model.layout, numbers, positions, n_occupied, padding.neighbours)
        outputs, features = nnx.merge(model.structure, model.weights)(graph)
        if model.adapter is not None:
            outputs = jax.tree.map(
                jnp.add, outputs, nnx.merge(model.structure, model.adapter)(graph, features)[0]
            )
        overlap = overlaps.matrix(model.layout, graph, padding.orbitals)
        matrices = calibration.matrices(model.layout, graph, outputs, padding.orbitals)
        matrix = damped(with_potentials(*matrices, overlap), overlap)
        return jnp.where(graph.valid & (graph.n_orbitals <= padding.orbitals), matrix, jnp.nan)

    # A GPU would otherwise round the factors of a float32 product to ten bits.
    with jax.default_matmul_precision("highest"):
        return jax.vmap(one)(*map(jnp.asarray, molecules))


@partial(jax.jit, static_argnames="padding")
def linearise(
    model: Correction, molecules: Molecules, padding: Padding
) -> tuple[Float[Array, "frames size size"], Any]:
    """The correction, and what `pull_back` needs to carry a gradient from it to the weights.

    Splitting the chain rule at the matrix lets every loss share one compilation of the network.
    The frames are divided among all the devices, whose gradients `pull_back` adds up.
    """
    divided = sharded(lambda model, molecules: correction(model, molecules, padding))
    return jax.vjp(lambda weights: divided(model.with_trainable(weights), molecules), model.trainable)


@jax.jit
def pull_back(linearisation: Any, gradient: Float[Array, "frames size size"]) -> PyTree:
    return linearisation(gradient)[0]
