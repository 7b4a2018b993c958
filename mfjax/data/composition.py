"""What frames are made of, and how to tell them apart."""

import numpy as np
from ase.symbols import Symbols
from jaxtyping import Float, Int

from mfjax.data.dataset import Dataset

_FRAMES_PER_PASS = 1024


def formulas_of(data: Dataset) -> np.ndarray:
    """Each frame's Hill formula, as an array of strings."""
    kinds, which = _distinct(np.sort(data.numbers, axis=1))
    return np.array([Symbols(kind[kind > 0]).get_chemical_formula() for kind in kinds])[which]


def states_of(data: Dataset) -> np.ndarray:
    """Each frame's charge and spin in words. The lowest spin that its electron count allows goes unsaid."""
    kinds, which = _distinct(np.column_stack([data.charges, np.where(data.spins > 1, data.spins, 0)]))
    names = [f"charge {q}" + (f" and {spin} unpaired electrons" if spin else "") for q, spin in kinds]
    return np.array(names)[which]


def distances_between(
    positions: Float[np.ndarray, "frames atoms 3"], i: np.ndarray | slice, j: np.ndarray | slice
) -> Float[np.ndarray, "frames pairs"]:
    """From the atoms `i` to the atoms `j`, pair by pair. One atom on either side pairs with all."""
    return np.sqrt(sum((axis[:, i] - axis[:, j]) ** 2 for axis in positions.transpose(2, 0, 1)))


def pair_distances(positions: Float[np.ndarray, "frames atoms 3"]) -> Float[np.ndarray, "frames pairs"]:
    """The lower triangle of each frame's distances, by rows."""
    return distances_between(positions, *np.tril_indices(positions.shape[1], -1))


def fingerprints(data: Dataset, n_atoms: int) -> Float[np.ndarray, "frames pairs"]:
    """Each frame's Zᵢ Zⱼ / rᵢⱼ, largest first, which no motion or reordering of its atoms changes."""
    i, j = np.tril_indices(n_atoms, -1)
    products = data.numbers[:, i] * data.numbers[:, j]
    return -np.sort(-products / pair_distances(data.positions[:, :n_atoms]).clip(min=1e-9), axis=1)


def geometry_keys(data: Dataset) -> list[tuple[str, int]]:
    """Equal for frames that are one geometry, however it is placed, mirrored or numbered."""
    keys = []
    for start in range(0, len(data), _FRAMES_PER_PASS):
        part = data[start : start + _FRAMES_PER_PASS]
        rounded = np.round(fingerprints(part, int(part.n_atoms.max())), 6)
        keys += zip(
            formulas_of(part).tolist(), (hash(row[row > 0].tobytes()) for row in rounded), strict=True
        )
    return keys


def _distinct(rows: Int[np.ndarray, "rows width"]) -> tuple[np.ndarray, Int[np.ndarray, " rows"]]:
    """As `np.unique` along the rows, which is many times slower than this comparison of their bytes."""
    whole = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}").ravel()
    _, firsts, which = np.unique(whole, return_index=True, return_inverse=True)
    return rows[firsts], which
