"""The frames that a model learned from, and the queries that lie too far from them."""

import equinox as eqx
import numpy as np
from ase.data import chemical_symbols, covalent_radii
from jaxtyping import Array, Bool, Float, Int
from scipy.sparse.csgraph import connected_components

from mfjax.data import Dataset
from mfjax.errors import MfjaxError
from mfjax.multifidelity.composition import element_counts, formulas_of, states_of
from mfjax.multifidelity.descriptors import Descriptor
from mfjax.multifidelity.tiles import pad_rows

# A model of fewer formulas is a model of those molecules, and its error says nothing about any other.
_FEWEST_FORMULAS = 8
# Fewer frames of one formula do not show how far that molecule moves.
_FEWEST_FRAMES = 16
EXTRAPOLATE = "pass --extrapolate (in Python, extrapolate=True)"
_REMEDY = f"Train on such frames too, remove this one, or {EXTRAPOLATE}."


class Domain(eqx.Module):
    """Training frames and their features, the latter padded to whole tiles.

    `elements` are those of the whole training file, whichever levels its frames have.
    """

    frames: Dataset
    elements: Int[np.ndarray, " elements"]
    descriptor: Descriptor
    features: Float[Array, "padded d"]
    formulas: tuple[str, ...] = eqx.field(static=True)
    shortest: tuple[float, float]

    @classmethod
    def of(cls, frames: Dataset, elements: Int[np.ndarray, " elements"], descriptor: Descriptor) -> "Domain":
        features, shortest = pad_rows(descriptor.describe(frames), "edge"), _shortest_distances(frames)
        span = (np.fmin.reduce(shortest), np.fmax.reduce(shortest))
        return cls(frames, elements, descriptor, features, tuple(formulas_of(frames).tolist()), span)

    def covering(self, queries: Dataset) -> "Domain":
        """The same domain, its features widened with zeros if a query needs more room."""
        descriptor = self.descriptor.covering(self.frames, queries)
        return self if descriptor == self.descriptor else Domain.of(self.frames, self.elements, descriptor)

    def check_composition(self, queries: Dataset) -> None:
        """Refuse unseen elements, molecules, sizes, charges and spins."""
        formulas, states, known_states = formulas_of(queries), states_of(queries), states_of(self.frames)

        def refuse(faulty: Bool[np.ndarray, " frames"], fault: str) -> None:
            if faulty.any():
                row = faulty.argmax()
                raise MfjaxError(
                    f"Frame {queries.ids[row]} ({formulas[row]}, {states[row]}) {fault}. {_REMEDY}"
                )

        symbols = ", ".join(chemical_symbols[element] for element in self.elements)
        foreign = element_counts(queries, self.elements).sum(axis=1) < queries.n_atoms
        refuse(foreign, f"has an element that the model has not seen; it knows {symbols}")
        known = sorted(set(self.formulas))
        seen = np.isin(formulas, known)
        refuse(
            ~seen & (len(known) < _FEWEST_FORMULAS), f"is not among the model's molecules, {', '.join(known)}"
        )
        atoms, protons = self.frames.n_atoms.max(), self.frames.numbers.sum(axis=1).max()
        refuse(
            (queries.n_atoms > 1.5 * atoms) | (queries.numbers.sum(axis=1) > 1.5 * protons),
            f"is far larger than the training frames, which have up to {atoms} atoms and {protons} protons",
        )
        # A new formula may have a state that many training formulas have.
        pairs = set(zip(self.formulas, known_states, strict=True))
        names, counts = np.unique([state for _, state in pairs], return_counts=True)
        familiar = np.where(
            seen,
            [pair in pairs for pair in zip(formulas, states, strict=True)],
            np.isin(states, names[counts >= _FEWEST_FORMULAS]),
        )
        refuse(~familiar, "has another charge or spin than the training frames")

    def check_geometry(self, queries: Dataset, features: Float[np.ndarray, "frames d"]) -> None:
        """Refuse other units of length, other atom orders where they matter, and remote geometries."""
        shortest, (low, high) = _shortest_distances(queries), self.shortest
        odd = (shortest < 0.6 * low) | (shortest > 1.5 * high)
        if odd.any():
            raise MfjaxError(
                f"The closest atoms of frame {queries.ids[odd.argmax()]} are {shortest[odd.argmax()]:.2f} "
                f"apart, against {low:.2f} to {high:.2f} Å in training. Positions are in Å, not bohr. "
                f"If they are right: {_REMEDY}"
            )
        formulas, known = formulas_of(queries), np.array(self.formulas)
        few_molecules = len(set(self.formulas)) < _FEWEST_FORMULAS
        for formula in np.unique(formulas):
            rows, peers = np.flatnonzero(formulas == formula), np.flatnonzero(known == formula)
            if self.descriptor.reads_atom_order and len(peers) and few_molecules:
                _check_atom_order(queries[rows], self.frames[peers])
            if len(peers) >= _FEWEST_FRAMES:
                cloud = np.asarray(self.features)[peers]
                centre = cloud.mean(axis=0, keepdims=True)
                radius = np.linalg.norm(cloud - centre, axis=1).max()
                ratios = np.linalg.norm(features[rows] - centre, axis=1) / radius
                if ratios.max() > 4:
                    raise MfjaxError(
                        f"Frame {queries.ids[rows[ratios.argmax()]]} lies {ratios.max():.0f} times as far "
                        f"from the mean {formula} as any training frame: perhaps another isomer. {_REMEDY}"
                    )


def _check_atom_order(queries: Dataset, peers: Dataset) -> None:
    """Where `peers` are one molecule in one atom order, refuse `queries` of that formula in any other."""
    numbers = peers.frame(0)[0]
    size, radii = len(numbers), covalent_radii[numbers]
    bond_lengths = (radii[:, None] + radii[None, :])[None]
    if (peers.numbers[:, :size] != numbers[None]).any():
        return
    sample = peers.positions[:: max(len(peers) // 256, 1), :size]
    bonds = _distances(sample).max(axis=0, keepdims=True) < 1.35 * bond_lengths
    # Bonds that do not join all the atoms are what several isomers happen to share.
    bonds &= connected_components(bonds[0])[0] == 1
    broken = bonds & (_distances(queries.positions[:, :size]) > 1.6 * bond_lengths)
    wrong = (queries.numbers[:, :size] != numbers[None]).any(axis=1) | broken.any(axis=(1, 2))
    if wrong.any():
        order = " ".join(chemical_symbols[number] for number in numbers)
        raise MfjaxError(
            f"Frame {queries.ids[wrong.argmax()]} does not have its atoms in the order of training frame "
            f"{peers.ids[0]} ({order}) with the same bonds. Reorder them, or fit with the default descriptor."
        )


def _distances(positions: Float[np.ndarray, "frames atoms 3"]) -> Float[np.ndarray, "frames atoms atoms"]:
    return np.linalg.norm(positions[:, :, None] - positions[:, None, :], axis=-1)


def _shortest_distances(data: Dataset) -> Float[np.ndarray, " frames"]:
    """NaN for a lone atom."""
    shortest = np.full(len(data), np.nan)
    for atom in range(1, data.numbers.shape[1]):
        vectors = data.positions[:, :atom] - data.positions[:, atom, None]
        nearest = np.linalg.norm(vectors, axis=-1).min(axis=1)
        shortest = np.fmin(shortest, np.where(data.numbers[:, atom] > 0, nearest, np.nan))
    return shortest
