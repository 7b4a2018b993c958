"""The learned correction to the baseline Fock matrix, as a pure function of a batch of frames."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, PyTree

from mfjax.data import Batch
from mfjax.errors import MfjaxError
from mfjax.hamiltonian.equivariant.calibration import Calibration
from mfjax.hamiltonian.equivariant.custom import CustomBackbone
from mfjax.hamiltonian.equivariant.graph import Graph
from mfjax.hamiltonian.equivariant.layers import Backbone, Features, Sizes
from mfjax.hamiltonian.equivariant.layout import Layout
from mfjax.hamiltonian.equivariant.overlap import Overlaps, damped, with_potentials
from mfjax.runtime.devices import sharded

_CUSTOM_WIDTH = 32  # of the layer that follows a user's own backbone


class Padding(NamedTuple):
    """The sizes that the network is compiled for, beside the shape of its batch."""

    orbitals: int
    neighbours: int


class Correction(eqx.Module):
    """The weights of the backbone and of its adapter, if any, and the fixed tables that give hartree.

    With a user's own `backbone`, `weights` are those of the one layer and the heads that follow it.
    While it is `frozen`, only the adapter is `trainable`. With `loop`, the correction leaves out the change
    in the Coulomb matrix, which `dft.coulomb_loop` adds.
    """

    weights: PyTree
    adapter: PyTree | None
    calibration: Calibration
    overlaps: Overlaps
    backbone: CustomBackbone | None
    structure: nnx.GraphDef = eqx.field(static=True)
    layout: Layout = eqx.field(static=True)
    sizes: Sizes = eqx.field(static=True)
    loop: bool = eqx.field(static=True)
    frozen: bool = eqx.field(static=True, default=False)

    @classmethod
    def untrained(
        cls,
        layout: Layout,
        basis: str,
        sizes: Any = None,
        seed: int = 0,
        backbone: Any = None,
        loop: bool = True,
    ) -> "Correction":
        """A model whose correction is zero, with `Sizes` or else an `nnx.Module` as its `backbone`."""
        if sizes is not None and not isinstance(sizes, Sizes):
            raise MfjaxError(f"The sizes are {sizes!r}. Give `hamiltonian.Sizes(depth, channels, width)`.")
        if backbone is not None:
            if sizes is not None:
                raise MfjaxError(
                    "The sizes are those of the built-in backbone. Leave them out with your own."
                )
            backbone = CustomBackbone.from_module(backbone)
            backbone.check_symmetry(layout)
            sizes = Sizes(1, backbone.probe(layout).shape[-1], _CUSTOM_WIDTH)
        sizes = sizes or Sizes()
        structure, weights = nnx.split(Backbone(layout, sizes, seed, modulated=bool(loop)))
        tables = Calibration.fit(layout, []), Overlaps.tabulate(layout, basis)
        return cls(weights, None, *tables, backbone, structure, layout, sizes, bool(loop))

    def with_adapter(self, seed: int) -> "Correction":
        """The same predictions from a model that has an adapter: one more layer, and heads of its own."""
        if self.adapter is not None:
            return self
        adapter = Backbone(self.layout, replace(self.sizes, depth=1), seed, modulated=self.loop)
        return replace(self, adapter=nnx.split(adapter)[1])

    @property
    def trainable(self) -> PyTree:
        if self.frozen:
            return None, self.adapter, None
        return self.weights, self.adapter, self.backbone and self.backbone.weights

    def with_trainable(self, trainable: PyTree) -> "Correction":
        weights, adapter, custom = trainable
        if self.frozen:
            return replace(self, adapter=adapter)
        backbone = self.backbone and replace(self.backbone, weights=custom)
        return replace(self, weights=weights, adapter=adapter, backbone=backbone)


@partial(jax.jit, static_argnames="padding")
def correction(model: Correction, batch: Batch, padding: Padding) -> Float[Array, "frames size size"]:
    """In hartree and float32. It is NaN for a frame that the model or the padding cannot hold."""
    calibration, overlaps = jax.lax.stop_gradient((model.calibration, model.overlaps))

    def one(numbers: Array, positions: Array, n_occupied: Array) -> Array:
        graph = Graph.from_frame(model.layout, numbers, positions, n_occupied, padding.neighbours)
        start = model.backbone and Features(model.backbone(graph), None)
        outputs, features = nnx.merge(model.structure, model.weights)(graph, start)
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
        return jax.vmap(one)(*map(jnp.asarray, (batch.numbers, batch.positions, batch.n_occupied)))


@partial(jax.jit, static_argnames="padding")
def linearise(
    model: Correction, batch: Batch, padding: Padding
) -> tuple[Float[Array, "frames size size"], Any]:
    """The correction, and what `pull_back` needs to carry a gradient from it to the weights.

    Splitting the chain rule at the matrix lets every loss share one compilation of the network.
    The frames are divided among all the devices, whose gradients `pull_back` adds up.
    """
    divided = sharded(lambda model, batch: correction(model, batch, padding))
    return jax.vjp(lambda weights: divided(model.with_trainable(weights), batch), model.trainable)


@jax.jit
def pull_back(linearisation: Any, gradient: Float[Array, "frames size size"]) -> PyTree:
    return linearisation(gradient.astype(jnp.float32))[0]
