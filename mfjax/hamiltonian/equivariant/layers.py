"""The trainable part of the network: SO(2) convolutions in each edge's frame.

Atoms carry tensors of degree 0 to 2. In the frame of an edge, whose z axis joins its atoms, only turns about
that axis and mirrors through it are left. There a feature is a (cosine, sine) pair of order m, and any real
matrix that acts alike on both and mixes no orders is equivariant. So every layer is a dense matrix product.
Edge features have the shape (order, cosine or sine, edge, channel).
"""

from dataclasses import asdict, dataclass
from numbers import Integral
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from mfjax.errors import MfjaxError
from mfjax.hamiltonian.equivariant.graph import DEGREE, N_KNOTS, Graph
from mfjax.hamiltonian.equivariant.layout import Layout

_DEGREES = np.repeat(np.arange(DEGREE + 1), 2 * np.arange(DEGREE + 1) + 1)
_RADIAL_CENTRES = np.arange(1, N_KNOTS, 1.5, dtype=np.float32)
_RADIAL_WIDTH = 2.0  # knots
Edges = Float[Array, "orders 2 edges _channels"]


@dataclass(frozen=True)
class Sizes:
    """How many layers, tensors of each degree on an atom, and features of each order on an edge."""

    depth: int = 4
    channels: int = 24
    width: int = 64

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not isinstance(value, Integral) or int(value) < 1:
                raise MfjaxError(f"Sizes has {name}={value!r}. Give a whole number of 1 or more.")
            object.__setattr__(self, name, int(value))
        if self.width % 2:
            raise MfjaxError(f"Sizes has width={self.width}. Give an even number: features are paired.")


class Outputs(NamedTuple):
    """Irreps of the Fock matrix's blocks, in units of their spread.

    `atoms` holds each atom's own block and its two potentials, in the molecule's frame and by harmonic.
    `onsite` is each edge's share of its first atom's own block, and `pairs` is the edge's block, both in the
    edge's frame.
    """

    atoms: Float[Array, "3 atoms harmonics irreps"]
    onsite: Float[Array, "orders 2 edges irreps"]
    pairs: Float[Array, "orders 2 edges irreps"]


class Features(NamedTuple):
    """The state of the atoms and the edges between layers."""

    atoms: Float[Array, "atoms harmonics channels"]
    edges: Edges | None


class Backbone(nnx.Module):
    """Message passing with a state on every atom and edge. Its outputs start at zero.

    An adapter is a shallow backbone that goes on from the `Features` of another, and so is the layer that
    follows a user's own module.

    If it is `modulated`, the edge head's inputs and outputs are scaled by functions of the two elements and
    their distance. The direct form's is not, since its files hold no such weights.

    The weights of all layers are stacked and scanned, so one layer is compiled and Muon treats few arrays.
    """

    def __init__(self, layout: Layout, sizes: Sizes, seed: int, *, modulated: bool) -> None:
        # NumPy draws the weights, since jax.random would compile once for each shape.
        rng = np.random.default_rng(seed)

        def weights(*shape: int, gain: float = 1.0, muon: bool = True) -> nnx.Param:
            values = gain * rng.standard_normal(shape) / np.sqrt(shape[-2])
            return nnx.Param(jax.device_put(values.astype(np.float32)), muon=muon)

        depth, channels, width = sizes.depth, sizes.channels, sizes.width
        species, irreps, tensors = len(layout.elements), len(layout.irreps), (DEGREE + 1) * channels
        inputs = 2 * species + len(_RADIAL_CENTRES) + 1
        self.atom_embedding = weights(species, channels, gain=species**0.5, muon=False)
        self.edge_embedding = weights(inputs, 2 * width, gain=0.6 * inputs**0.5, muon=False)
        self.gather = weights(depth, DEGREE + 1, 2 * tensors, width)
        self.gate_in = weights(depth, 4 * width, width)
        self.gate_out = weights(depth, width, (DEGREE + 2) * width)
        self.scatter = weights(depth, DEGREE + 1, width, width + tensors)
        self.chirality = weights(DEGREE * (width // 2), width)
        self.edge_head = weights(layout.orders, 2 * width, 2 * irreps, gain=0, muon=False)
        self.atom_head = weights(species, channels, 3 * irreps, gain=0, muon=False)
        self.modulation = weights(2 * width, 2 * (width + irreps), gain=0, muon=False) if modulated else None

    def __call__(self, graph: Graph, start: Features | None = None) -> tuple[Outputs, Features]:
        elements = jax.nn.one_hot(graph.species, len(self.atom_embedding[...]), dtype=jnp.float32)
        radial = jnp.exp(-(((graph.knot[:, None] - _RADIAL_CENTRES[None, :]) / _RADIAL_WIDTH) ** 2))
        charge = jnp.full((len(radial), 1), graph.charge_per_atom)
        inputs = jnp.hstack([elements[graph.receivers], elements[graph.senders], radial, charge])
        context = jax.nn.silu(inputs @ self.edge_embedding[...])
        # Near atoms weigh most, so that a sum over neighbours changes little as a molecule grows.
        nearness = (graph.envelope / (2 + graph.lengths**2 / 2))[None, None, :, None]
        width = self.gather.shape[-1]

        def layer(state: tuple[Array, Array, Array], weights: tuple[Array, ...]) -> tuple[tuple, None]:
            (atoms, edges, _), (gather, gate_in, gate_out, scatter) = state, weights
            ends = jnp.concatenate([atoms[graph.receivers], atoms[graph.senders]], axis=2)
            hidden = _gated(edges + _mix(_to_edges(graph, ends), gather), context, gate_in, gate_out)
            update, messages = jnp.split(_mix(hidden, scatter), [width], axis=3)
            return (atoms + _to_atoms(graph, nearness * messages), edges + update, hidden), None

        atoms = jnp.pad(
            (elements @ self.atom_embedding[...])[:, None], [(0, 0), (0, len(_DEGREES) - 1), (0, 0)]
        )
        edges = jnp.zeros((DEGREE + 1, 2, len(radial), width), jnp.float32)
        if start is not None:
            atoms, edges = atoms + start.atoms, edges if start.edges is None else start.edges
        stacked = (self.gather[...], self.gate_in[...], self.gate_out[...], self.scatter[...])
        (atoms, edges, hidden), _ = jax.lax.scan(layer, (atoms, edges, edges), stacked)

        chiral = edges.at[0, 1].set(_pseudoscalars(edges) @ self.chirality[...])
        before, after, orders = 1, 1, self.edge_head.shape[0]
        if self.modulation is not None:
            before, after = jnp.split(1 + context @ self.modulation[...], [2 * width], axis=1)
            before, after = _both(jnp.stack([before] * (DEGREE + 1))), _both(jnp.stack([after] * orders))
        last = _all_orders(before * jnp.concatenate([chiral, hidden], axis=3), orders)
        onsite, pairs = jnp.split(after * _mix(last, self.edge_head[...]), 2, axis=3)
        own = atoms @ jnp.tensordot(elements, self.atom_head[...], axes=1)
        return Outputs(jnp.stack(jnp.split(own, 3, axis=2)), nearness * onsite, pairs), Features(atoms, edges)


def _both(factors: Float[Array, "orders edges _channels"]) -> Edges:
    """For the cosine and the sine. XLA on a CPU adds the gradients of copies many times faster than it
    sums that of a broadcast over a short axis, which would be a third of a training step.
    """
    return jnp.stack([factors, factors], axis=1)


def _mix(features: Edges, weights: Float[Array, "orders _channels outputs"]) -> Edges:
    orders, _, edges, channels = features.shape
    return (features.reshape(orders, 2 * edges, channels) @ weights).reshape(orders, 2, edges, -1)


def _to_edges(graph: Graph, tensors: Float[Array, "edges harmonics _channels"]) -> Edges:
    return (graph.rotations @ tensors).reshape(len(tensors), DEGREE + 1, 2, -1).transpose(1, 2, 0, 3)


def _to_atoms(graph: Graph, features: Edges) -> Float[Array, "atoms harmonics _channels"]:
    """Turn features back to the molecule's frame and sum over each atom's edges, in one product."""
    atoms, channels = len(graph.species), features.shape[3] // (DEGREE + 1)
    rotations = graph.rotations.reshape(atoms, -1, graph.rotations.shape[2])
    return rotations.mT @ features.transpose(2, 0, 1, 3).reshape(atoms, -1, channels)


def _gated(features: Edges, context: Array, gate_in: Array, gate_out: Array) -> Edges:
    """Scale every feature by a function of the invariants, and add new scalars."""
    norms = jnp.log1p((features[1:] ** 2).sum(axis=(0, 1)))
    gates = jax.nn.silu(jnp.hstack([features[0, 0], norms, context]) @ gate_in) @ gate_out
    gates = gates.reshape(len(norms), DEGREE + 2, -1).transpose(1, 0, 2)
    scalars = jnp.pad(gates[-1][None, None], [(0, DEGREE), (0, 1), (0, 0), (0, 0)])
    return features * _both(jnp.tanh(gates[:-1])) + scalars


def _all_orders(features: Edges, orders: int) -> Float[Array, "all_orders 2 edges _channels"]:
    """Add the orders that d and f shells need: as complex numbers, features multiply to the sum of orders."""
    while len(features) < orders:
        a, b = jnp.stack([features[DEGREE]] * DEGREE), features[-DEGREE:]
        a = jnp.flip(a, axis=3) if len(features) == DEGREE + 1 else jnp.roll(a, 1, axis=3)
        higher = [a[:, 0] * b[:, 0] - a[:, 1] * b[:, 1], a[:, 0] * b[:, 1] + a[:, 1] * b[:, 0]]
        features = jnp.concatenate([features, jnp.stack(higher, axis=1)])
    return features


def _pseudoscalars(features: Edges) -> Float[Array, "edges _channels"]:
    """Cross products of features of one order: unchanged by a turn about the edge, negated by a mirror."""
    a, b = jnp.split(features[1:], 2, axis=3)
    return jnp.hstack(jnp.tanh(a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]))
