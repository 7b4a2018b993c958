"""What frames are made of."""

import numpy as np
from ase.symbols import Symbols
from jaxtyping import Int

from mfjax.data import Dataset


def elements_of(data: Dataset) -> Int[np.ndarray, " elements"]:
    return np.flatnonzero(np.bincount(data.numbers.ravel())[1:]) + 1


def element_counts(
    data: Dataset, elements: Int[np.ndarray, " elements"]
) -> Int[np.ndarray, "frames elements"]:
    return np.stack([(data.numbers == element).sum(axis=1) for element in elements], axis=1)


def formulas_of(data: Dataset) -> np.ndarray:
    """Each frame's Hill formula, as an array of strings."""
    kinds, which = np.unique(np.sort(data.numbers, axis=1), axis=0, return_inverse=True)
    return np.array([Symbols(kind[kind > 0]).get_chemical_formula() for kind in kinds])[which.ravel()]


def states_of(data: Dataset) -> np.ndarray:
    """Each frame's charge and spin in words. The lowest spin that its electron count allows goes unsaid."""
    kinds, which = np.unique([data.charges, data.spins * (data.spins > 1)], axis=1, return_inverse=True)
    names = [f"charge {q}" + (f" and {spin} unpaired electrons" if spin else "") for q, spin in kinds.T]
    return np.array(names)[which.ravel()]
