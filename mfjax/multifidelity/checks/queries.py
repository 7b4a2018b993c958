"""The frames that a model learned from, and the queries that lie too far from them."""

from collections.abc import Generator, Mapping
from contextlib import contextmanager
from functools import cached_property

import equinox as eqx
import numpy as np
from ase.data import chemical_symbols
from jaxtyping import Bool, Float, Int
from scipy.sparse.csgraph import connected_components

from mfjax.data import Dataset
from mfjax.data.composition import fingerprints, formulas_of, states_of
from mfjax.data.geometry import closest_pairs
from mfjax.data.offsets import Offset, design_of, element_counts
from mfjax.errors import MfjaxError
from mfjax.multifidelity.checks.contacts import Contacts, gaps_of
from mfjax.multifidelity.descriptors import Descriptor
from mfjax.multifidelity.descriptors.bonds import reduced_lengths

# A model of fewer formulas is a model of those molecules, and its error says nothing about any other.
FEWEST_FORMULAS = 8
# Fewer frames of one formula do not show how far that molecule moves.
_FEWEST_FRAMES = 16
EXTRAPOLATE = "pass --extrapolate (in Python, extrapolate=True)"
_REMEDY = f"Train on such frames too, remove this one, or {EXTRAPOLATE}."


@contextmanager
def advising(remedy: str) -> Generator[None, None, None]:
    """Where extrapolation is not on offer, let a refusal in the block name `remedy` in its place."""
    try:
        yield
    except MfjaxError as error:
        raise type(error)(str(error).replace(EXTRAPOLATE, remedy)) from error


class Domain(eqx.Module):
    """Training frames, and what queries are compared with.

    `elements` are those of the whole training file, whichever levels its frames have. `kinds` pairs each
    formula with its states. `clouds` holds, by formula, the mean fingerprint and the farthest from it.
    """

    frames: Dataset
    elements: Int[np.ndarray, " elements"]
    formulas: tuple[str, ...] = eqx.field(static=True)
    kinds: frozenset[tuple[str, str]] = eqx.field(static=True)
    shortest: tuple[float, float]
    clouds: dict[str, tuple[Float[np.ndarray, " _pairs"], float]]

    @classmethod
    def of(cls, frames: Dataset, elements: Int[np.ndarray, " elements"]) -> "Domain":
        formulas, shortest, clouds = formulas_of(frames), closest_pairs(frames)[0], {}
        for formula in np.unique(formulas).tolist():
            if len(rows := np.flatnonzero(formulas == formula)) >= _FEWEST_FRAMES:
                cloud = fingerprints(
                    frames[rows[: 2**25 // frames.numbers.shape[1] ** 2]], int(frames.n_atoms[rows[0]])
                )
                centre = cloud.mean(axis=0)
                clouds[formula] = centre, float(np.linalg.norm(cloud - centre[None], axis=1).max())
        kinds = frozenset(zip(formulas.tolist(), states_of(frames).tolist(), strict=True))
        span = (np.fmin.reduce(shortest), np.fmax.reduce(shortest))
        return cls(frames, elements, tuple(formulas.tolist()), kinds, span, clouds)

    @cached_property
    def contacts(self) -> Contacts | None:
        """None for a model of many molecules, which is meant for atoms in new surroundings."""
        return Contacts.of(self.frames) if len(self.kinds) < FEWEST_FORMULAS else None

    def check_contacts(
        self, numbers: Int[np.ndarray, " atoms"], gaps: Float[np.ndarray, "atoms atoms"]
    ) -> None:
        """Refuse a broken bond or a collision. Dynamics asks this at every step."""
        if fault := self.contacts and self.contacts.fault(numbers, gaps):
            raise MfjaxError(
                f"The atoms have left what the model knows, since {fault}. Train on such frames too, "
                f"lower the temperature or the time step, or {EXTRAPOLATE}."
            )

    def _because(self, frames: Dataset, row: np.integer, otherwise: str) -> str:
        numbers, positions = frames.frame(row)
        return (self.contacts and self.contacts.fault(numbers, gaps_of(numbers, positions))) or otherwise

    def check(
        self, queries: Dataset, descriptor: Descriptor | None, offsets: Mapping[str, Offset], tolerance: float
    ) -> None:
        """Refuse frames whose atoms, charge, spin or geometry the training labels do not cover.

        `offsets` are the model's, by level. Each must be known to within `tolerance` at every query.
        """
        try:
            if descriptor is not None or any(offset.shares[1:].any() for offset in offsets.values()):
                self.check_composition(queries, elements_only=descriptor is None)
            design = design_of(queries.numbers, self.elements)
            for level, offset in offsets.items():
                if (doubtful := offset.doubt(design[:, : len(offset.shares)]) > tolerance).any():
                    raise MfjaxError(
                        f"The labels at {level} do not determine the offset for the composition of frame "
                        f"{queries.ids[doubtful.argmax()]}. Label a few frames like it at that level, "
                        f"or {EXTRAPOLATE}."
                    )
            if descriptor is not None:
                self.check_geometry(queries, descriptor.reads_atom_order(self.frames))
                if (strangers := descriptor.strangers(queries)).any():
                    raise MfjaxError(
                        f"Frame {queries.ids[strangers.argmax()]} has other bonds than the model's molecule: "
                        f"{self._because(queries, strangers.argmax(), 'perhaps another isomer')}. {_REMEDY}"
                    )
        except MfjaxError:
            if descriptor is None or descriptor.suits(queries):
                raise
            with advising(f"fit with the default descriptor and then {EXTRAPOLATE}"):
                raise

    def check_baseline(self, queries: Dataset, values: Float[np.ndarray, " frames"], offset: Offset) -> None:
        """Refuse baseline `values` far from `offset`, which the training frames' follow."""
        design = design_of(queries.numbers, self.elements)
        expected = offset(design)
        allowed = 20 * offset.spread + 100 * offset.doubt(design) + 1e-9 * np.abs(values)
        odd = (np.abs(values - expected) > allowed) & np.isin(queries.numbers, [0, *self.elements]).all(
            axis=1
        )
        if odd.any():
            raise MfjaxError(
                f"Frame {queries.ids[odd.argmax()]} has {values[odd.argmax()]:.6g}, where about "
                f"{expected[odd.argmax()]:.6g} is expected. Check that job and the unit. "
                f"If both are right, {EXTRAPOLATE}."
            )

    def check_composition(self, queries: Dataset, *, elements_only: bool = False) -> None:
        """Refuse unseen elements, molecules, sizes, charges and spins."""
        formulas, states = formulas_of(queries), states_of(queries)

        def refuse(faulty: Bool[np.ndarray, " frames"], fault: str) -> None:
            if faulty.any():
                row = faulty.argmax()
                raise MfjaxError(
                    f"Frame {queries.ids[row]} ({formulas[row]}, {states[row]}) {fault}. {_REMEDY}"
                )

        symbols = ", ".join(chemical_symbols[element] for element in self.elements)
        foreign = element_counts(queries.numbers, self.elements).sum(axis=1) < queries.n_atoms
        refuse(foreign, f"has an element that the model has not seen; it knows {symbols}")
        if elements_only:
            return
        known = sorted({formula for formula, _ in self.kinds})
        seen = np.isin(formulas, known)
        refuse(
            ~seen & (len(known) < FEWEST_FORMULAS), f"is not among the model's molecules, {', '.join(known)}"
        )
        atoms, protons = self.frames.n_atoms.max(), self.frames.numbers.sum(axis=1).max()
        refuse(
            (queries.n_atoms > 1.5 * atoms) | (queries.numbers.sum(axis=1) > 1.5 * protons),
            f"is far larger than the training frames, which have up to {atoms} atoms and {protons} protons",
        )
        # A new formula may have a state that many training formulas have.
        names, counts = np.unique([state for _, state in self.kinds], return_counts=True)
        familiar = np.where(
            seen,
            [pair in self.kinds for pair in zip(formulas, states, strict=True)],
            np.isin(states, names[counts >= FEWEST_FORMULAS]),
        )
        refuse(~familiar, "has another charge or spin than the training frames")

    def check_geometry(self, queries: Dataset, atom_order: bool) -> None:
        """Refuse other units of length, other atom orders where they matter, and remote geometries."""
        shortest, (low, high) = closest_pairs(queries)[0], self.shortest
        odd = (shortest < 0.6 * low) | (shortest > 1.5 * high)
        if odd.any():
            raise MfjaxError(
                f"The closest atoms of frame {queries.ids[odd.argmax()]} are {shortest[odd.argmax()]:.2f} "
                f"apart, against {low:.2f} to {high:.2f} Å in training. Positions are in Å, not bohr. "
                f"If they are right: {_REMEDY}"
            )
        formulas = formulas_of(queries)
        for formula in np.unique(formulas).tolist():
            alike = queries[formulas == formula]
            if atom_order and len(self.kinds) < FEWEST_FORMULAS and formula in self.formulas:
                _check_atom_order(alike, self.frames[np.array(self.formulas) == formula][:256])
            if formula in self.clouds:
                centre, radius = self.clouds[formula]
                distances = np.linalg.norm(fingerprints(alike, int(alike.n_atoms[0])) - centre[None], axis=1)
                if distances.max() > 4 * radius:
                    raise MfjaxError(
                        f"Frame {alike.ids[distances.argmax()]} lies {distances.max() / radius:.0f} times "
                        f"as far from the mean {formula} as any training frame: "
                        f"{self._because(alike, distances.argmax(), 'perhaps another isomer')}. {_REMEDY}"
                    )


def _check_atom_order(queries: Dataset, peers: Dataset) -> None:
    """Where `peers` are one molecule in one atom order, refuse `queries` of that formula in any other."""
    numbers = peers.frame(0)[0]
    size = len(numbers)
    if (peers.numbers[:, :size] != numbers[None]).any():
        return
    bonds = reduced_lengths(peers, size).max(axis=0, keepdims=True) < 1.35
    # Bonds that do not join all the atoms are what several isomers happen to share.
    graph = np.zeros((size, size), bool)
    graph[np.tril_indices(size, -1)] = bonds[0]
    bonds &= connected_components(graph)[0] == 1
    broken = bonds & (reduced_lengths(queries, size) > 1.6)
    wrong = (queries.numbers[:, :size] != numbers[None]).any(axis=1) | broken.any(axis=1)
    if wrong.any():
        order = " ".join(chemical_symbols[number] for number in numbers)
        raise MfjaxError(
            f"Frame {queries.ids[wrong.argmax()]} does not have its atoms in the order of training frame "
            f"{peers.ids[0]} ({order}) with the same bonds. Reorder them, or fit with the default descriptor."
        )
