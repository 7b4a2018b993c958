"""What a predicted Hamiltonian says about its molecule: orbitals, density, energy and dipole."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float
from pyscf import gto

from mfjax import dft
from mfjax.dft.boundary.meanfield import dipoles, fill_orbitals
from mfjax.dft.eigenproblem.spectrum import Spectrum
from mfjax.errors import MfjaxError
from mfjax.hamiltonian.inputs.refinement import Refined, check_refine, no_solution, refined
from mfjax.hamiltonian.network import Network


@dataclass(frozen=True, eq=False, repr=False)
class Observables:
    """A molecule as its predicted Fock matrix H describes it. Energies are in hartree.

    `energy` is the total energy of `density`: after a refinement, that of the last build plus its estimated
    change. Its error is second order in that of H, and the others' is first order.
    `orbitals` has a column for each of the ascending `orbital_energies`, and the first `n_occupied`
    are doubly occupied. `lumo` and `gap` are NaN if the basis leaves no orbital empty. `dipole` is in debye,
    about the centre of mass. `residual` is the mean of |H - F(D(H))| for the network's own output, and so its
    error before any refinement. `builds` counts the Fock builds, the baseline's included.
    """

    energy: float
    homo: float
    lumo: float
    gap: float
    dipole: Float[np.ndarray, " 3"]
    residual: float
    builds: int
    orbital_energies: Float[np.ndarray, " solutions"]
    orbitals: Float[np.ndarray, "orbitals solutions"]
    n_occupied: int
    density: Float[np.ndarray, "orbitals orbitals"]
    fock: Float[np.ndarray, "orbitals orbitals"]

    def __repr__(self) -> str:
        lines = [
            f"Predicted with {self.n_occupied} of {len(self.orbital_energies)} orbitals occupied",
            *(f"  {name:9}{getattr(self, name):14.6f} Eh" for name in ("energy", "homo", "lumo", "gap")),
            f"  {'dipole':9}{np.linalg.norm(self.dipole):14.4f} debye",
            f"  {'residual':9}{1e6 * self.residual:14.1f} µEh",
            f"  {'builds':9}{self.builds:14}",
        ]
        return "\n".join(lines)


def observables(net: Network, mol: gto.Mole, *, refine: int | None = None) -> Observables:
    """The energy, orbitals, density and dipole of a PySCF molecule at the network's level.

    It checks and refines as `Network.predict` does. With `refine=0` these are of the network's own output,
    whose energy and residual still cost one Fock build beyond the baseline.
    """
    check_refine(refine)
    with net.predicting(mol) as own:
        found = observed(mol, refined(*own, refine))
    if found is None:
        raise MfjaxError(no_solution("this molecule", refine))
    return found


def mean_field(net: Network, mol: gto.Mole, *, refine: int | None = None) -> Any:
    """PySCF's RKS or RHF at the network's level, holding the prediction as if its `kernel()` had run.

    It is ready for molden files, populations, TDDFT or MP2. Its molecule is a copy of `mol` without symmetry.
    """
    found = observables(net, mol, refine=refine)
    solver = fill_orbitals(dft.mean_field(mol.copy().set(symmetry=False), net.level), found.fock)
    return solver.set(e_tot=found.energy, converged=True)


def observed(mol: gto.Mole, prediction: Refined) -> Observables | None:
    if not np.isfinite(prediction.fock).all():
        return None
    real = np.s_[: mol.nao, : mol.nao]
    h = np.array(prediction.fock[real], float)
    spectrum = spectrum_of(mol, h)
    return Observables(
        energy=prediction.energy,
        homo=spectrum.homo,
        lumo=spectrum.lumo,
        gap=spectrum.gap,
        dipole=dipoles(mol, spectrum.density).sum(axis=0),
        residual=float(np.abs(prediction.residual[real]).mean()),
        builds=1 + prediction.builds,
        orbital_energies=spectrum.energies,
        orbitals=spectrum.orbitals,
        n_occupied=spectrum.n_occupied,
        density=spectrum.density,
        fock=h,
    )


def spectrum_of(mol: gto.Mole, h: Float[np.ndarray, "orbitals orbitals"]) -> Spectrum:
    return Spectrum.solve(h, mol.intor_symmetric("int1e_ovlp"), int(mol.nelectron) // 2)
