"""Orbitals and the density of a finished Hamiltonian, on the host: nothing is compiled for a new size."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

# That of the published metrics. PySCF, and so `dft.eigh`, drop directions below 1e-6.
_SMALLEST_OVERLAP = 1e-8


class Spectrum(NamedTuple):
    """The solutions of H C = S C ε in ascending order, and how many of them are doubly occupied."""

    energies: Float[np.ndarray, " solutions"]
    orbitals: Float[np.ndarray, "orbitals solutions"]
    n_occupied: int

    @classmethod
    def solve(
        cls,
        h: Float[np.ndarray, "orbitals orbitals"],
        overlap: Float[np.ndarray, "orbitals orbitals"],
        n_occupied: int,
    ) -> "Spectrum":
        """By canonical orthogonalisation, which also drops the zero rows of a padded overlap."""
        values, vectors = np.linalg.eigh(overlap.astype(float))
        kept = values > _SMALLEST_OVERLAP
        basis = vectors[:, kept] / np.sqrt(values[kept])
        energies, orbitals = np.linalg.eigh(basis.T @ h @ basis)
        return cls(energies, basis @ orbitals, n_occupied)

    @property
    def occupied(self) -> Float[np.ndarray, "orbitals occupied"]:
        return self.orbitals[:, : self.n_occupied]

    @property
    def density(self) -> Float[np.ndarray, "orbitals orbitals"]:
        return 2 * self.occupied @ self.occupied.T

    @property
    def homo(self) -> float:
        return float(self.energies[self.n_occupied - 1])

    @property
    def lumo(self) -> float:
        """NaN if every orbital is occupied."""
        return float(self.energies[self.n_occupied]) if self.n_occupied < len(self.energies) else np.nan

    @property
    def gap(self) -> float:
        return self.lumo - self.homo
