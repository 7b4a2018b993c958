"""Offsets and scales that turn outputs of order one into hartree, and their fit to a few examples."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from mfjax.hamiltonian.equivariant.graph import DEGREE, N_KNOTS, Graph, knot_lengths, spline
from mfjax.hamiltonian.equivariant.layers import Outputs
from mfjax.hamiltonian.equivariant.layout import Layout

_TYPICAL_CORRECTION = 3e-3  # Eh: the scale of a block that no example shows, before its decay with distance
_TYPICAL_POTENTIAL = 1.5e-3  # Eh
_SMALLEST_SCALE = 1e-6  # Eh
_OFFSET_KNOTS, _SCALE_KNOTS = 5.0, 3.0  # the distances over which the fits are smooth
_NOISE = 0.1  # the variance of an example about the offset, relative to that of the offset itself


class Example(NamedTuple):
    """One frame's Fock matrix less its baseline, taken apart into irreps. `weights` includes the envelope."""

    species: Int[np.ndarray | Array, " atoms"]
    real: Float[np.ndarray | Array, " atoms"]
    onsite: Float[np.ndarray | Array, "atoms orders 2 irreps"]
    ends: Int[np.ndarray | Array, "edges 2"]
    knots: Int[np.ndarray | Array, "edges 4"]
    weights: Float[np.ndarray | Array, "edges 4"]
    pairs: Float[np.ndarray | Array, "edges orders 2 irreps"]


class Calibration(eqx.Module):
    """The mean and the spread of each irrep: per element, and per pair of elements as splines in distance.

    Only what symmetry leaves has a mean: scalars on an atom, and order 0 on an edge.
    """

    onsite_offsets: Float[Array, "species irreps"]
    onsite_scales: Float[Array, "species irreps"]
    pair_offsets: Float[Array, "species species knots irreps"]
    pair_log_scales: Float[Array, "species species knots orders irreps"]

    @classmethod
    def fit(cls, layout: Layout, examples: Sequence[Example]) -> "Calibration":
        """Least squares. Elements and distances without examples get no offset and a scale from the basis."""
        irreps, rows = np.zeros((0, layout.orders, 2, len(layout.irreps))), np.zeros((0, 4), np.int64)
        empty = Example(rows[:, 0], np.zeros(0), irreps, rows[:, :2], rows, np.zeros((0, 4)), irreps)
        joined = Example(*map(np.concatenate, zip(empty, *examples, strict=True)))
        tables = (*_fit_onsite(layout, joined), *_fit_pairs(layout, joined))
        return cls(*(jax.device_put(table.astype(np.float32)) for table in tables))

    def matrices(
        self, layout: Layout, graph: Graph, outputs: Outputs, size: int
    ) -> tuple[Float[Array, "size size"], Float[Array, "size size"], Float[Array, "size size"]]:
        """What `outputs` stand for, in hartree: a matrix of blocks, and two potentials on the atoms."""
        offsets = graph.along_edges(self.pair_offsets)
        scales = jnp.exp(graph.along_edges(self.pair_log_scales))
        pairs = outputs.pairs * scales.transpose(1, 0, 2)[:, None]
        pairs = pairs.at[0, 0].add(offsets) * graph.envelope[None, None, :, None]
        onsite_scales = self.onsite_scales[graph.species]
        shares = outputs.onsite * onsite_scales[graph.receivers][None, None]

        # Two thirds of the orders and irreps add no block.
        used = np.nonzero(layout.expansion.any(axis=(3, 4)))
        outputs_used = jnp.stack([shares, pairs]).transpose(1, 2, 4, 0, 3).at[used].get(unique_indices=True)
        blocks = jnp.tensordot(outputs_used, _table(layout.expansion[used]), axes=(0, 0))
        shares, pairs = jnp.einsum("eia,keij,ejb->keab", graph.slot_rotations, blocks, graph.slot_rotations)
        own = (outputs.atoms[0] * onsite_scales[:, None]).at[:, 0].add(self.onsite_offsets[graph.species])
        irreps = jnp.concatenate([own[None], _TYPICAL_POTENTIAL * outputs.atoms[1:]])
        onsite, one_sided, two_sided = jnp.tensordot(irreps, _table(_harmonic_expansion(layout)), axes=2)
        matrix = graph.assemble(onsite + graph.sum_edges(shares), pairs, size)
        return matrix, graph.on_atoms(one_sided, size), graph.on_atoms(two_sided, size)


def _table(values: np.ndarray) -> Array:
    return jnp.asarray(values, jnp.float32)


def _harmonic_expansion(layout: Layout) -> Float[np.ndarray, "harmonics irreps slots slots"]:
    """The block that each harmonic of an atom adds to the irreps that are true tensors of its degree."""
    shell_degrees = np.array([degree for degree, _ in layout.shells])
    rows, columns, degrees = layout.irreps.T
    even = (shell_degrees[rows] + shell_degrees[columns] + degrees) % 2 == 0
    return np.array(
        [
            layout.expansion[abs(m), int(m < 0)] * (even & (degrees == degree))[:, None, None]
            for degree in range(DEGREE + 1)
            for m in range(-degree, degree + 1)
        ]
    )


@partial(jax.jit, static_argnames=("layout", "neighbours"))
@jax.default_matmul_precision("highest")
def taken_apart(
    layout: Layout,
    numbers: Int[Array, " atoms"],
    positions: Float[Array, "atoms 3"],
    correction: Float[Array, "size size"],
    neighbours: int,
) -> Example:
    """Take a frame's Fock matrix less its baseline apart: the inverse of `Calibration.matrices`."""
    graph = Graph.from_frame(layout, numbers, positions, numbers.sum() // 2, neighbours)
    onsite, pairs = graph.blocks(correction.astype(jnp.float32))
    pairs = graph.slot_rotations @ pairs @ graph.slot_rotations.mT
    onsite, pairs = (
        jnp.tensordot(b, _table(layout.expansion), axes=[(1, 2), (3, 4)]) for b in (onsite, pairs)
    )
    knots, weights = spline(graph.knot)
    ends = jnp.stack([graph.species[graph.receivers], graph.species[graph.senders]], axis=1)
    real = (numbers > 0).astype(jnp.float32)
    return Example(graph.species, real, onsite, ends, knots, weights * graph.envelope[:, None], pairs)


def _fit_onsite(layout: Layout, data: Example) -> tuple[np.ndarray, np.ndarray]:
    members = (np.arange(len(layout.elements))[:, None] == data.species[None, :]) * data.real
    counts, degrees = members.sum(axis=1, keepdims=True), layout.irreps[:, 2]
    offsets = members @ data.onsite[:, 0, 0] / np.maximum(counts, 1) * (degrees == 0)
    left = np.array(data.onsite)
    left[:, 0, 0] -= offsets[data.species]
    squares = members @ (left**2).sum(axis=(1, 2)) / (2 * degrees + 1)
    # The prior decides for an element that is seen once or never, and fades with more examples.
    prior = _TYPICAL_CORRECTION**2 / (1 + counts) ** 2
    return offsets, np.sqrt((squares + prior) / np.maximum(counts, 1))


def _fit_pairs(layout: Layout, data: Example) -> tuple[np.ndarray, np.ndarray]:
    """Both fits are very smooth, since the network would have to learn any wiggle in order to undo it.

    They are made relative to the pair's slowest decay, so that near and far edges weigh alike.
    """
    count, irreps = len(layout.elements), len(layout.irreps)
    offsets = np.zeros((count, count, N_KNOTS, irreps))
    log_scales = np.zeros((count, count, N_KNOTS, layout.orders, irreps))
    apart = np.subtract.outer(np.arange(N_KNOTS), np.arange(N_KNOTS))
    covariance, window = (np.exp(-((apart / knots) ** 2) / 2) for knots in (_OFFSET_KNOTS, _SCALE_KNOTS))
    components = np.abs(layout.expansion).any(axis=(3, 4)).sum(axis=1).clip(1)
    for a, b in np.ndindex(count, count):
        chosen = np.equal(data.ends, (a, b)).all(axis=1) & (data.weights.sum(axis=1) > 0.5)
        splines = np.zeros((chosen.sum(), N_KNOTS))
        np.put_along_axis(splines, np.asarray(data.knots[chosen]), data.weights[chosen], axis=1)
        prior = _prior_scales(layout, a, b) + _SMALLEST_SCALE
        decay = prior.max(axis=1)
        sizes = splines @ decay
        design, left = splines * decay / sizes[:, None], data.pairs[chosen] / sizes[:, None, None, None]
        # The mean of a Gaussian process, which returns to zero away from the examples.
        normal = covariance @ design.T @ design + _NOISE * np.eye(N_KNOTS)
        fitted = np.linalg.solve(normal, covariance @ design.T @ left[:, 0, 0])
        left[:, 0, 0] -= design @ fitted
        offsets[a, b] = decay[:, None] * fitted

        weights = window @ splines.T
        seen = weights.sum(axis=1)[:, None, None]
        squares = (
            np.tensordot(weights, (left**2).sum(axis=2) / components, axes=1) * decay[:, None, None] ** 2
        )
        variances = (squares + prior[:, None] ** 2 / (1 + seen) ** 2) / (1 + seen)
        log_scales[a, b] = np.log(variances + _SMALLEST_SCALE**2) / 2
    return offsets, log_scales


def _prior_scales(layout: Layout, a: int, b: int) -> Float[np.ndarray, "knots irreps"]:
    """A block falls off roughly as the product of its two shells' most diffuse Gaussians."""
    rows, columns, _ = layout.irreps.T
    alpha, beta = layout.shell_exponents[a, rows], layout.shell_exponents[b, columns]
    decay = np.outer(knot_lengths(layout.cutoff) ** 2, alpha * beta / (alpha + beta))
    return np.nan_to_num(_TYPICAL_CORRECTION * (1 + decay) * np.exp(-decay))
