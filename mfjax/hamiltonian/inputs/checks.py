"""Refusals of frames and molecules that a network cannot describe."""

from collections.abc import Collection

import jax.numpy as jnp
import numpy as np
from ase.data import chemical_symbols
from jaxtyping import Array, ArrayLike, Int
from pyscf import gto
from scipy.linalg import block_diag
from scipy.spatial.distance import pdist, squareform

from mfjax import dft
from mfjax.data import Dataset
from mfjax.dft.boundary.meanfield import molecule
from mfjax.dft.motion.guards import guarded
from mfjax.errors import MfjaxError
from mfjax.hamiltonian.equivariant.correction import Correction
from mfjax.hamiltonian.equivariant.graph import CLOSEST_ATOMS
from mfjax.runtime.tracing import is_traced


def check_domain(data: Dataset, elements: Collection[int], charges: Collection[int] | None = None) -> None:
    """Refuse open shells, and frames with other elements or, where `charges` is given, another charge."""
    if data.spins.any():
        raise MfjaxError(
            f"Frame {data.ids[data.spins.argmax()]} is open-shell, and a network needs closed shells. "
            "Remove it or, if it is an ion, give its charge: by a charge= key in its file, "
            "or by charges= to Dataset.from_frames."
        )
    unknown = (data.numbers > 0) & ~np.isin(data.numbers, list(elements))
    if unknown.any():
        row, atom = np.argwhere(unknown)[0]
        known = ", ".join(chemical_symbols[number] for number in elements)
        raise MfjaxError(
            f"Frame {data.ids[row]} holds {chemical_symbols[data.numbers[row, atom]]}, and the network knows "
            f"only the elements {known}. Fine-tune it on frames that include that one."
        )
    if charges is not None and (other := ~np.isin(data.charges, list(charges))).any():
        raise MfjaxError(
            f"Frame {data.ids[other.argmax()]} has the charge {data.charges[other.argmax()]}, and the "
            f"network has seen only {', '.join(map(str, charges))}. Fine-tune it on frames of that charge."
        )


def check_system(system: dft.System, model: Correction, charges: Collection[int], basis: str) -> None:
    """As `check_domain`, and for the basis, which is known by each atom's own overlaps."""
    if system.shape.n_spins > 1:
        raise MfjaxError("The system is unrestricted, and a network predicts closed shells alone. Use RKS.")
    if is_traced(system):
        return
    layout, real = model.layout, np.asarray(system.nuclear_charges) > 0
    numbers, positions = (
        np.asarray(system.nuclear_charges)[real].astype(int),
        np.asarray(system.positions)[real],
    )
    charge = int(numbers.sum()) - 2 * int(system.n_occupied)
    check_domain(Dataset.from_frames([numbers], [positions], charges=charge), layout.elements, charges)
    onsite, species = np.asarray(model.overlaps.onsite), np.searchsorted(layout.elements, numbers)
    wanted = block_diag(*(onsite[kind][np.ix_(layout.filled[kind], layout.filled[kind])] for kind in species))
    size, atoms = np.asarray(system.orbital_mask).sum(), np.asarray(system.orbital_atoms)
    own = (np.asarray(system.overlap) * np.equal.outer(atoms, atoms))[:size, :size]
    if own.shape != wanted.shape or not np.allclose(own, np.asarray(wanted), atol=1e-4):
        raise MfjaxError(
            f"The system is not in the network's basis. Build the molecule with basis={basis!r}."
        )


def with_its_baseline(h: Array, positions: ArrayLike, baseline: ArrayLike) -> Array:
    """`h`, whose derivative in the positions is refused while its baseline stands still and is not zero.

    Whether a traced baseline is zero cannot be known in time, so there that derivative is NaN instead.
    """
    if is_traced(baseline):
        moving = jnp.where(jnp.any(baseline != 0), positions, 0)
        return guarded(_spoil_frozen, h, positions=moving, baseline=baseline)
    return guarded(refuse_frozen, h, positions=positions) if np.asarray(baseline).any() else h


def refuse_frozen(moving: set[str]) -> None:
    if _spoil_frozen(moving):
        raise MfjaxError(
            "A baseline holds one geometry's integrals, so this derivative in the positions would be only "
            "the network's part. Differentiate `net.from_system(system.at(positions))` instead."
        )


def _spoil_frozen(moving: set[str]) -> str | None:
    return "positions" if moving == {"positions"} else None


def count_neighbours(data: Dataset, cutoff: float) -> Int[np.ndarray, " frames"]:
    """The most atoms within `cutoff` of any one atom, by frame. Atoms on top of each other are refused."""
    counts = np.zeros(len(data), np.int64)
    for row in range(len(data)):
        distances = squareform(pdist(data.frame(row)[1]))
        np.fill_diagonal(distances, np.inf)
        # The margins cover the network's own count, which is made in float32.
        if distances.min() < CLOSEST_ATOMS + 1e-4:
            first, second = np.unravel_index(distances.argmin(), distances.shape)
            raise MfjaxError(
                f"Frame {data.ids[row]} has atoms on top of each other: {first} and {second} are "
                f"{distances.min():.2f} Å apart. Mend or remove that frame, and check that it is in Å."
            )
        counts[row] = (distances < cutoff + 1e-4).sum(axis=1).max()
    return counts


def frame_of(mol: gto.Mole) -> Dataset:
    """A PySCF molecule as a dataset of one frame."""
    if mol.natm == 0:
        raise MfjaxError("The molecule has no atoms. Build it first, with `mol.build()` or `gto.M`.")
    faults = {
        "is open-shell": mol.spin != 0,
        "has Cartesian basis functions": mol.cart,
        "has a core potential (ECP)": mol.has_ecp(),
        "has ghost atoms": (mol.atom_charges() == 0).any(),
    }
    for fault, found in faults.items():
        if found:
            raise MfjaxError(
                f"The molecule {fault}. The network needs closed shells, all electrons and a spherical basis."
            )
    name = "".join(f"{symbol}{mol.elements.count(symbol)}" for symbol in dict.fromkeys(mol.elements))
    positions = mol.atom_coords(unit="angstrom")
    return Dataset.from_frames([mol.atom_charges()], [positions], ids=[name], charges=mol.charge)


def check_basis(mol: gto.Mole, basis: str) -> None:
    """Refuse a molecule whose functions are not those of `basis`, whatever it calls them."""

    def functions(mol: gto.Mole) -> np.ndarray:
        shells = range(mol.nbas)
        return np.concatenate(
            [
                [mol.bas_atom(i), mol.bas_angular(i), *mol.bas_exp(i), *mol.bas_ctr_coeff(i).flat]
                for i in shells
            ]
        )

    found, wanted = functions(mol), functions(molecule(frame_of(mol), 0, basis))
    if found.shape != wanted.shape or not np.allclose(found, wanted, rtol=1e-6, atol=1e-9):
        name = repr(mol.basis) if isinstance(mol.basis, str) else "a custom basis"
        raise MfjaxError(
            f"The molecule is in {name}, and the network predicts in the basis {basis}. "
            f"Build the molecule with basis={basis!r}."
        )
