"""One frame as a graph of neighbours, and the way between its blocks and its Fock matrix."""

from types import ModuleType

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from mfjax.hamiltonian.equivariant.layout import Layout
from mfjax.hamiltonian.equivariant.rotations import edge_frames, wigner

DEGREE = 2  # of the tensors on an atom; 3 and 4 cost more and were no more accurate
N_KNOTS = 27
CLOSEST_ATOMS = 0.3  # Å
_ABSENT = 2**30  # the orbital of an empty slot: beyond any matrix, so that writes drop and reads give zero


def knot_lengths(cutoff: float) -> Float[np.ndarray, " knots"]:
    """The knots of the radial splines, in Å. They are even in √r, so finest where bonds are."""
    first, last = np.sqrt([CLOSEST_ATOMS, cutoff])
    return (first + (np.arange(N_KNOTS) - 1) * (last - first) / (N_KNOTS - 3)) ** 2


Lengths = Float[np.ndarray | Array, " edges"]


def knot_of(lengths: Lengths, cutoff: float, xp: ModuleType = jnp) -> Lengths:
    """Lengths counted in `knot_lengths`. With `xp=np` nothing is compiled, here and in the next two."""
    roots = np.sqrt(knot_lengths(cutoff)).tolist()
    return (xp.sqrt(lengths).clip(roots[1], roots[-2]) - roots[0]) / (roots[1] - roots[0])


def envelope(lengths: Lengths, cutoff: float, xp: ModuleType = jnp) -> Lengths:
    """Falls from one to zero at the cutoff, where two derivatives vanish too."""
    return xp.maximum(1 - (lengths / cutoff) ** 6, 0) ** 3


def spline(
    knot: Lengths, xp: ModuleType = jnp
) -> tuple[Int[np.ndarray | Array, "edges 4"], Float[np.ndarray | Array, "edges 4"]]:
    """The four knots around each edge, and their cubic B-spline weights, which sum to one."""
    first = xp.floor(knot).clip(1, N_KNOTS - 3)
    t = knot - first
    weights = [(1 - t) ** 3, 4 - 3 * t**2 * (2 - t), 4 - 3 * (1 - t) ** 2 * (1 + t), t**3]
    return first.astype(np.int32)[:, None] + np.arange(-1, 3)[None, :], xp.stack(weights, axis=1) / 6


def _edge_components() -> Float[np.ndarray, "components harmonics"]:
    """Sorts harmonics by order |m|, then cosine or sine, then degree. Zero rows stand for those that lack."""
    table = np.zeros((DEGREE + 1, 2, DEGREE + 1, (DEGREE + 1) ** 2), np.float32)
    for degree in range(DEGREE + 1):
        for m in range(-degree, degree + 1):
            table[abs(m), int(m < 0), degree, degree**2 + degree + m] = 1
    return table.reshape(-1, table.shape[-1])


class Graph(eqx.Module):
    """The atoms of one frame, each with the same number of edges to its nearest neighbours.

    Edge e runs from atom `e // neighbours` to atom `senders[e]`, and fills the block with the rows of the one
    and the columns of the other. `envelope` falls smoothly to zero at the cutoff, and is zero on padding.
    `knot` is the edge's length counted in `knot_lengths`. `rotations` takes harmonics from the molecule's
    frame to the edge's, where they are sorted by order, and `slot_rotations` does so for orbitals.
    `numbers` are the atomic numbers, zero on padding, and `species` their places among the elements.
    `valid` is false if the frame has an unknown element, atoms on top of each other, or too few edges.
    """

    numbers: Int[Array, " atoms"]
    species: Int[Array, " atoms"]
    charge_per_atom: Float[Array, ""]
    orbitals: Int[Array, "atoms slots"]
    senders: Int[Array, " edges"]
    lengths: Float[Array, " edges"]
    knot: Float[Array, " edges"]
    envelope: Float[Array, " edges"]
    rotations: Float[Array, "edges components harmonics"]
    slot_rotations: Float[Array, "edges slots slots"]
    n_orbitals: Int[Array, ""]
    valid: Bool[Array, ""]

    @classmethod
    def from_frame(
        cls,
        layout: Layout,
        numbers: Int[Array, " atoms"],
        positions: Float[Array, "atoms 3"],
        n_occupied: Int[Array, ""],
        neighbours: int,
    ) -> "Graph":
        """The graph of a frame that is padded with atoms of number zero. Positions are in Å."""
        matches = numbers[:, None] == np.array(layout.elements)[None, :]
        species, real = matches.argmax(axis=1), matches.any(axis=1)
        filled = jnp.asarray(layout.filled)[species] & real[:, None]
        orbitals = jnp.where(filled, jnp.cumsum(filled).reshape(filled.shape) - 1, _ABSENT)

        # Differences first: float32 would lose digits of a molecule far from the origin.
        joined = real[:, None] & real[None, :] & ~np.eye(len(numbers), dtype=bool)
        vectors = jnp.where(joined[:, :, None], positions[None] - positions[:, None], layout.cutoff)
        vectors = vectors.astype(jnp.float32)
        squares = jax.lax.stop_gradient(vectors**2).sum(axis=2)
        senders = jax.lax.top_k(-squares, neighbours)[1]
        vectors = jnp.take_along_axis(vectors, senders[:, :, None], axis=1).reshape(-1, 3)
        lengths = jnp.linalg.norm(vectors, axis=1)

        rotations = wigner(edge_frames(vectors / lengths[:, None]), max(DEGREE, layout.degree))
        shell, harmonic = layout.slots.T
        same_shell = shell[None, :, None] == shell[None, None, :]
        components = _edge_components()
        return cls(
            numbers=numbers,
            species=species,
            charge_per_atom=((numbers.sum() - 2 * n_occupied) / real.sum().clip(1)).astype(jnp.float32),
            orbitals=orbitals,
            senders=senders.ravel(),
            lengths=lengths,
            knot=jnp.asarray(knot_of(lengths, layout.cutoff)),
            envelope=jnp.asarray(envelope(lengths, layout.cutoff)),
            rotations=rotations[:, components.argmax(axis=1), : components.shape[1]]
            * components.sum(axis=1)[None, :, None],
            slot_rotations=jnp.where(same_shell, rotations[:, harmonic][:, :, harmonic], 0),
            n_orbitals=filled.sum(),
            valid=(real | (numbers == 0)).all()
            & (squares >= CLOSEST_ATOMS**2).all()
            & ((squares < layout.cutoff**2).sum(axis=1) <= neighbours).all(),
        )

    @property
    def receivers(self) -> Int[np.ndarray, " edges"]:
        return np.repeat(np.arange(len(self.species)), len(self.senders) // len(self.species))

    @property
    def harmonics(self) -> Float[Array, "edges harmonics"]:
        """Real spherical harmonics of each edge's direction, each degree of length one: 1, y, z, x, ..."""
        return self.rotations[:, : DEGREE + 1].sum(axis=1)

    def along_edges(self, table: Float[Array, "species species knots *rest"]) -> Float[Array, "edges *rest"]:
        """Splines in distance, by pair of elements, at every edge."""
        knots, weights = spline(self.knot)
        rows, weights = table.reshape(*table.shape[:3], -1), jnp.asarray(weights)[:, :, None]
        ends = self.species[self.receivers], self.species[self.senders]
        terms = [weights[:, place] * rows[*ends, knots[:, place]] for place in range(4)]
        return sum(terms[1:], terms[0]).reshape(-1, *table.shape[3:])

    def sum_edges(self, values: Float[Array, "edges *rest"]) -> Float[Array, "atoms *rest"]:
        """The sum over each atom's edges."""
        return values.reshape(len(self.species), -1, *values.shape[1:]).sum(axis=1)

    def assemble(
        self, onsite: Float[Array, "atoms slots slots"], pairs: Float[Array, "edges slots slots"], size: int
    ) -> Float[Array, "size size"]:
        """The symmetric matrix of blocks in the molecule's frame, padded with zeros to `size`."""
        atoms, slots = self.orbitals.shape
        blocks = jnp.zeros((atoms, atoms, slots, slots), pairs.dtype)
        rows, columns = (
            jnp.concatenate([jnp.arange(atoms), ends]) for ends in (self.receivers, self.senders)
        )
        blocks = blocks.at[rows, columns].add(jnp.concatenate([onsite, pairs]))
        # Whole rows and then whole columns move much faster than single entries.
        places = jnp.full(size, _ABSENT).at[self.orbitals.ravel()].set(jnp.arange(atoms * slots), mode="drop")
        matrix = blocks.transpose(0, 2, 1, 3).reshape(atoms * slots, atoms * slots)
        for _ in range(2):
            matrix = matrix.at[places].get(mode="fill", fill_value=0).T
        return (matrix + matrix.T) / 2

    def on_atoms(self, onsite: Float[Array, "atoms slots slots"], size: int) -> Float[Array, "size size"]:
        """As `assemble`, with nothing between the atoms."""
        place = (self.orbitals[:, :, None], self.orbitals[:, None, :])
        return jnp.zeros((size, size), onsite.dtype).at[place].add((onsite + onsite.mT) / 2, mode="drop")

    def blocks(
        self, matrix: Float[Array, "size size"]
    ) -> tuple[Float[Array, "atoms slots slots"], Float[Array, "edges slots slots"]]:
        """The inverse of `assemble`. Edges that are padding or beyond the cutoff get zeros."""

        def take(rows: Array, columns: Array) -> Array:
            return matrix.at[rows[:, :, None], columns[:, None, :]].get(mode="fill", fill_value=0)

        pairs = take(self.orbitals[self.receivers], self.orbitals[self.senders])
        return take(self.orbitals, self.orbitals), pairs * (self.envelope > 0)[:, None, None]
