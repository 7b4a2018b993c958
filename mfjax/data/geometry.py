"""Geometries that no calculation was meant for."""

import numpy as np
from ase import units
from ase.data import covalent_radii
from jaxtyping import Float

from mfjax.data.composition import distances_between
from mfjax.data.dataset import Dataset
from mfjax.errors import MfjaxError, suspect

_CLOSEST = 0.2  # Å
# Of a frame's tightest pair, in sums of covalent radii.
_BONDED, _UNBONDED = (0.7, 1.15), 1.35
_NOBLE_GASES = (2, 10, 18, 36, 54, 86)


def closest_pairs(data: Dataset) -> tuple[Float[np.ndarray, " frames"], Float[np.ndarray, " frames"]]:
    """Each frame's least distance in Å, and its least in sums of covalent radii. NaN for a lone atom."""
    shortest, tightest = np.full((2, len(data)), np.nan)
    radii = covalent_radii[data.numbers]
    for atom in range(1, data.n_atoms.max(initial=0)):
        distances = distances_between(data.positions, slice(atom), slice(atom, atom + 1))
        distances[data.numbers[:, atom] == 0] = np.nan
        shortest = np.fmin(shortest, distances.min(axis=1))
        tightest = np.fmin(tightest, (distances / (radii[:, :atom] + radii[:, atom, None])).min(axis=1))
    return shortest, tightest


def check_geometry(data: Dataset) -> None:
    """Refuse atoms on top of each other, and frames that have bonds only if they are read in bohr."""
    shortest, tightest = closest_pairs(data)
    if (crowded := shortest < _CLOSEST).any():
        raise MfjaxError(
            f"Frame {data.ids[crowded.argmax()]} has atoms on top of each other, "
            f"{shortest[crowded.argmax()]:.2f} "
            "Å apart. Mend or remove that frame, and check that it is in Å."
        )
    # Diatomics are often stretched on purpose, and covalent radii say little of some elements' clusters.
    telling = (data.n_atoms > 2) & ~np.isin(data.numbers, _NOBLE_GASES).any(axis=1)
    telling &= ~np.isin(data.numbers, [0, 1]).all(axis=1) & ~np.isin(data.numbers, [0, 9]).all(axis=1)
    shrunk = tightest * units.Bohr
    odd = telling & (tightest > _UNBONDED) & (shrunk > _BONDED[0]) & (shrunk < _BONDED[1])
    if odd.any() and (odd.sum() > 0.9 * telling.sum() or (odd & (data.n_atoms > 3)).any()):
        row = np.argmax(np.where(odd, data.n_atoms, 0))
        suspect(
            "bond-lengths",
            f"Frame {data.ids[row]} has no bonds: its closest atoms are {shortest[row]:.2f} apart. "
            "Positions are "
            f"in Å, not bohr. Multiply them by {units.Bohr:.6f}, "
            "or give each frame the key length_unit=bohr.",
        )
